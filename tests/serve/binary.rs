//! The `serve` command as a process, on a port of its own choice.

use std::io::Write;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::client::Client;
use crate::support::process::{Finished, Running, Signal, firestellar, run};
use crate::support::{framed, sample};

/// Killed when dropped.
pub struct Serve {
    pub process: Running,
    pub address: SocketAddr,
    pub client: Client,
}

/// Part of the sample, as a stream.
pub fn ledgers(range: RangeInclusive<usize>) -> Vec<u8> {
    framed(&sample()[range.start() - 2..range.end() - 1])
}

/// `serve`, with these whitespace-separated arguments.
pub fn serve(arguments: &str) -> Command {
    let listen = if arguments.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
    firestellar(&format!("serve {arguments} {listen}"))
}

/// Writes part of the sample to the stores under `data`.
pub fn store(data: &Path, range: RangeInclusive<u64>) {
    let command = format!("store sample --start-block {} --stop-block {}", range.start(), range.end());
    run(firestellar(&command).arg("--data-dir").arg(data)).succeeded();
}

impl Serve {
    pub fn start(arguments: &str) -> Self {
        Self::listening(Running::start(&mut serve(arguments)))
    }

    /// With no source, over the stores under `data`.
    pub fn replica(data: &Path, arguments: &str) -> Self {
        Self::listening(Running::start(serve(arguments).arg("--data-dir").arg(data)))
    }

    /// With a live source: it is given `first`, and later ledgers come when they are [fed](Self::feed).
    pub async fn reader(data: &Path, arguments: &str, first: RangeInclusive<usize>) -> Self {
        let server = Self::reader_of(data, arguments, ledgers(first.clone()));
        server.client.wait_for_block(*first.end() as u64).await;
        server
    }

    pub fn reader_of(data: &Path, arguments: &str, stream: Vec<u8>) -> Self {
        let mut command = serve(&format!("file - {arguments}"));
        let mut process = Running::start(command.arg("--data-dir").arg(data).stdin(Stdio::piped()));
        process.child.stdin.as_mut().unwrap().write_all(&stream).unwrap();
        Self::listening(process)
    }

    pub fn listening(mut process: Running) -> Self {
        let address = |process: &Running| {
            let log = process.stderr();
            log.split_once("listening on ")?.1.split_once(char::is_whitespace)?.0.parse().ok()
        };
        process.wait_until("it listens", |process| address(process).is_some());
        let address = address(&process).unwrap();
        Self { process, address, client: Client::new(address) }
    }

    /// Off this thread, where the clients that it waits for run.
    pub async fn stop(self) -> Finished {
        tokio::task::spawn_blocking(|| self.process.stop(Signal::TERM).succeeded()).await.unwrap()
    }

    pub fn feed(&mut self, stream: Vec<u8>) {
        let written = self.process.child.stdin.as_mut().unwrap().write_all(&stream);
        written.unwrap_or_else(|error| panic!("{error}: {}", self.process.stderr()));
    }
}
