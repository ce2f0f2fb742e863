//! Every verb on every source, as whole processes, and on a range ten times as long to show that memory is flat.
#![allow(missing_docs, clippy::unwrap_used)]

mod support;

use std::process::Stdio;
use std::time::Instant;

use firestellar::network::KnownNetwork;
use support::fixtures::core::StandInCore;
use support::fixtures::long_chain::{self, FIRST, MAINNET};
use support::fixtures::process::{Running, Signal, firestellar};
use support::fixtures::rpc::RpcServer;
use support::fixtures::{read_ledgers, sample, sample_path};
use support::floor::{Floor, Step};
use support::{Cost, Meter, children_cpu, heading, measure, median_of_three, report, scratch, wanted};

const LEDGERS: u32 = 1000;

/// Each verb with its flags, and the steps that it cannot avoid.
const VERBS: [(&str, &str, &[Step]); 4] = [
    ("fetch", "--state-dir=state", &[Step::Check, Step::Line, Step::Cursor]),
    ("extract", "", &[Step::Check]),
    ("store", "", &[Step::Check, Step::Compress]),
    ("serve", "--listen=127.0.0.1:0 --data-dir=.", &[Step::Check, Step::Compress]),
];

/// Each source with its length, and what reading it cannot avoid.
const SOURCES: [(&str, u32, &[Step]); 5] = [
    ("captive-core", LEDGERS, &[]),
    ("rpc", LEDGERS, &[Step::Decode]),
    ("file", LEDGERS, &[]),
    ("datalake", LEDGERS, &[Step::Unpack]),
    ("datalake, ten times as many", 10 * LEDGERS, &[Step::Unpack]),
];

fn main() {
    heading("Every verb on every source, per ledger");
    let (stream, network) = (long_chain::stream(MAINNET, LEDGERS, &[]), KnownNetwork::Mainnet.into());
    let (floor, ledgers) = (Floor::new(&stream, KnownNetwork::Mainnet), read_ledgers(&stream));
    let (core, server) = (StandInCore::new(&ledgers, &network), RpcServer::start(&ledgers, &network));
    let arguments_of = |source: &str, count: u32| {
        let first = FIRST.to_string();
        let start = match source {
            "captive-core" => [vec![source.into(), first], core.flags()].concat(),
            "rpc" => vec![source.into(), first, format!("--endpoints={}", server.url)],
            "file" => vec![source.into(), stream.display().to_string()],
            _ => vec!["datalake".into(), first, format!("--url={}", long_chain::lake(MAINNET, count, &[]).display())],
        };
        [start, vec![format!("--stop-block={}", FIRST + count - 1)]].concat()
    };
    for (verb, flags, steps) in VERBS {
        for (source, count, reading) in SOURCES {
            let case = format!("{verb} {source}");
            if wanted(&case) {
                let arguments = arguments_of(source, count);
                let once = || run(verb, flags, &arguments);
                let cost = if count == LEDGERS { median_of_three(once) } else { once() };
                report(&case, count as usize, cost, Some(floor.of(&[reading, steps].concat(), count as usize)), None);
            }
        }
        if wanted(&format!("{verb} sample")) {
            on_sample(verb, flags, steps);
        }
    }
}

/// One run takes about a tick of the clock, so many are added up.
fn on_sample(verb: &str, flags: &str, steps: &[Step]) {
    const RUNS: usize = 20;
    let (cpu_before, started) = (children_cpu(), Instant::now());
    (0..RUNS).for_each(|_| _ = run(verb, flags, &["sample".into()]));
    let cost = Cost { cpu: children_cpu() - cpu_before, wall: started.elapsed(), peak_bytes: 0 };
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
