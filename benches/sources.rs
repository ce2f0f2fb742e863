//! Every verb on every source, as whole processes, and on a range ten times as long to show that memory is flat.
#![allow(missing_docs, clippy::unwrap_used)]

mod support;

use std::process::Stdio;
use std::time::Instant;

use firestellar::network::KnownNetwork;
use support::fixtures::core::StandInCore;
use support::fixtures::long_chain::{self, FIRST, MAINNET, OTHER_KINDS};
use support::fixtures::process::{Running, Signal, firestellar};
use support::fixtures::rpc::RpcServer;
use support::fixtures::{read_ledgers, sample, sample_path};
use support::floor::{Floor, Step};
use support::{Cost, Meter, children_cpu, heading, measure, median_of_three, report, scratch, wanted};

const LEDGERS: u32 = 1000;
/// The stand-in starts a process for each.
const MAX_CORE_LEDGERS: usize = 4000;

/// Each verb with its flags, and the steps that it cannot avoid. The `extract` benchmark adds writing to its floor.
const VERBS: [(&str, &str, &[Step]); 4] = [
    ("fetch", "--state-dir=state", &[Step::Check, Step::Line, Step::Cursor]),
    ("extract", "", &[Step::Check]),
    ("store", "", &[Step::Check, Step::Compress]),
    ("serve", "--listen=127.0.0.1:0 --data-dir=.", &[Step::Check, Step::Compress]),
];

/// Each source, and what reading it cannot avoid.
const SOURCES: [(&str, &[Step]); 4] =
    [("captive-core", &[]), ("rpc", &[Step::Decode]), ("file", &[]), ("datalake", &[Step::Unpack])];

fn main() {
    heading("Every verb on every source, per ledger");
    for (kind, input, count) in [("mainnet", MAINNET, LEDGERS)].into_iter().chain(OTHER_KINDS) {
        let (stream, network) = (long_chain::stream(input, count, &[]), KnownNetwork::Mainnet.into());
        let (floor, ledgers) = (Floor::new(&stream, KnownNetwork::Mainnet), read_ledgers(&stream));
        let from_core = &ledgers[..ledgers.len().min(MAX_CORE_LEDGERS)];
        let (core, server) = (StandInCore::new(from_core, &network), RpcServer::start(&ledgers, &network));
        for (verb, flags, steps) in VERBS {
            for (source, reading) in SOURCES {
                let case = format!("{verb} {source}, {kind}");
                if wanted(&case) {
                    let count = if source == "captive-core" { from_core.len() as u32 } else { count };
                    let arguments = match source {
                        "captive-core" => range(source, count, core.flags()),
                        "rpc" => range(source, count, vec![format!("--endpoints={}", server.url)]),
                        "datalake" => lake(input, count),
                        _ => vec![source.into(), stream.display().to_string()],
                    };
                    let cost = median_of_three(|| run(verb, flags, &arguments));
                    let floor = floor.of(&[reading, steps].concat(), count as usize);
                    report(&case, count as usize, cost, Some(floor), None);
                }
            }
        }
    }
    for (verb, flags, steps) in VERBS {
        if wanted(&format!("{verb} sample")) {
            on_sample(verb, flags, steps);
        }
        let case = format!("{verb} datalake, ten times as many");
        if wanted(&case) {
            let count = 10 * LEDGERS as usize;
            let floor = Floor::new(&long_chain::stream(MAINNET, LEDGERS, &[]), KnownNetwork::Mainnet);
            let floor = floor.of(&[&[Step::Unpack], steps].concat(), count);
            report(&case, count, run(verb, flags, &lake(MAINNET, 10 * LEDGERS)), Some(floor), None);
        }
    }
}

fn range(source: &str, count: u32, flags: Vec<String>) -> Vec<String> {
    [vec![source.into(), FIRST.to_string(), format!("--stop-block={}", FIRST + count - 1)], flags].concat()
}

fn lake(input: &str, count: u32) -> Vec<String> {
    range("datalake", count, vec![format!("--url={}", long_chain::lake(input, count, &[]).display())])
}

/// One run takes about a tick of the clock, so many are added up.
fn on_sample(verb: &str, flags: &str, steps: &[Step]) {
    const RUNS: usize = 20;
    let (cpu_before, started) = (children_cpu(), Instant::now());
    let peak_bytes = (0..RUNS).map(|_| run(verb, flags, &["sample".into()]).peak_bytes).max().unwrap();
    let cost = Cost { cpu: children_cpu() - cpu_before, wall: started.elapsed(), peak_bytes };
    let (floor, count) = (Floor::new(&sample_path(), KnownNetwork::Standalone), RUNS * sample().len());
    report(&format!("{verb} sample"), count, cost, Some(floor.of(steps, count)), None);
}

/// `serve` is measured until its source ends, and has no client.
fn run(verb: &str, flags: &str, source: &[String]) -> Cost {
    let (mut command, folder) = (firestellar(&format!("{verb} {flags}")), scratch());
    command.args(source).current_dir(&folder);
    if verb != "serve" {
        return measure(&mut command);
    }
    let mut server = Running::start_with_stdout(&mut command, Stdio::null());
    let mut meter = Meter::attach(server.child.id());
    server.wait_for_log("the source has ended");
    let cost = meter.read();
    server.stop(Signal::TERM).succeeded();
    cost
}
