//! firecore's Firehose server and relayer, over our stores.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use crate::client::Client;
use crate::support::process::{Running, free_port, peer};

/// Killed when dropped. It listens only once it has linked a live block to the stores, if it has a feed.
pub struct App {
    pub process: Running,
    pub address: SocketAddr,
}

pub fn firecore() -> Command {
    let mut command = Command::new(peer("FIRECORE"));
    command.args(["--metrics-listen-addr=", "--pprof-listen-addr=", "--log-level-switcher-listen-addr=127.0.0.1:0"]);
    command
}

impl App {
    pub fn firehose(data: &Path, first: u64, feed: Option<SocketAddr>) -> Self {
        let feed = format!("--common-live-blocks-addr={}", feed.map(|feed| feed.to_string()).unwrap_or_default());
        Self::start("firehose", data, first, &feed)
    }

    pub fn relayer(data: &Path, first: u64, feed: SocketAddr) -> Self {
        Self::start("relayer", data, first, &format!("--relayer-source={feed}"))
    }

    fn start(app: &str, data: &Path, first: u64, feed: &str) -> Self {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let mut command = firecore();
        command.args(["start", app, feed, "--config-file=", "--log-to-file=false"]).arg("--data-dir").arg(data);
        command.args(["--advertise-chain-name=stellar-standalone", "--advertise-block-id-encoding=hex"]);
        command
            .args([format!("--{app}-grpc-listen-addr={address}"), format!("--common-first-streamable-block={first}")]);
        Self { process: Running::start(&mut command), address }
    }

    pub fn is_listening(&self) -> bool {
        std::net::TcpStream::connect(self.address).is_ok()
    }

    pub fn client(&mut self) -> Client {
        let address = self.address;
        self.process.wait_until("firecore listens", |_| std::net::TcpStream::connect(address).is_ok());
        Client::new(address)
    }
}
