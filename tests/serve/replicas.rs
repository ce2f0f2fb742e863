//! Two readers and two replicas on one store, and a real Consul that lists the replicas.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::{Serve, ledgers, serve, store};
use crate::client::{Blocks, Client, eventually, http, is_ready, number, range, resume};
use crate::library::sample_blocks;
use crate::support::process::{Running, free_port};

const TOKEN: &str = "a-token-for-the-test";

/// An agent on loopback that refuses whoever lacks [`TOKEN`].
struct Consul {
    port: u16,
    _process: Running,
    _folder: TempDir,
}

impl Consul {
    fn start(port: u16) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = json!({
            "disable_update_check": true,
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "connect": { "enabled": false },
            "ports": { "http": port, "serf_lan": free_port(), "server": free_port(), "serf_wan": -1, "dns": -1, "grpc": -1 },
            "acl": { "enabled": true, "default_policy": "deny", "tokens": { "master": TOKEN, "agent": TOKEN } },
        });
        std::fs::write(folder.path().join("agent.json"), config.to_string()).unwrap();
        let mut command = Command::new(std::env::var_os("FIRESTELLAR_TEST_CONSUL").unwrap_or("consul".into()));
        command.args(["agent", "-dev", "-config-file=agent.json"]).current_dir(&folder);
        Self { port, _process: Running::start(&mut command), _folder: folder }
    }

    /// The addresses of the replicas, or only of those that pass their check.
    async fn replicas(&self, passing: bool) -> Option<Vec<SocketAddr>> {
        let url = format!("http://127.0.0.1:{}/v1/health/service/firestellar?passing={passing}", self.port);
        let entries: Vec<Value> = http().get(url).bearer_auth(TOKEN).send().await.ok()?.json().await.ok()?;
        let address = |entry: &Value| {
            let service = &entry["Service"];
            format!("{}:{}", service["Address"].as_str().unwrap(), service["Port"]).parse().unwrap()
        };
        Some(entries.iter().map(address).collect())
    }

    async fn wait_for(&self, passing: bool, expected: &[SocketAddr]) {
        let is_expected = |found: Vec<_>| found.len() == expected.len() && expected.iter().all(|it| found.contains(it));
        eventually(async || self.replicas(passing).await.is_some_and(is_expected)).await;
    }
}

fn registered(data: &Path, consul_port: u16, arguments: &str) -> Serve {
    let mut command = serve(&format!("--consul 127.0.0.1:{consul_port} {arguments}"));
    Serve::listening(Running::start(command.arg("--data-dir").arg(data).env("CONSUL_HTTP_TOKEN", TOKEN)))
}

#[tokio::test]
#[ignore = "needs Consul"]
async fn consul_shows_replicas_come_and_go() {
    let (data, port) = (tempfile::tempdir().unwrap(), free_port());
    let [mut stopped, killed] = [(); 2].map(|()| registered(data.path(), port, ""));
    let both = [stopped.address, killed.address];
    stopped.process.wait_for_log(&format!("Consul at http://127.0.0.1:{port}"));

    let consul = Consul::start(port);
    consul.wait_for(false, &both).await;
    assert_eq!(consul.replicas(true).await, Some(vec![]), "they have no block yet");
    store(data.path(), 2..=20);
    consul.wait_for(true, &both).await;

    // An agent in development mode forgets everything.
    drop(consul);
    let consul = Consul::start(port);
    consul.wait_for(true, &both).await;

    assert!(!stopped.stop().await.stderr.contains(TOKEN));
    consul.wait_for(false, &both[1..]).await;
    drop(killed);
    consul.wait_for(true, &[]).await;
}

/// Follows the chain from block 2 on whichever replica Consul lists, and moves on by cursor when that fails.
struct Follower {
    stream: Option<(SocketAddr, Blocks)>,
    cursor: String,
    ids: Vec<String>,
    connections: usize,
}

impl Follower {
    async fn read_to(&mut self, last: u64, consul: &Consul) {
        while (self.ids.len() as u64 + 1) < last {
            match &mut self.stream {
                Some((_, stream)) => match stream.try_next().await {
                    Ok(Some(response)) => {
                        assert_eq!(number(&response), self.ids.len() as u64 + 2);
                        self.ids.push(response.metadata.unwrap().id);
                        self.cursor = response.cursor;
                    }
                    Ok(None) => panic!("an endless stream ended as if it were complete"),
                    Err(_) => self.stream = None,
                },
                None => eventually(async || self.connect(consul).await).await,
            }
        }
    }

    async fn connect(&mut self, consul: &Consul) -> bool {
        for address in consul.replicas(true).await.unwrap_or_default() {
            if let Ok(stream) = Client::new(address).open(resume(&self.cursor, 0)).await {
                (self.stream, self.connections) = (Some((address, stream)), self.connections + 1);
                return true;
            }
        }
        false
    }
}

#[tokio::test]
#[ignore = "needs Consul"]
async fn whichever_process_is_killed_a_client_sees_every_block_once() {
    let (data, consul) = (tempfile::tempdir().unwrap(), Consul::start(free_port()));
    let ports = [free_port(), free_port()];
    let reader = async |index: usize, last| {
        let flags = format!("--listen {} --reader-node-one-block-suffix reader{index}", ports[index]);
        Some(Serve::reader(data.path(), &flags, 2..=last).await)
    };
    let feeds = format!("--relayer :{},:{} --live-blocks 10", ports[0], ports[1]);
    let mut readers = [reader(0, 30).await, reader(1, 30).await];
    let mut replicas = vec![registered(data.path(), consul.port, &feeds), registered(data.path(), consul.port, &feeds)];
    let mut follower = Follower { stream: None, cursor: String::new(), ids: Vec::new(), connections: 0 };

    for (round, first) in (31..330).step_by(75).enumerate() {
        follower.read_to(first as u64 - 1, &consul).await;
        readers.iter_mut().flatten().for_each(|reader| reader.feed(ledgers(first..=first + 40)));
        follower.read_to(first as u64 + 3, &consul).await;
        if round % 2 == 0 {
            readers[round / 2] = None;
        } else {
            replicas.retain(|replica| replica.address != follower.stream.as_ref().unwrap().0);
        }
        readers.iter_mut().flatten().for_each(|reader| reader.feed(ledgers(first + 41..=first + 74)));
        follower.read_to(first as u64 + 74, &consul).await;
        if round % 2 == 0 {
            readers[round / 2] = reader(round / 2, first + 74).await;
        } else {
            replicas.push(registered(data.path(), consul.port, &feeds));
        }
    }

    let expected: Vec<_> = sample_blocks().into_iter().map(|block| block.id).collect();
    assert_eq!((&follower.ids, follower.connections), (&expected, 3));
    for replica in replicas {
        eventually(async || is_ready(replica.address).await).await;
        assert_eq!(replica.client.all(range(0, 330)).await.len(), expected.len());
    }
}
