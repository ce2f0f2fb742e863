# Two readers that write the same stores, and replicas that serve clients. See docs/scaling-out.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: firestellar-serve
data:
  FIRST: latest
  STORES: s3://BUCKET/firehose
  # If the URL holds a key, set this variable in the secret firestellar-storage instead.
  FIRESTELLAR_SERVE_RPC_ENDPOINTS: https://RPC_SERVER
  RELAYERS: firestellar-reader-0.firestellar-reader:10015,firestellar-reader-1.firestellar-reader:10015
---
apiVersion: v1
kind: Service
metadata:
  name: firestellar-reader
spec:
  # Gives each reader a name of its own, so that a replica can follow both.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: firestellar-reader
  ports:
    - name: firehose
      port: 10015
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: firestellar-reader
spec:
  serviceName: firestellar-reader
  # RELAYERS names each one.
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: firestellar-reader
  template:
    metadata:
      labels:
        app: firestellar-reader
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: firestellar-reader
      containers:
        - name: firestellar
          image: ghcr.io/OWNER/firestellar:VERSION
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          args:
            - serve
            - rpc
            - $(FIRST)
            - --reader-node-one-block-suffix=reader$(INDEX)
            - --listen=:10015
            - --metrics-listen=0.0.0.0:9102
            - --common-merged-blocks-store-url=$(STORES)/merged-blocks
            - --common-one-block-store-url=$(STORES)/one-blocks
            - --common-forked-blocks-store-url=$(STORES)/forked-blocks
          envFrom:
            - configMapRef:
                name: firestellar-serve
            - secretRef:
                name: firestellar-storage
                optional: true
          ports:
            - name: firehose
              containerPort: 10015
            - name: metrics
              containerPort: 9102
          readinessProbe:
            httpGet:
              path: /healthz
              port: firehose
            periodSeconds: 2
          # Not /healthz, which also fails while the stores are away, and a restart does not bring them back.
          livenessProbe:
            httpGet:
              path: /metrics
              port: metrics
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: scratch
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: firestellar-reader
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: firestellar-reader
---
apiVersion: v1
kind: Service
metadata:
  name: firestellar
spec:
  selector:
    app: firestellar-replica
  ports:
    - name: firehose
      port: 10015
      appProtocol: kubernetes.io/h2c
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: firestellar-replica
spec:
  replicas: 3
  selector:
    matchLabels:
      app: firestellar-replica
  template:
    metadata:
      labels:
        app: firestellar-replica
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: firestellar-replica
      containers:
        - name: firestellar
          image: ghcr.io/OWNER/firestellar:VERSION
          args:
            - serve
            - --relayer=$(RELAYERS)
            # Time for the service to stop sending new calls here.
            - --shutdown-delay=5s
            - --listen=:10015
            - --metrics-listen=0.0.0.0:9102
            - --common-merged-blocks-store-url=$(STORES)/merged-blocks
            - --common-one-block-store-url=$(STORES)/one-blocks
            - --common-forked-blocks-store-url=$(STORES)/forked-blocks
          envFrom:
            - configMapRef:
                name: firestellar-serve
            - secretRef:
                name: firestellar-storage
                optional: true
          ports:
            - name: firehose
              containerPort: 10015
            - name: metrics
              containerPort: 9102
          readinessProbe:
            httpGet:
              path: /healthz
              port: firehose
            periodSeconds: 2
          # Not /healthz, which also fails while the stores are away, and a restart does not bring them back.
          livenessProbe:
            httpGet:
              path: /metrics
              port: metrics
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: scratch
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: firestellar-replica
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: firestellar-replica
