//! The backfill job on a Nomad agent, with the `raw_exec` driver.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_same_objects, objects, s3_with_lake};
use crate::support::process::{Running, firestellar, free_port, run, wait_until};
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::{BUCKET, S3Server};
use crate::{project, tool};

const JOB: &str = "firestellar-backfill";
const JOB_FILE: &str = "deploy/nomad/backfill.nomad.hcl";

/// For both verbs this is in shard 2 of 4, and for `extract` past the shard's first files.
const HELD_LEDGER: u32 = 245;

struct Nomad {
    agent: Running,
    address: String,
    _folder: TempDir,
}

impl Nomad {
    fn start() -> Self {
        let (folder, [http, rpc, serf]) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
        let config = format!(
            r#"data_dir = {data:?}
            bind_addr = "127.0.0.1"
            disable_update_check = true
            ports {{ http = {http}, rpc = {rpc}, serf = {serf} }}
            advertise {{ http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }}
            consul {{ auto_advertise = false, server_auto_join = false, client_auto_join = false }}
            server {{ enabled = true, bootstrap_expect = 1 }}
            plugin "raw_exec" {{ config {{ enabled = true }} }}
            client {{
              enabled = true
              network_interface = "lo"
              cpu_total_compute = 64000
              memory_total_mb = 64000
              options {{
                "driver.allowlist" = "raw_exec"
                "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
              }}
            }}"#,
            data = folder.path().join("data"),
        );
        fs::write(folder.path().join("agent.hcl"), config).unwrap();
        // Nomad's tasks outlive it, unless their process namespace ends with it. It gets no cgroups and is not root.
        let confined = r#"mount -t tmpfs none /sys/fs/cgroup && exec unshare --map-user=1000 --map-group=1000 "$@""#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--pid", "--mount-proc", "--kill-child", "sh", "-c", confined, "sh"]);
        command.arg(tool("nomad")).args(["agent", "-config=agent.hcl"]).current_dir(&folder);
        let (agent, address) = (Running::start(&mut command), format!("http://127.0.0.1:{http}"));
        let mut nomad = Self { agent, address, _folder: folder };
        nomad.agent.wait_until("the client is ready", |agent| agent.stdout().contains("node registration complete"));
        nomad
    }

    #[track_caller]
    fn call(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(tool("nomad"));
        run(command.args(arguments).env("NOMAD_ADDR", &self.address).current_dir(project(""))).succeeded().stdout
    }

    /// Each allocation's shard, status and id, by shard and then age.
    fn allocations(&self) -> Vec<(usize, String, String)> {
        let mut all: Vec<Value> = serde_json::from_str(&self.call(&["job", "allocs", "-json", JOB])).unwrap();
        all.sort_by_key(|one| (one["Name"].to_string(), one["CreateIndex"].as_u64()));
        let text = |one: &Value, field: &str| one[field].as_str().unwrap().to_owned();
        let shard = |one: &Value| text(one, "Name").split(['[', ']']).nth(1).unwrap().parse().unwrap();
        all.iter().map(|one| (shard(one), text(one, "ClientStatus"), text(one, "ID"))).collect()
    }

    /// Fails at once, with the logs, on more failures than are `wanted`.
    fn wait_for(&self, wanted: &[(usize, &str)]) {
        wait_until(&format!("the allocations are {wanted:?}"), || {
            let found = self.allocations();
            let failed: Vec<_> = found.iter().filter(|(_, status, _)| status == "failed").collect();
            if failed.len() > wanted.iter().filter(|(_, status)| *status == "failed").count() {
                let id = &failed.last().unwrap().2;
                println!("{}", self.call(&["alloc", "status", id]));
                panic!("{found:?}\n{}", self.call(&["alloc", "logs", "-stderr", id]));
            }
            found.iter().map(|(shard, status, _)| (*shard, &**status)).eq(wanted.iter().copied())
        });
    }
}

fn arguments(verb: &str, lake: &str, prefix: &str) -> String {
    let out = format!("s3://{BUCKET}/{prefix}");
    let flags = match verb {
        "store" => format!("--common-merged-blocks-store-url={out}/merged --common-one-block-store-url={out}/one"),
        _ => format!("--ledgers-per-file=25 --out={out}"),
    };
    format!("{verb} datalake 2 --stop-block=330 --url={lake} {flags}")
}

/// Each table's JSON Lines files, joined in order.
fn rows(s3: &S3Server, prefix: &str) -> BTreeMap<String, Vec<u8>> {
    let mut tables = BTreeMap::<_, Vec<u8>>::new();
    for (name, lines) in objects(s3, prefix).into_iter().filter(|(name, _)| name.ends_with(".jsonl")) {
        tables.entry(name.split('/').next().unwrap().to_owned()).or_default().extend(lines);
    }
    assert!(!tables.is_empty());
    tables
}

#[test]
#[ignore = "needs Nomad and SeaweedFS"]
fn four_shards_of_which_one_is_killed_give_a_single_runs_result() {
    let (s3, nomad) = (s3_with_lake(), Nomad::start());
    let proxy = Proxy::start(s3.port);
    let environment = s3.environment().map(|(name, value)| format!("{name}={value}"));
    let path = format!("nomad/jobs/{JOB}");
    nomad.call(&[&["var", "put", &path][..], &environment.each_ref().map(String::as_str)].concat());

    // SIGTERM is what a shard on a drained node gets.
    let cases =
        [("extract", "SIGKILL"), ("store", "SIGKILL"), ("extract --format=jsonl", "SIGTERM"), ("store", "SIGTERM")];
    for (case, (verb, signal)) in cases.into_iter().enumerate() {
        let (single, sharded, folder) =
            (format!("single-{case}"), format!("sharded-{case}"), tempfile::tempdir().unwrap());
        let mut command = firestellar(&arguments(verb, &s3.url("lake"), &single));
        run(command.envs(s3.environment()).current_dir(&folder)).succeeded();

        let held = format!("--{HELD_LEDGER}.xdr");
        proxy.misbehave(move |_, request| if request.contains(&held) { Fault::Hang } else { Fault::None });
        let command = arguments(verb, &S3Server::url_at(proxy.port, BUCKET, "lake"), &sharded);
        let command = format!("-var=command={}", json!(command.split(' ').collect::<Vec<_>>()));
        let program = format!("-var=program={}", env!("CARGO_BIN_EXE_firestellar"));
        nomad.call(&["job", "run", "-detach", "-var=shards=4", "-var=driver=raw_exec", &program, &command, JOB_FILE]);

        nomad.wait_for(&[(0, "complete"), (1, "complete"), (2, "running"), (3, "complete")]);
        wait_until("shard 2 is under way", || {
            let has_published = || objects(&s3, &sharded).keys().any(|name| name.contains("0000000200-"));
            proxy.faults() > 0 && (verb == "store" || has_published())
        });
        nomad.call(&["alloc", "signal", "-s", signal, &nomad.allocations()[2].2]);
        proxy.always(Fault::None);
        nomad.wait_for(&[(0, "complete"), (1, "complete"), (2, "failed"), (2, "complete"), (3, "complete")]);

        match (verb, signal) {
            // Blocks from before a pause or a stop also have one-block files, until the next bundle exists.
            ("store", _) => assert_same_objects(&s3, &format!("{sharded}/merged"), &format!("{single}/merged")),
            (_, "SIGKILL") => assert_same_objects(&s3, &sharded, &single),
            // A stop publishes the open files, so the same rows are cut at one more place.
            _ => assert!(rows(&s3, &sharded) == rows(&s3, &single)),
        }
        let loose = objects(&s3, &format!("{sharded}/one"));
        assert!(objects(&s3, &format!("{single}/one")).iter().all(|(name, block)| loose.get(name) == Some(block)));
        nomad.call(&["job", "stop", "-purge", "-detach", JOB]);
        nomad.call(&["system", "gc"]);
    }

    let for_docker =
        nomad.call(&["job", "run", "-output", "-var=program=image", r#"-var=command=["store"]"#, JOB_FILE]);
    let task = &serde_json::from_str::<Value>(&for_docker).unwrap()["Job"]["TaskGroups"][0]["Tasks"][0];
    assert_eq!(task["Config"], json!({"image": "image", "args": ["store", "--shard=${NOMAD_ALLOC_INDEX}/8"]}));
}
