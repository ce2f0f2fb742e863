//! Ledgers to FIRE lines, in memory and as a whole process on each source, beside the Go firestellar.
#![allow(missing_docs, clippy::unwrap_used)]

mod support;

use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use firestellar::block::{FireWriter, encode_payload};
use firestellar::ledger::Ledger;
use firestellar::network::{KnownNetwork, Network};
use sha2::{Digest, Sha256};
use support::fixtures::core::StandInCore;
use support::fixtures::long_chain::{self, FIRST, MAINNET, OTHER_KINDS};
use support::fixtures::process::Running;
use support::fixtures::read_ledgers;
use support::fixtures::rpc::RpcServer;
use support::{Cost, Meter, heading, measure_call, measure_harness, median_of_three, peer, report, wanted};

const OURS: &str = env!("CARGO_BIN_EXE_firestellar");

/// Times and reports one case, given its name, and its ledgers as a file and in memory.
type Case = fn(&str, &Path, &[Vec<u8>]);

fn main() {
    heading("fetch, per ledger");
    for (kind, input, count) in [("mainnet", MAINNET, 1000)].into_iter().chain(OTHER_KINDS) {
        let cases: [(_, Case); 4] =
            [("in memory", in_memory), ("captive-core", from_core), ("rpc", from_rpc), ("file", from_file)];
        let mut ledgers = Vec::new();
        for (name, case) in cases.map(|(name, case)| (format!("{name}, {kind}"), case)) {
            if wanted(&name) {
                let stream = long_chain::stream(input, count, &[]);
                if ledgers.is_empty() {
                    ledgers = read_ledgers(&stream);
                }
                case(&name, &stream, &ledgers);
            }
        }
    }
    if wanted("datalake, mainnet") {
        let url = format!("--url={}", long_chain::lake(MAINNET, 1000, &[]).display());
        let cost = median_of_three(|| fetch(OURS.as_ref(), &["datalake".into(), FIRST.to_string(), url.clone()], 1000));
        report("datalake, mainnet", 1000, cost, None, None);
    }
}

fn mainnet() -> Network {
    KnownNetwork::Mainnet.into()
}

fn in_memory(name: &str, stream: &Path, ledgers: &[Vec<u8>]) {
    let network = mainnet();
    let ours = median_of_three(|| {
        let mut lines = FireWriter::start(std::io::sink()).unwrap();
        measure_call(|| ledgers.iter().for_each(|xdr| lines.write(&Ledger::parse(xdr, &network).unwrap()).unwrap()))
    });
    let go = peer("CONVERT").map(|go| measure_harness(Command::new(go).arg(stream).arg(network.passphrase())));
    report(name, ledgers.len(), ours, Some(floor(ledgers)), go);
}

/// What no converter can avoid: hashing each envelope twice and each result once, and base64 of the payload.
fn floor(ledgers: &[Vec<u8>]) -> Cost {
    let work = |xdr: &Vec<u8>| {
        let (ledger, mut hashed, mut payload) = (Ledger::parse(xdr, &mainnet()).unwrap(), Vec::new(), Vec::new());
        for transaction in ledger.transactions() {
            let envelope = transaction.envelope().bytes();
            hashed.extend([envelope, envelope, transaction.hash(), transaction.result().bytes()].concat());
        }
        encode_payload(&ledger, &mut payload);
        ([&hashed, ledger.raw_header().bytes()].concat(), payload)
    };
    let (samples, mut line): (Vec<_>, _) = (ledgers.iter().take(20).map(work).collect(), Vec::new());
    measure_call(|| {
        for (hashed, payload) in samples.iter().cycle().take(ledgers.len()) {
            line.clear();
            base64_simd::STANDARD.encode_append(payload, &mut line);
            black_box((Sha256::digest(hashed), &line));
        }
    })
}

fn from_core(name: &str, _stream: &Path, ledgers: &[Vec<u8>]) {
    // The stand-in starts a process for each ledger.
    let ledgers = &ledgers[..ledgers.len().min(10_000)];
    let core = StandInCore::new(ledgers, &mainnet());
    let arguments = [vec!["captive-core".into(), FIRST.to_string()], core.flags()].concat();
    let ours = median_of_three(|| fetch(OURS.as_ref(), &arguments, ledgers.len()));
    report(name, ledgers.len(), ours, None, peer("GO").map(|go| fetch(&go, &arguments, ledgers.len())));
}

fn from_rpc(name: &str, _stream: &Path, ledgers: &[Vec<u8>]) {
    let server = RpcServer::start(ledgers, &mainnet());
    server.node().latency = Duration::from_millis(50);
    let arguments = ["rpc".into(), FIRST.to_string(), format!("--endpoints={}", server.url)];
    let ours = median_of_three(|| fetch(OURS.as_ref(), &arguments, ledgers.len()));
    let Some(go) = peer("GO").filter(|_| name.ends_with("mainnet")) else {
        return report(&format!("{name}, 50 ms away"), ledgers.len(), ours, None, None);
    };
    report(&format!("{name}, 50 ms away"), ledgers.len(), ours, None, Some(fetch(&go, &arguments, ledgers.len())));
    let with_batch = |size: u32| {
        let flags = [format!("--block-fetch-batch-size={size}"), "--max-block-fetch-duration=60s".into()];
        (size, fetch(&go, &[&arguments[..], &flags].concat(), ledgers.len()))
    };
    let (size, best) = [16, 64, 200].map(with_batch).into_iter().min_by_key(|(_, cost)| cost.wall).unwrap();
    report(&format!("{name}, peer at its best batch size ({size})"), ledgers.len(), ours, None, Some(best));
}

fn from_file(name: &str, stream: &Path, ledgers: &[Vec<u8>]) {
    let arguments = ["file".into(), stream.display().to_string()];
    report(name, ledgers.len(), median_of_three(|| fetch(OURS.as_ref(), &arguments, ledgers.len())), None, None);
}

/// The cost of the first `count` blocks, with a cursor, into a pipe that is read at once.
fn fetch(program: &Path, arguments: &[String], count: usize) -> Cost {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(program);
    command.arg("fetch").args(arguments).arg("--state-dir=state").current_dir(&folder);
    let mut running = Running::start_with_stdout(&mut command, Stdio::piped());
    let mut meter = Meter::attach(running.child.id());
    let mut stdout = BufReader::with_capacity(1 << 20, running.child.stdout.take().unwrap());
    for line in 0..=count {
        assert!(stdout.skip_until(b'\n').unwrap() > 0, "{}", running.stderr());
        if line % (count / 20) == 0 {
            meter.read();
        }
    }
    let cost = meter.read();
    drop(stdout);
    running.stop(support::fixtures::process::Signal::TERM);
    cost
}
