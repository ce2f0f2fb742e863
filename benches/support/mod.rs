//! Costs of processes and calls, read from Linux's `/proc`, and the table that sets them side by side.
//!
//! `cargo bench -- WORD` runs only the cases whose name has the word. Peers that no variable names are left out.
#![allow(dead_code, unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../tests/support/mod.rs"]
pub mod fixtures;
pub mod floor;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fixtures::process::Running;
use tempfile::TempDir;

/// The unit of CPU time in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// Of one process, without its children.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub cpu: Duration,
    pub wall: Duration,
    /// The most resident memory, or 0 where it was not measured.
    pub peak_bytes: u64,
}

/// Two processes that ran at the same time.
impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (cpu, wall) = (self.cpu + other.cpu, self.wall.max(other.wall));
        Self { cpu, wall, peak_bytes: self.peak_bytes + other.peak_bytes }
    }
}

impl Cost {
    /// A floor, which has only CPU time.
    pub fn floor(cpu: Duration) -> Self {
        Self { cpu, ..Self::default() }
    }
}

/// Measures a running process from now on. Peak memory counts from its start.
pub struct Meter {
    pid: u32,
    started: Instant,
    cpu_before: Duration,
    peak_bytes: u64,
}

impl Meter {
    pub fn attach(pid: u32) -> Self {
        Self { pid, started: Instant::now(), cpu_before: status(pid).1, peak_bytes: 0 }
    }

    /// The cost so far. The process may have ended, but must not have been waited for.
    pub fn read(&mut self) -> Cost {
        let details = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let kilobytes = details.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        self.peak_bytes = kilobytes.map_or(self.peak_bytes, |text| text.trim().parse::<u64>().unwrap() << 10);
        Cost { cpu: status(self.pid).1 - self.cpu_before, wall: self.started.elapsed(), peak_bytes: self.peak_bytes }
    }

    /// Waits until the process ends by itself.
    pub fn finish(mut self) -> Cost {
        while !status(self.pid).0 {
            self.read();
            std::thread::sleep(Duration::from_millis(5));
        }
        self.read()
    }
}

/// Whether the process has ended, and its user and system time.
fn status(pid: u32) -> (bool, Duration) {
    let fields = stat(pid);
    (fields[0] == "Z", ticks(&fields[11..13]))
}

/// The CPU time of the children that this process has waited for.
pub fn children_cpu() -> Duration {
    ticks(&stat(std::process::id())[13..15])
}

fn stat(pid: u32) -> Vec<String> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    line.rsplit_once(") ").unwrap().1.split(' ').map(String::from).collect()
}

fn ticks(fields: &[String]) -> Duration {
    fields.iter().map(|field| TICK * field.parse().unwrap()).sum()
}

/// A temporary folder on the disk of the build, since `/tmp` may be in memory.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Runs `command`, which must succeed, and discards its stdout.
pub fn measure(command: &mut Command) -> Cost {
    let running = Running::start_with_stdout(command, Stdio::null());
    let cost = Meter { cpu_before: Duration::ZERO, ..Meter::attach(running.child.id()) }.finish();
    running.wait().succeeded();
    cost
}

/// The cost of `work` to this process, on all its threads.
pub fn measure_call<T>(work: impl FnOnce() -> T) -> Cost {
    let mut meter = Meter::attach(std::process::id());
    std::hint::black_box(work());
    Cost { peak_bytes: 0, ..meter.read() }
}

/// Runs a harness round a Go library, which prints its own `cpu_seconds` and `wall_seconds` as JSON.
pub fn measure_harness(command: &mut Command) -> Cost {
    let report: serde_json::Value = serde_json::from_str(&fixtures::process::run(command).succeeded().stdout).unwrap();
    let seconds = |key: &str| Duration::from_secs_f64(report[key].as_f64().unwrap());
    Cost { cpu: seconds("cpu_seconds"), wall: seconds("wall_seconds"), peak_bytes: 0 }
}

/// The run with the middle CPU time of three.
pub fn median_of_three(mut measure: impl FnMut() -> Cost) -> Cost {
    let mut costs = [measure(), measure(), measure()];
    costs.sort_by_key(|cost| cost.cpu);
    costs[1]
}

/// The program that `FIRESTELLAR_PEER_<name>` names, if it is set.
pub fn peer(name: &str) -> Option<PathBuf> {
    std::env::var_os(format!("FIRESTELLAR_PEER_{name}")).map(|_| fixtures::process::peer(name))
}

/// Whether the command line asks for this case.
pub fn wanted(case: &str) -> bool {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    words.is_empty() || words.iter().any(|word| case.contains(word.as_str()))
}

/// Starts a Markdown table.
pub fn heading(title: &str) {
    println!("\n### {title}\n");
    println!("| Case | CPU ms | Wall ms | Peak MB | Floor ms | Peer CPU ms | Peer wall ms | Peer MB | CPU | Wall |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
}

/// One row, in time per ledger. `floor` is the unavoidable part of the work, measured in the same run.
pub fn report(case: &str, ledgers: usize, ours: Cost, floor: Option<Cost>, peer: Option<Cost>) {
    let each = |time: Duration| format!("{:.3}", time.as_secs_f64() * 1000.0 / ledgers as f64);
    let columns = |cost: Cost| {
        let peak = if cost.peak_bytes > 0 { (cost.peak_bytes / 1_000_000).to_string() } else { String::new() };
        format!("{} | {} | {peak}", each(cost.cpu), each(cost.wall))
    };
    let beside = peer.map_or("| | | |".to_owned(), |peer| {
        let (cpu, wall) = (peer.cpu.div_duration_f64(ours.cpu), peer.wall.div_duration_f64(ours.wall));
        format!("{} | {cpu:.1}x | {wall:.1}x", columns(peer))
    });
    println!("| {case} | {} | {} | {beside} |", columns(ours), floor.map(|floor| each(floor.cpu)).unwrap_or_default());
    eprintln!("{case}: a round trip between two cores takes {:?}", round_trip());
}

/// A host may move a virtual machine's cores apart, onto separate caches. Work that crosses threads then costs more.
fn round_trip() -> Duration {
    const TRIPS: u32 = 1000;
    let is_away = AtomicBool::new(false);
    let pass_on = |from: bool| {
        let started = Instant::now();
        for _ in 0..TRIPS {
            // Yielding keeps it from hanging on one core.
            while !(0..10_000).any(|_| is_away.load(Relaxed) == from) {
                std::thread::yield_now();
            }
            is_away.store(!from, Relaxed);
        }
        started.elapsed() / TRIPS
    };
    let fastest = |from| (0..30).map(|_| pass_on(from)).min().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| fastest(true));
        fastest(false)
    })
}
