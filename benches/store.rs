//! Writing, reading and inspecting block stores, beside the Go firestellar with firecore's reader and merger.
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used)]

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use firestellar::block::Block;
use firestellar::ledger::Ledger;
use firestellar::network::KnownNetwork;
use firestellar::source::LedgerRange;
use firestellar::store::{BlockStores, StoreWriter, WriterOptions};
use futures::{TryStreamExt, future};
use support::fixtures::core::StandInCore;
use support::fixtures::firecore::{self, Firecore};
use support::fixtures::long_chain::{self, FIRST, MAINNET, OTHER_KINDS};
use support::fixtures::process::{firestellar, run};
use support::fixtures::{read_ledgers, shared};
use support::floor::{Floor, Step, unpacking};
use support::{Cost, Meter, heading, measure, measure_call, median_of_three, peer, report, scratch, wanted};
use tempfile::TempDir;

const LEDGERS: u32 = 1000;
const STORING: &[Step] = &[Step::Check, Step::Compress];

fn main() {
    heading("store, per ledger");
    let stream = || long_chain::stream(MAINNET, LEDGERS, &[]);
    if wanted("captive-core, mainnet") {
        from_core();
    }
    for (kind, input, count) in [("mainnet", MAINNET, LEDGERS)].into_iter().chain(OTHER_KINDS) {
        let name = format!("file, {kind}");
        if wanted(&name) {
            let stream = long_chain::stream(input, count, &[]);
            let ours = median_of_three(|| store(&scratch(), &["file".into(), stream.display().to_string()]));
            report(&name, count as usize, ours, floor(&stream, STORING, count), None);
        }
    }
    if wanted("library") {
        library(&stream());
    }
    if wanted("tools") {
        tools(&stream());
    }
    if wanted("sizes") && peer("FIRECORE").is_some() {
        sizes();
    }
}

fn floor(stream: &Path, steps: &[Step], count: u32) -> Option<Cost> {
    Some(Floor::new(stream, KnownNetwork::Mainnet).of(steps, count as usize))
}

fn store(folder: &TempDir, arguments: &[String]) -> Cost {
    measure(firestellar("store --data-dir=.").args(arguments).current_dir(folder))
}

fn part(folder: &TempDir, name: &str) -> PathBuf {
    folder.path().join("storage").join(name)
}

fn has_bundle(folder: &TempDir, base: u32) -> bool {
    part(folder, "merged-blocks").join(format!("{base:010}.dbin.zst")).exists()
}

/// Neither side's cost includes core's.
fn from_core() {
    // firecore merges a bundle only when two more blocks have come, and may stall until yet another does.
    let (needed, stream) = (LEDGERS + 2, long_chain::stream(MAINNET, LEDGERS + 5, &[]));
    let core = StandInCore::new(&read_ledgers(&stream), &KnownNetwork::Mainnet.into());
    (FIRST + needed..FIRST + LEDGERS + 5).for_each(|spare| core.before(spare, "sleep 5"));
    let source = [vec!["captive-core".into(), FIRST.to_string()], core.flags()].concat();
    let arguments = [source.clone(), vec![format!("--stop-block={}", FIRST + needed - 1)]].concat();
    let ours = median_of_three(|| store(&scratch(), &arguments));

    let theirs = peer("GO").zip(peer("FIRECORE")).map(|(go, _)| {
        let folder = scratch();
        let arguments = [vec!["fetch".into()], source, vec!["--state-dir=state".into()]].concat();
        let mut firecore =
            Firecore::start("reader-node merger", folder.path(), FIRST, &Firecore::reader_flags(&go, &arguments));
        let pid = firecore.process.child.id();
        let mut meters = vec![Meter::attach(pid)];
        firecore.process.wait_until("the reader starts", |_| child_of(pid).is_some());
        meters.push(Meter::attach(child_of(pid).unwrap()));
        firecore.process.wait_until("the last bundle is merged", |_| has_bundle(&folder, FIRST + LEDGERS - 100));
        meters[0].read() + meters[1].read()
    });
    report("captive-core, mainnet", needed as usize, ours, floor(&stream, STORING, needed), theirs);
}

fn child_of(pid: u32) -> Option<u32> {
    let is_child = |other: &u32| {
        let status = fs::read_to_string(format!("/proc/{other}/status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{pid}\n"))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(is_child)
}

fn library(stream: &Path) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let network = KnownNetwork::Mainnet.into();
    let blocks: Vec<_> =
        read_ledgers(stream).iter().map(|xdr| Block::from(&Ledger::parse(xdr, &network).unwrap())).collect();
    let write = |folder: &TempDir, at_tip: bool| {
        let writing = async {
            let (stores, range) = (BlockStores::in_folder(folder.path())?, LedgerRange { first: FIRST, last: None });
            let mut writer = StoreWriter::open(stores, range, WriterOptions::default()).await?;
            for block in blocks.iter().cloned() {
                let timestamp = if at_tip { Some(SystemTime::now().into()) } else { block.timestamp };
                writer.push(Block { timestamp, ..block }).await?;
            }
            writer.finish().await
        };
        measure_call(|| runtime.block_on(writing).unwrap())
    };
    let floor = floor(stream, &[Step::Compress], LEDGERS);
    for (name, at_tip) in
        [("library, blocks to bundles", false), ("library, blocks to one-block files and bundles", true)]
    {
        report(name, blocks.len(), median_of_three(|| write(&scratch(), at_tip)), floor, None);
    }

    let folder = scratch();
    write(&folder, false);
    let stores = BlockStores::in_folder(folder.path()).unwrap();
    let count = || runtime.block_on(stores.read(FIRST.into(), u64::MAX).try_fold(0, |count, _| future::ok(count + 1)));
    let cost = median_of_three(|| measure_call(|| assert_eq!(count().unwrap(), blocks.len())));
    report("library, reading bundles", blocks.len(), cost, Some(unpacking(folder.path(), LEDGERS.into())), None);
}

fn tools(stream: &Path) {
    let folder = scratch();
    store(&folder, &["file".into(), stream.display().to_string()]);
    let merged = part(&folder, "merged-blocks").display().to_string();
    let reading = unpacking(folder.path(), LEDGERS.into());
    let beside_go = |name: &str, count: u32, stores: &[&str]| {
        let floor = Cost { cpu: reading.cpu * count * stores.len() as u32 / LEDGERS, ..reading };
        let arguments = format!("{name} {} {FIRST}:+{count}", stores.join(" "));
        let go = peer("GO").map(|go| measure(Command::new(go).args(arguments.split(' '))));
        report(name, count as usize, median_of_three(|| measure(&mut firestellar(&arguments))), Some(floor), go);
    };
    beside_go("tool-decode-block", 50, &[&merged]);
    beside_go("tool-compare-merged-blocks", LEDGERS, &[&merged, &merged]);

    let ours = median_of_three(|| measure(&mut firestellar(&format!("tool-check-merged-blocks {merged}"))));
    let check = format!("check merged-blocks {merged} --validate-blocks -r {FIRST}:{}", FIRST + LEDGERS - 1);
    let theirs = peer("FIRECORE").map(|_| measure(&mut firecore::tools(&check)));
    report("tool-check-merged-blocks", LEDGERS as usize, ours, Some(reading), theirs);
}

/// On ledgers as they are, since long chains repeat theirs. Only files that both programs wrote are counted.
fn sizes() {
    println!("\n### Bytes stored\n\n| Ledgers | Files | Ours | firecore's | Ratio |\n|---|---|--:|--:|--:|");
    for (input, first, last) in
        [(MAINNET, 63092982, 63093001), ("testnet/1410048-1410367", 1410048, 1410367), ("standalone/events", 2, 330)]
    {
        let (ours, theirs, input) = (scratch(), scratch(), shared(&format!("ledgers/{input}.xdr.zst")));
        store(&ours, &["file".into(), input.display().to_string()]);
        let lines = theirs.path().join("lines");
        fs::write(&lines, run(firestellar("fetch file").arg(&input)).succeeded().stdout).unwrap();
        Firecore::store(&lines, theirs.path(), first);

        for name in ["merged-blocks", "one-blocks"] {
            let files: Vec<_> = part(&ours, name).read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
            let bytes = |folder| -> u64 {
                files.iter().map(|file| part(folder, name).join(file).metadata().unwrap().len()).sum()
            };
            let (ours, theirs) = (bytes(&ours), bytes(&theirs));
            println!(
                "| {first} to {last} | {} {name} | {ours} | {theirs} | {:.3} |",
                files.len(),
                ours as f64 / theirs as f64
            );
        }
    }
}
