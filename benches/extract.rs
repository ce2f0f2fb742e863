//! `extract` from a lake to files, beside stellar-extract building its rows in memory.
#![allow(clippy::unwrap_used)]

mod support;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use firestellar::network::KnownNetwork;
use support::fixtures::lake::LakeServer;
use support::fixtures::long_chain::{self, FIRST, MAINNET};
use support::fixtures::process::firestellar;
use support::{Cost, heading, measure, measure_call, measure_harness, median_of_three, peer, report, wanted};

const LEDGERS: u32 = 1000;

/// Inputs that nothing was tuned to.
const OTHERS: [(&str, &str, u32); 3] = [
    ("tiny early ledgers", "mainnet/7320888", 100_000),
    ("classic ledgers", "mainnet/36154623", 1000),
    ("contract ledgers", "mainnet/60661500-60661501", 500),
];

fn main() {
    let lake = long_chain::lake(MAINNET, LEDGERS, &[]);
    let local = lake.to_str().unwrap();
    heading("extract, all tables");
    if wanted("parquet") {
        let ours = median_of_three(|| extract(local, LEDGERS, "", None).0);
        report("lake to Parquet", LEDGERS as usize, ours, None, peer_rows(MAINNET, LEDGERS));
    }
    for format in ["jsonl", "csv"].into_iter().filter(|format| wanted(format)) {
        let (ours, bytes) = extract(local, LEDGERS, &format!("--format {format}"), None);
        report(&format!("lake to {format}"), LEDGERS as usize, ours, None, None);
        report(
            &format!("the disk alone, for its {} MB", bytes / 1_000_000),
            LEDGERS as usize,
            write(bytes),
            None,
            None,
        );
    }
    if wanted("latency") {
        let server = LakeServer::start(&lake);
        server.site().latency = Duration::from_millis(100);
        let ours = median_of_three(|| extract(&server.url, LEDGERS, "", None).0);
        report("lake with 100 ms of latency to Parquet", LEDGERS as usize, ours, None, None);
    }
    if wanted("one core") {
        report("lake to Parquet on one core", LEDGERS as usize, extract(local, LEDGERS, "", Some("0")).0, None, None);
    }
    if wanted("batches") {
        let batched = long_chain::lake(MAINNET, LEDGERS, &["--per-batch=100"]);
        let ours = extract(batched.to_str().unwrap(), LEDGERS, "", None).0;
        report("lake of 100-ledger batches to Parquet", LEDGERS as usize, ours, None, None);
    }
    if wanted("ten times") {
        let long = long_chain::lake(MAINNET, 10 * LEDGERS, &[]);
        let ours = extract(long.to_str().unwrap(), 10 * LEDGERS, "", None).0;
        report("ten times as many to Parquet", 10 * LEDGERS as usize, ours, None, None);
    }
    for (case, input, count) in OTHERS.into_iter().filter(|(case, ..)| wanted(case)) {
        let ours = extract(long_chain::lake(input, count, &[]).to_str().unwrap(), count, "", None).0;
        report(&format!("{case} to Parquet"), count as usize, ours, None, peer_rows(input, count));
    }
}

/// The cost of a run on `cores`, and the size of its output.
fn extract(lake: &str, count: u32, flags: &str, cores: Option<&str>) -> (Cost, u64) {
    let out = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = firestellar(&format!("extract datalake {FIRST} --stop-block {} {flags}", FIRST + count - 1));
    command.args(["--url", lake, "--out"]).arg(out.path());
    let cost = match cores {
        Some(cores) => {
            measure(Command::new("taskset").args(["-c", cores]).arg(command.get_program()).args(command.get_args()))
        }
        None => measure(&mut command),
    };
    (cost, size(out.path()))
}

fn peer_rows(input: &str, count: u32) -> Option<Cost> {
    let mut harness = Command::new(peer("EXTRACT")?);
    harness.arg("time").arg(long_chain::stream(input, count, &[])).arg(KnownNetwork::Mainnet.passphrase());
    Some(measure_harness(&mut harness))
}

fn write(bytes: u64) -> Cost {
    let (mut file, block): (File, _) = (tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), vec![1; 1 << 20]);
    measure_call(|| {
        (0..bytes >> 20).for_each(|_| file.write_all(&block).unwrap());
        file.sync_data().unwrap();
    })
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}
