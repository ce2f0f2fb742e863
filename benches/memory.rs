//! The most heap that each library call holds beyond its input. Counting slows the allocator, so nothing is timed here.
#![allow(missing_docs, clippy::unwrap_used)]

mod support;

use std::hint::black_box;
use std::io;

use firestellar::block::{Block, FireWriter};
use firestellar::extract::{self, Options, TableSet};
use firestellar::ledger::Ledger;
use firestellar::network::{KnownNetwork, Network};
use firestellar::source::LedgerRange;
use firestellar::stellar_xdr::{LedgerCloseMeta, Limits, ReadXdr};
use firestellar::store::{BlockStores, StoreWriter};
use futures::{TryStreamExt, future};
use peak_alloc::PeakAlloc;
use support::fixtures::long_chain::{self, FIRST, MAINNET, OTHER_KINDS};
use support::fixtures::read_ledgers;
use support::{scratch, wanted};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn main() {
    println!("\n### Peak heap of library calls, in MB\n");
    println!(
        "| Input | Ledger::parse | FireWriter | all | all_from_meta | in_parallel | StoreWriter | BlockStores::read |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let (network, runtime) = (Network::from(KnownNetwork::Mainnet), tokio::runtime::Runtime::new().unwrap());
    for (kind, input, count) in [("mainnet", MAINNET, 1000)].into_iter().chain(OTHER_KINDS) {
        if !wanted(kind) {
            continue;
        }
        let ledgers: &[Vec<u8>] = read_ledgers(&long_chain::stream(input, count, &[])).leak();
        let (parsed, passphrase) =
            (|| ledgers.iter().map(|xdr| Ledger::parse(xdr, &network).unwrap()), network.passphrase());
        let largest = ledgers.iter().max_by_key(|xdr| xdr.len()).unwrap();
        let (decoded, folder) = (LedgerCloseMeta::from_xdr(largest, Limits::none()).unwrap(), scratch());
        let stores = BlockStores::in_folder(folder.path()).unwrap();
        let write = async {
            let range = LedgerRange { first: FIRST, last: None };
            let mut writer = StoreWriter::open(stores.clone(), range, Default::default()).await?;
            for ledger in parsed() {
                writer.push(Block::from(&ledger)).await?;
            }
            writer.finish().await
        };
        // The first call gives the allocator a hint, which would count as 8 MiB.
        parsed().next();
        let peaks = [
            peak(|| parsed().for_each(drop)),
            peak(|| {
                let mut lines = FireWriter::start(io::sink()).unwrap();
                parsed().for_each(|ledger| lines.write(&ledger).unwrap());
            }),
            peak(|| ledgers.iter().for_each(|xdr| drop(extract::all(xdr, passphrase).unwrap()))),
            peak(|| extract::all_from_meta(&decoded, passphrase).unwrap()),
            peak(|| {
                extract::in_parallel(ledgers, &network, TableSet::ALL, &Options::default()).map(Result::unwrap).count()
            }),
            peak(|| runtime.block_on(write).unwrap()),
            peak(|| runtime.block_on(stores.read(FIRST.into(), u64::MAX).try_for_each(|_| future::ok(()))).unwrap()),
        ];
        println!("| {kind} | {} |", peaks.map(|bytes| format!("{:.2}", bytes as f64 / 1e6)).join(" | "));
    }
}

/// zstd allocates in C, which is not counted.
fn peak<T>(work: impl FnOnce() -> T) -> usize {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    black_box(work());
    HEAP.peak_usage().saturating_sub(before)
}
