# Runs one `firestellar extract` or `firestellar store` command as shards. See docs/scaling-out.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: firestellar-backfill
data:
  FIRST: "63000000"
  LAST: "63099999"
  # The verb, and its flag for the object store. For block stores: `store` and `--common-merged-blocks-store-url=…`.
  VERB: extract
  OUTPUT: --out=s3://BUCKET/tables
---
apiVersion: batch/v1
kind: Job
metadata:
  name: firestellar-backfill
spec:
  completionMode: Indexed
  # The N of --shard below. Change the two together.
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 10
  # Two pods never write one shard at once.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # An eviction is not the shard's fault.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      # A usage error would only come again.
      - action: FailJob
        onExitCodes:
          operator: In
          values: [2]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: firestellar
          image: ghcr.io/OWNER/firestellar:VERSION
          # When its source pauses, `store` keeps the open bundle's blocks under this folder.
          workingDir: /tmp
          args:
            - $(VERB)
            - datalake
            - $(FIRST)
            - --stop-block=$(LAST)
            - $(OUTPUT)
            - --shard=$(JOB_COMPLETION_INDEX)/8
          envFrom:
            - configMapRef:
                name: firestellar-backfill
            - secretRef:
                name: firestellar-storage
                optional: true
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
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
