//! The ends of a lake, holes in it, and following it as it grows.

use std::fs;
use std::time::Duration;

use firestellar::source::{self, DataLakeSource, LedgerRange, Source, SourceFault};
use firestellar::storage::Storage;
use futures::StreamExt;

use crate::support::lake::{Lake, LakeServer};
use crate::support::process::{Running, Signal, firestellar};
use crate::support::{sample, standalone};
use crate::{block_numbers, fetch, open, quick, read, sample_lines};

#[tokio::test]
async fn a_missing_object_is_named_with_the_reason() {
    let (lake, ledgers) = (Lake::new(&standalone(), 1, 100), sample());
    lake.add(&ledgers[48..]);
    [120, 121, 122, 190].into_iter().for_each(|hole| fs::remove_file(lake.object(hole)).unwrap());
    let server = LakeServer::start(lake.path());
    for location in [&lake.url(), &server.url] {
        let source = open(location).await;
        for (first, last, good, reason) in [
            (110, Some(130), 10, "FFFFFF9B--100-199/FFFFFF87--120.xdr.zst is missing: the lake goes on to ledger 330"),
            (110, None, 10, "so it has a hole"),
            (121, None, 0, "so it has a hole"),
            (325, Some(340), 6, "--331.xdr.zst is missing: the lake ends at ledger 330"),
            (40, Some(60), 0, "the lake starts at ledger 50"),
            (40, None, 0, "the lake starts at ledger 50"),
        ] {
            let (found, error) = read(&source, first, last).await;
            let error = error.unwrap();
            assert!(matches!(*error.fault, SourceFault::Missing(_)) && error.to_string().contains(reason), "{error}");
            assert_eq!((found.len() as u32, error.sequence), (good, Some(first + good)));
        }
    }
}

#[tokio::test]
async fn the_ends_are_found_past_holes_strangers_and_empty_partitions() {
    for (per_batch, per_partition) in [(1, 10), (1, 1), (8, 2)] {
        let lake = Lake::new(&standalone(), per_batch, per_partition);
        assert_eq!(open(&lake.url()).await.available().await.unwrap(), None);
        lake.add(&sample()[41..318]);
        [160, 168, 80, 56].into_iter().for_each(|hole| fs::remove_file(lake.object(hole)).unwrap());
        fs::create_dir_all(lake.object(900).parent().unwrap()).unwrap();
        fs::write(lake.path().join("0--README.txt"), "").unwrap();
        assert_eq!(open(&lake.url()).await.available().await.unwrap(), Some(43..=319));

        let (server, mut options) = (LakeServer::start(lake.path()), quick());
        options.expected_ledger = Some(200);
        let source = DataLakeSource::open(Storage::open(&server.url).unwrap(), options, Default::default()).await;
        assert_eq!(source.unwrap().available().await.unwrap(), Some(43..=319));
    }
}

#[test]
fn it_follows_the_tip_with_no_gap_or_repeat() {
    for over_http in [false, true] {
        let (lake, ledgers) = (Lake::new(&standalone(), 2, 8), sample());
        let server = LakeServer::start(lake.path());
        lake.add(&ledgers[..8]);
        let mut command = firestellar("fetch datalake 15 --latest-block-retry-interval 5ms --url");
        let mut running = Running::start(command.arg(if over_http { server.url.clone() } else { lake.url() }));
        running.wait_for_log("ledger 15 is wanted, but the newest");
        for (from, to) in [(10, 17), (18, 19), (20, 21), (22, 99), (100, 101)] {
            lake.add(&ledgers[from - 2..=to - 2]);
            running.wait_until("it catches up", |running| block_numbers(&running.stdout()).contains(&(to as u32)));
        }
        assert_eq!(running.stop(Signal::INT).succeeded().stdout, sample_lines(15, 101));
    }
}

#[tokio::test]
async fn an_object_at_the_tip_may_be_late_but_not_for_ever() {
    let (lake, ledgers) = (Lake::new(&standalone(), 1, 100), sample());
    lake.add(&ledgers[..1]);
    for (upload_lag, ever_comes) in [(Duration::ZERO, false), (Duration::from_secs(600), true)] {
        let mut options = quick();
        options.upload_lag = upload_lag;
        let source = DataLakeSource::open(Storage::open(&lake.url()).unwrap(), options, Default::default()).await;
        let mut stream = source::read(&source.unwrap(), LedgerRange { first: 2, last: None }, None);
        assert_eq!(stream.next().await.unwrap().unwrap().sequence(), 2);
        lake.add(&ledgers[2..3]);
        if ever_comes {
            assert!(tokio::time::timeout(Duration::from_millis(300), stream.next()).await.is_err());
            lake.add(&ledgers[1..2]);
            assert_eq!(stream.next().await.unwrap().unwrap().sequence(), 3);
        } else {
            assert!(stream.next().await.unwrap().unwrap_err().to_string().contains("has a hole"));
            fs::remove_file(lake.object(4)).unwrap();
        }
    }
}

#[test]
fn a_cursor_comes_before_latest() {
    let (lake, state) = (Lake::of_sample(1, 100), tempfile::tempdir().unwrap());
    let state = state.path().display();
    fetch(&lake.url(), &format!("300 --stop-block 310 --state-dir {state}")).succeeded();
    let resumed = fetch(&lake.url(), &format!("latest --stop-block latest --state-dir {state}")).succeeded();
    assert_eq!(resumed.stdout, sample_lines(311, 330));
}
