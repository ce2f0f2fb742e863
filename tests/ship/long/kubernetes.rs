//! The manifests on a real API server, whose controllers make pods of them. There is no kubelet: the test runs each
//! pod's arguments itself, and calls its probes.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_same_objects, objects, s3_with_lake};
use crate::support::process::{Finished, Running, firestellar, free_port, run, wait_until};
use crate::support::rpc::RpcServer;
use crate::support::s3::{BUCKET, S3Server};
use crate::support::{sample, standalone};
use crate::{project, tool};

struct Cluster {
    processes: Vec<Running>,
    folder: TempDir,
}

impl Cluster {
    /// With `manifest` applied, strictly and under the restricted Pod Security Standard.
    fn with(manifest: &str) -> Self {
        let mut cluster = Self { processes: Vec::new(), folder: tempfile::tempdir().unwrap() };
        let ([etcd, peer], port) = ([(); 2].map(|()| format!("http://127.0.0.1:{}", free_port())), free_port());
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{port}"), "certificate-authority": "certificates/apiserver.crt",
            }}],
            "users": [{"name": "test", "user": {"token": "test-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "test"}}],
        });
        fs::write(cluster.folder.path().join("kubeconfig"), config.to_string()).unwrap();
        fs::write(cluster.folder.path().join("tokens"), "test-token,test,test,system:masters\n").unwrap();
        run(&mut cluster.command("openssl", "genrsa -out accounts.key 2048")).succeeded();

        cluster.start(
            "etcd",
            &format!(
                "--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} \
                 --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        );
        cluster.start(
            "kube-apiserver",
            &format!(
                "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
                 --endpoint-reconciler-type=none --cert-dir=certificates --token-auth-file=tokens \
                 --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=test \
                 --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
            ),
        );
        wait_until("the API server is ready", || {
            assert!(cluster.processes[1].child.try_wait().unwrap().is_none(), "{}", cluster.processes[1].stderr());
            cluster.kubectl("get --raw /readyz").status.success()
        });
        cluster.start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
             --controllers=deployment,job,replicaset,serviceaccount,statefulset",
        );

        cluster.kubectl("create namespace test").succeeded();
        let policy = "pod-security.kubernetes.io";
        cluster
            .kubectl(&format!("label namespace test {policy}/enforce=restricted {policy}/warn=restricted"))
            .succeeded();
        wait_until("pods can be made", || cluster.kubectl("get serviceaccount default").status.success());
        fs::copy(project("deploy/kubernetes").join(manifest), cluster.folder.path().join(manifest)).unwrap();
        cluster.kubectl(&format!("apply --validate=strict --warnings-as-errors --filename {manifest}")).succeeded();
        cluster
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(tool(program));
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env("HOME", self.folder.path());
        command
    }

    fn start(&mut self, program: &str, arguments: &str) {
        self.processes.push(Running::start(&mut self.command(program, arguments)));
    }

    fn kubectl(&self, arguments: &str) -> Finished {
        run(&mut self.command("kubectl", &format!("--kubeconfig=kubeconfig {arguments}")))
    }

    fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get --output=json {what}")).succeeded().stdout).unwrap()
    }

    /// Once there are `count` that `selector` picks.
    fn pods(&self, selector: &str, count: usize) -> Vec<Value> {
        let list = || items(&self.get(&format!("pods --selector={selector}"))["items"]).to_vec();
        wait_until(&format!("there are {count} pods with {selector}"), || list().len() == count);
        list()
    }

    /// The pod's container as a command. `edits` replace settings, as its user would, and `ports` its own ports.
    fn container(&self, pod: &Value, edits: &[(&str, String)], ports: &Ports) -> Command {
        let container = &pod["spec"]["containers"][0];
        let settings = self.get(&format!("configmap {}", text(&container["envFrom"][0]["configMapRef"]["name"])));
        let mut variables: BTreeMap<String, String> = serde_json::from_value(settings["data"].clone()).unwrap();
        variables.extend(edits.iter().map(|(name, value)| (name.to_string(), value.clone())));
        for variable in items(&container["env"]) {
            let field: Vec<_> = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).split(['[', '\'']).collect();
            let value = &pod["metadata"][field[0].trim_start_matches("metadata.")][field[2]];
            variables.insert(text(&variable["name"]).into(), text(value).into());
        }
        let mut command = firestellar("");
        for argument in items(&container["args"]) {
            let mut argument = text(argument).to_owned();
            for (from, to) in ports.0.values() {
                argument = argument.replace(&format!("=0.0.0.0:{from}"), &format!("=127.0.0.1:{to}"));
                argument = argument.replace(&format!("=:{from}"), &format!("=127.0.0.1:{to}"));
            }
            command
                .arg(variables.iter().fold(argument, |text, (name, value)| text.replace(&format!("$({name})"), value)));
        }
        command.envs(variables).current_dir(&self.folder);
        command
    }
}

/// A pod's ports by name, each with the free one that stands for it.
#[derive(Default)]
struct Ports(BTreeMap<String, (u64, u16)>);

impl Ports {
    fn of(pod: &Value) -> Self {
        let entry = |port: &Value| (text(&port["name"]).into(), (port["containerPort"].as_u64().unwrap(), free_port()));
        Self(items(&pod["spec"]["containers"][0]["ports"]).iter().map(entry).collect())
    }

    fn address(&self, name: &str) -> String {
        format!("127.0.0.1:{}", self.0[name].1)
    }

    fn call(&self, name: &str, path: &str, arguments: &[&str]) -> Finished {
        let url = format!("http://{}{path}", self.address(name));
        run(Command::new("curl")
            .args(["--silent", "--fail", "--max-time", "20", "--noproxy", "*", &url])
            .args(arguments))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
#[ignore = "needs Kubernetes, etcd and SeaweedFS"]
fn the_jobs_pods_give_a_single_runs_result() {
    let (cluster, s3) = (Cluster::with("backfill.yaml"), s3_with_lake());
    let count = cluster.get("job firestellar-backfill")["spec"]["completions"].as_u64().unwrap();
    let pods = cluster.pods("job-name=firestellar-backfill", count as usize);
    for (verb, flag) in [("extract", "--out"), ("store", "--common-merged-blocks-store-url")] {
        let edits = |prefix: &str| {
            let mut edits = s3.environment().to_vec();
            edits.extend([("VERB", verb), ("FIRST", "2"), ("LAST", "299")].map(|(name, value)| (name, value.into())));
            edits.extend([
                ("OUTPUT", format!("{flag}=s3://{BUCKET}/{prefix}-{verb}")),
                ("FIRESTELLAR_EXTRACT_LEDGERS_PER_FILE", "25".into()),
            ]);
            edits
        };
        // In place of the public lake.
        let lake = format!("--url=s3://{BUCKET}/lake");
        for pod in &pods {
            run(cluster.container(pod, &edits("sharded"), &Ports::default()).arg(&lake)).succeeded();
        }
        run(cluster.container(&pods[0], &edits("single"), &Ports::default()).args([&lake, "--shard=0/1"])).succeeded();
        assert_same_objects(&s3, &format!("sharded-{verb}"), &format!("single-{verb}"));
    }
}

#[test]
#[ignore = "needs Kubernetes, etcd and SeaweedFS"]
fn the_readers_and_replicas_pass_their_probes_and_serve_with_a_reader_lost() {
    let (cluster, s3) = (Cluster::with("serve.yaml"), S3Server::start());
    let rpc = RpcServer::start(&sample(), &standalone());
    rpc.node().latest = 150;
    let behind = |service: &str, count| {
        let selector = &cluster.get(&format!("service {service}"))["spec"]["selector"];
        cluster.pods(&format!("app={}", text(&selector["app"])), count)
    };
    let (readers, replicas) = (behind("firestellar-reader", 2), behind("firestellar", 3));
    let in_dns = |pod: &Value| format!("{}.{}:10015", text(&pod["spec"]["hostname"]), text(&pod["spec"]["subdomain"]));
    let relayers = readers.iter().map(in_dns).collect::<Vec<_>>().join(",");
    assert_eq!(cluster.get("configmap firestellar-serve")["data"]["RELAYERS"], relayers);

    let pods = [&readers[0], &readers[1], &replicas[0]].map(|pod| (pod, Ports::of(pod)));
    let mut edits = s3.environment().to_vec();
    edits.extend([
        ("STORES", format!("s3://{BUCKET}/firehose")),
        ("FIRESTELLAR_SERVE_RPC_ENDPOINTS", rpc.url.clone()),
        ("RELAYERS", [0, 1].map(|reader| pods[reader].1.address("firehose")).join(",")),
    ]);
    let mut servers =
        Vec::from(pods.each_ref().map(|(pod, ports)| Running::start(&mut cluster.container(pod, &edits, ports))));
    for ((pod, ports), server) in pods.iter().zip(&mut servers) {
        for probe in ["livenessProbe", "readinessProbe"] {
            let get = &pod["spec"]["containers"][0][probe]["httpGet"];
            server.wait_until(probe, |_| ports.call(text(&get["port"]), text(&get["path"]), &[]).status.success());
        }
    }

    servers.remove(0);
    rpc.node().latest = 330;
    for number in [330, 250] {
        let request = json!({"blockNumber": {"num": number}}).to_string();
        let fetch = || pods[2].1.call("firehose", "/sf.firehose.v2.Fetch/Block", &["--json", &request]).stdout;
        servers[1].wait_until("the replica has the block", |_| fetch().contains(&format!("\"number\":\"{number}\"")));
    }
    wait_until("a bundle is merged", || !objects(&s3, "firehose/merged-blocks").is_empty());
}
