//! Ledgers to FIRE lines, in memory and as a whole process on each source, beside the Go firestellar.
#![allow(missing_docs, clippy::unwrap_used)]

mod support;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use firestellar::block::FireWriter;
use firestellar::ledger::Ledger;
use firestellar::network::{KnownNetwork, Network};
use support::fixtures::core::StandInCore;
use support::fixtures::long_chain::{self, FIRST, MAINNET, OTHER_KINDS};
use support::fixtures::process::Running;
use support::fixtures::read_ledgers;
use support::fixtures::rpc::RpcServer;
use support::floor::{Floor, Step};
use support::{Cost, Meter, heading, measure_call, measure_harness, median_of_three, peer, report, scratch, wanted};

const OURS: &str = env!("CARGO_BIN_EXE_firestellar");

/// Times and reports one case, given its name, and its ledgers as a file, in memory and as floors.
type Case = fn(&str, &Path, &[Vec<u8>], &Floor);

fn main() {
    heading("fetch, per ledger");
    for (kind, input, count) in [("mainnet", MAINNET, 1000)].into_iter().chain(OTHER_KINDS) {
        let cases: [(_, Case); 4] =
            [("in memory", in_memory), ("captive-core", from_core), ("rpc", from_rpc), ("file", from_file)];
        let mut read = None;
        for (name, case) in cases.map(|(name, case)| (format!("{name}, {kind}"), case)) {
            if wanted(&name) {
                let stream = long_chain::stream(input, count, &[]);
                let (ledgers, floor) =
                    read.get_or_insert_with(|| (read_ledgers(&stream), Floor::new(&stream, mainnet())));
                case(&name, &stream, ledgers, floor);
            }
        }
    }
}

fn mainnet() -> Network {
    KnownNetwork::Mainnet.into()
}

fn in_memory(name: &str, stream: &Path, ledgers: &[Vec<u8>], floor: &Floor) {
    let network = mainnet();
    let ours = median_of_three(|| {
        let mut lines = FireWriter::start(std::io::sink()).unwrap();
        measure_call(|| ledgers.iter().for_each(|xdr| lines.write(&Ledger::parse(xdr, &network).unwrap()).unwrap()))
    });
    let go = peer("CONVERT").map(|go| measure_harness(Command::new(go).arg(stream).arg(network.passphrase())));
    let floor = floor.of(&[Step::Check, Step::Line], ledgers.len());
    report(name, ledgers.len(), ours, Some(floor), go);
}

/// With a cursor, after `reading`.
fn process_floor(floor: &Floor, reading: &[Step], count: usize) -> Option<Cost> {
    Some(floor.of(&[reading, &[Step::Check, Step::Line, Step::Cursor]].concat(), count))
}

fn from_core(name: &str, _: &Path, ledgers: &[Vec<u8>], floor: &Floor) {
    // The stand-in starts a process for each ledger.
    let ledgers = &ledgers[..ledgers.len().min(10_000)];
    let core = StandInCore::new(ledgers, &mainnet());
    let arguments = [vec!["captive-core".into(), FIRST.to_string()], core.flags()].concat();
    let ours = median_of_three(|| fetch(OURS.as_ref(), &arguments, ledgers.len()));
    let floor = process_floor(floor, &[], ledgers.len());
    report(name, ledgers.len(), ours, floor, peer("GO").map(|go| fetch(&go, &arguments, ledgers.len())));
}

fn from_rpc(name: &str, _: &Path, ledgers: &[Vec<u8>], floor: &Floor) {
    let server = RpcServer::start(ledgers, &mainnet());
    server.node().latency = Duration::from_millis(50);
    let arguments = ["rpc".into(), FIRST.to_string(), format!("--endpoints={}", server.url)];
    let ours = median_of_three(|| fetch(OURS.as_ref(), &arguments, ledgers.len()));
    let floor = process_floor(floor, &[Step::Decode], ledgers.len());
    let Some(go) = peer("GO").filter(|_| name.ends_with("mainnet")) else {
        return report(&format!("{name}, 50 ms away"), ledgers.len(), ours, floor, None);
    };
    report(&format!("{name}, 50 ms away"), ledgers.len(), ours, floor, Some(fetch(&go, &arguments, ledgers.len())));
    let with_batch = |size: u32| {
        let flags = [format!("--block-fetch-batch-size={size}"), "--max-block-fetch-duration=60s".into()];
        (size, fetch(&go, &[&arguments[..], &flags].concat(), ledgers.len()))
    };
    let (size, best) = [16, 64, 200].map(with_batch).into_iter().min_by_key(|(_, cost)| cost.wall).unwrap();
    report(&format!("{name}, peer at its best batch size ({size})"), ledgers.len(), ours, floor, Some(best));
}

fn from_file(name: &str, stream: &Path, ledgers: &[Vec<u8>], floor: &Floor) {
    let arguments = ["file".into(), stream.display().to_string()];
    let ours = median_of_three(|| fetch(OURS.as_ref(), &arguments, ledgers.len()));
    report(name, ledgers.len(), ours, process_floor(floor, &[], ledgers.len()), None);
}

/// The cost of the first `count` blocks, with a cursor, into a pipe that is read at once.
fn fetch(program: &Path, arguments: &[String], count: usize) -> Cost {
    let folder = scratch();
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
