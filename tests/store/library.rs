//! Stores through the library: reading them as one chain, and any order of runs.

use std::collections::BTreeSet;

use firestellar::block::Block;
use firestellar::ledger::Ledger;
use firestellar::source::{FileSource, LedgerRange};
use firestellar::store::{BlockStores, BundleWriter, StoreWriter, WriterOptions};
use futures::TryStreamExt;
use proptest::prelude::*;
use tokio_util::sync::CancellationToken;

use crate::fixture::*;
use crate::support::seeded;

fn read(stores: &BlockStores, first: u64, last: u64) -> Vec<Block> {
    block_on(stores.read(first, last).try_collect()).unwrap()
}

async fn writer(stores: &BlockStores, first: u64, last: u64) -> StoreWriter {
    let range = LedgerRange { first: first as u32, last: Some(last as u32) };
    StoreWriter::open(stores.clone(), range, WriterOptions::default()).await.unwrap()
}

#[test]
fn bundles_and_one_block_files_read_as_one_chain() {
    let files = Stores::on_disk();
    let stores = files.open();
    assert_eq!(block_on(async { (stores.lowest(0).await.unwrap(), stores.highest(0).await.unwrap()) }), (None, None));

    files.put_bundles(&[sample(50..=99), sample(200..=299)].concat());
    files.put_one_blocks(ONE, &[sample(100..=199), sample(290..=310), sample(312..=315)].concat(), "a");
    files.put_one_blocks(ONE, &[fork(150), fork(305)], "b");
    files.put_one_blocks(FORKED, &[fork(60)], "b");
    assert!(read(&stores, 50, u64::MAX) == sample(50..=310));
    assert!(read(&stores, 150, 205) == sample(150..=205));
    assert!(read(&stores, 49, 60).is_empty() && read(&stores, 311, 315).is_empty());
    assert!(read(&stores, u64::MAX, u64::MAX).is_empty());
    block_on(async {
        for (from, lowest) in [(0, Some(50)), (60, Some(60)), (150, Some(150)), (311, Some(312)), (316, None)] {
            assert_eq!(stores.lowest(from).await.unwrap(), lowest);
            assert_eq!(stores.highest(from).await.unwrap(), lowest.and(Some(315)));
        }
        for number in [60, 305] {
            assert!(stores.find_unmerged(number, &fork(number).id).await.unwrap() == Some(fork(number)));
        }
        assert!(stores.find_unmerged(61, &fork(61).id).await.unwrap().is_none());
    });
}

#[test]
fn a_broken_link_between_bundles_is_an_error() {
    let files = Stores::on_disk();
    files.put_bundles(&[sample(90..=98), vec![fork(99)], sample(100..=199)].concat());
    let error = block_on(files.open().read(95, 105).try_collect::<Vec<_>>()).unwrap_err().to_string();
    assert!(error.contains("0000000100.dbin.zst: the parent of block 100"), "{error}");
}

#[test]
fn a_bundle_replaces_only_a_shorter_one_of_its_chain() {
    let files = Stores::on_disk();
    let write = |blocks: Vec<Block>| {
        let merged = files.open().merged;
        block_on(async {
            let mut bundle = BundleWriter::start(&merged, blocks[0].clone()).await?;
            for block in &blocks[1..] {
                bundle.push(block.clone()).await?;
            }
            bundle.finish().await
        })
    };
    assert!(write(sample(150..=198)).is_err());
    let outcomes = [150, 170, 150, 120].map(|first| write(sample(first..=199)).unwrap());
    assert_eq!(outcomes, [true, false, false, true]);
    let rival = write([sample(100..=198), vec![fork(199)]].concat()).unwrap_err().to_string();
    assert!(rival.contains("holds another chain"), "{rival}");
    files.assert_holds(MERGED, &sample(120..=199));
}

#[test]
fn a_block_that_does_not_link_to_the_last_is_refused() {
    block_on(async {
        let files = Stores::on_disk();
        let mut writer = writer(&files.open(), 2, 330).await;
        writer.push(fork(2)).await.unwrap();
        let error = writer.push(sample(3..=3).remove(0)).await.unwrap_err().to_string();
        assert!(error.contains("the parent of block 3"), "{error}");
    });
}

#[test]
fn a_short_bundle_that_appears_during_a_backfill_is_not_hidden() {
    let files = Stores::on_disk();
    let mut backfill = block_on(writer(&files.open(), 2, 199));
    files.store_sample(250..=299).succeeded();
    block_on(async {
        for block in sample(2..=199) {
            backfill.push(block).await.unwrap();
        }
        backfill.finish().await.unwrap();
    });
    files.store_sample(2..=330).succeeded();
    files.assert_holds(MERGED, &sample(2..=299));
}

#[test]
fn a_stop_stores_every_block_taken() {
    let (files, stop) = (Stores::on_disk(), CancellationToken::new());
    let source = FileSource::sample(Default::default()).unwrap();
    let stop_at_150 = |ledger: &Ledger<'_>, _: &Block| {
        if ledger.sequence() == 150 {
            stop.cancel()
        }
    };
    block_on(async { writer(&files.open(), 2, 330).await.fill(&source, &stop, stop_at_150).await }).unwrap();
    files.assert_equals(&Stores::of_sample(2..=150));
}

/// Blocks without content, since only their numbers and links matter here.
fn hollow(first: u64, last: u64) -> Vec<Block> {
    let mut template = sample(2..=2).remove(0);
    template.payload.as_mut().unwrap().value.clear();
    let id = |number: u64| format!("{number:064x}");
    let block = |number| Block {
        number,
        id: id(number),
        parent_id: id(number - 1),
        lib_num: number - 1,
        parent_num: number - 1,
        ..template.clone()
    };
    (first..=last).map(block).collect()
}

/// Runs each `(first, last, pause)`, and checks after each that nothing is lost and every complete bundle is merged.
fn check_runs(runs: &[(u64, u64, u64)]) {
    let (files, mut written) = (Stores::on_disk(), BTreeSet::new());
    let stores = files.open();
    for &(first, last, pause) in runs.iter().chain(&[(2, 499, 0)]) {
        block_on(async {
            let mut writer = writer(&stores, first, last).await;
            for block in hollow(first, last) {
                if block.number == pause {
                    writer.flush().await.unwrap();
                }
                writer.push(block).await.unwrap();
            }
            writer.finish().await.unwrap();
        });
        written.extend(first..=last);

        let bundled: BTreeSet<_> = files.blocks(MERGED).iter().map(|block| block.number).collect();
        assert_eq!(&bundled | &files.numbers(ONE).into_iter().collect(), written);
        for base in (0..500).step_by(100) {
            let is_short = |base: u64| bundled.contains(&(base + 99)) && !bundled.contains(&base);
            assert!(!is_short(base + 100) || !bundled.contains(&(base + 99)), "a short bundle follows {base}");
            let is_complete = (base..base + 100).all(|number| written.contains(&number));
            assert!(!is_complete || bundled.contains(&base) || is_short(base + 100), "{base} is not merged");
        }
    }
    files.assert_holds(MERGED, &hollow(2, 499));
    assert!(files.numbers(ONE).iter().all(|number| *number >= 400) && files.names(FORKED).is_empty());
}

fn any_runs_lose_nothing(cases: u32) {
    let number =
        || (0..5u64, prop::sample::select(&[0, 1, 49, 50, 98, 99][..])).prop_map(|(n, at)| (n * 100 + at).max(2));
    let run = (number(), number(), number()).prop_map(|(a, b, pause)| (a.min(b), a.max(b), pause));
    proptest!(seeded(cases), |(runs in proptest::collection::vec(run, 1..6))| check_runs(&runs));
}

#[test]
fn runs_in_any_order() {
    any_runs_lose_nothing(12);
}

mod long {
    #[test]
    #[ignore = "slow"]
    fn many_runs_in_any_order() {
        super::any_runs_lose_nothing(500);
    }
}
