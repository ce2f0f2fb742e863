//! The `datalake` source, through the library and the command.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod clouds;
mod faults;
mod layouts;
mod search;
#[path = "../support/mod.rs"]
mod support;
mod tip;

use std::time::Duration;

use firestellar::source::{self, DataLakeOptions, DataLakeSource, LedgerRange, Source, SourceError};
use firestellar::storage::Storage;
use futures::StreamExt;

use crate::support::process::{Finished, firestellar, run};

fn quick() -> DataLakeOptions {
    let mut options = DataLakeOptions::default();
    options.poll_interval = Duration::from_millis(2);
    options
}

async fn open(location: &str) -> DataLakeSource {
    DataLakeSource::open(Storage::open(location).unwrap(), quick(), Default::default()).await.unwrap()
}

/// The XDR of the ledgers that came, and the error that ended them.
async fn read(source: &dyn Source, first: u32, last: Option<u32>) -> (Vec<Vec<u8>>, Option<SourceError>) {
    let (mut stream, mut ledgers) = (source::read(source, LedgerRange { first, last }, None), Vec::new());
    while let Some(item) = stream.next().await {
        match item {
            Ok(ledger) => ledgers.push(ledger.bytes().to_vec()),
            Err(error) => return (ledgers, Some(error)),
        }
    }
    (ledgers, None)
}

fn fetch(url: &str, arguments: &str) -> Finished {
    run(firestellar(&format!("fetch datalake {arguments} --url")).arg(url))
}

/// What `fetch` prints for the sample's ledgers `first` to `last`.
fn sample_lines(first: u32, last: u32) -> String {
    run(&mut firestellar(&format!("fetch sample --start-block {first} --stop-block {last}"))).succeeded().stdout
}

fn block_numbers(stdout: &str) -> Vec<u32> {
    stdout.lines().filter_map(|line| line.strip_prefix("FIRE BLOCK ")?.split(' ').next()?.parse().ok()).collect()
}
