//! Reruns, kills, shards and following the tip.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use firestellar::export::{Export, ExportError, ExportOptions, Format};
use firestellar::extract::Table;
use firestellar::source::{DataLakeSource, FileSource, LedgerRange, Source};
use firestellar::storage::Storage;

use crate::support::core::StandInCore;
use crate::support::lake::{Fault, Lake, LakeServer};
use crate::support::process::{Running, Signal, run};
use crate::support::rpc::RpcServer;
use crate::support::{framed, sample, standalone};
use crate::{Out, files_under, first_empty_ledger, sample_lines};

const SOME: [Table; 3] = [Table::Ledgers, Table::Transactions, Table::Ttl];

async fn plan<'a>(source: &'a dyn Source, out: &Out, first: u32, last: u32, tables: &[Table]) -> Export<'a> {
    let mut options = ExportOptions::default();
    options.format = Format::JsonLines;
    options.tables = tables.iter().copied().collect();
    options.ledgers_per_file = 50.try_into().ok();
    let storage = Storage::local(&out.path("")).unwrap();
    Export::plan(source, LedgerRange { first, last: Some(last) }, storage, options).await.unwrap()
}

#[test]
fn files_cover_aligned_ranges_and_hold_the_librarys_rows() {
    let out = Out::of("sample --format jsonl --ledgers-per-file 100");
    for table in Table::ALL {
        assert_eq!(out.ranges(table.name()), [(2, 99), (100, 199), (200, 299), (300, 330)]);
    }
    out.assert_has(&Table::ALL, 2..=330);
    assert!(out.path("ttl/0000000000/0000000100-0000000199.jsonl").exists());
}

#[test]
fn every_source_gives_the_same_files() {
    let flags = "--stop-block 40 --ledgers-per-file 25 --tables ledgers,effects";
    let (clean, ledgers) = (Out::of(&format!("sample {flags}")), &sample()[..70]);
    let (rpc, lake) = (RpcServer::start(ledgers, &standalone()), Lake::of_sample(7, 3));
    Out::of(&format!("rpc 2 --endpoints {} {flags}", rpc.url)).assert_equals(&clean);
    Out::of(&format!("datalake 2 --url {} {flags}", lake.url())).assert_equals(&clean);

    let (out, core) = (Out::new(), StandInCore::new(ledgers, &standalone()));
    run(out.command(&format!("captive-core 2 {flags}")).args(core.flags()).current_dir(core.path(""))).succeeded();
    out.assert_equals(&clean);
    assert!(!core.exists());
}

#[test]
fn a_rerun_reads_and_writes_only_what_is_missing() {
    let lake = Lake::of_sample(1, 1000);
    let server = LakeServer::start(lake.path());
    let arguments =
        format!("datalake 2 --stop-block 330 --url {} --tables ledgers,ttl --ledgers-per-file 10", server.url);
    let out = Out::of(&arguments);
    let before = out.files();
    let written = || files_under(&out.path("")).into_iter().map(|path| path.metadata().unwrap().modified().unwrap());
    let times: Vec<_> = written().collect();

    server.site().requests = 0;
    assert!(out.extract(&arguments).succeeded().stderr.contains("ledgers to do: none"));
    assert!(server.site().requests == 1 && written().eq(times));

    fs::remove_file(out.path("ttl/0000000000/0000000020-0000000029.parquet")).unwrap();
    fs::remove_file(out.path("ledgers/0000000000/0000000300-0000000309.parquet")).unwrap();
    out.extract(&arguments).succeeded();
    assert!(server.site().requests == 22 && out.files() == before);
}

#[tokio::test]
async fn any_series_of_ranges_and_tables_gives_each_row_once() {
    let lake = Lake::of_sample(1, 1000);
    let lake = DataLakeSource::open(Storage::local(lake.path()).unwrap(), Default::default(), Default::default()).await;
    let sources: [&dyn Source; 2] = [&lake.unwrap(), &FileSource::sample(Default::default()).unwrap()];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..4 {
        let (out, mut done) = (Out::new(), BTreeMap::<Table, BTreeSet<u32>>::new());
        for _ in 0..8 {
            let first = random.u32(2..=330);
            let last = (first + random.u32(..120)).min(330);
            let tables: Vec<_> = SOME.into_iter().filter(|_| random.u8(..3) > 0).collect();
            let export = plan(sources[random.usize(..2)], &out, first, last, &tables).await;
            for (table, rows) in export.run(&Default::default(), |_| {}).await.unwrap() {
                let new = (first..=last).filter(|sequence| done.entry(table).or_default().insert(*sequence));
                assert_eq!(rows as usize, sample_lines(table, new).lines().count());
            }
        }
        for (table, ledgers) in done {
            let ranges = out.ranges(table.name());
            assert!(ranges.iter().all(|(first, last)| first / 50 == last / 50), "{ranges:?}");
            assert!(ranges.iter().flat_map(|&(first, last)| first..=last).eq(ledgers.iter().copied()), "{ranges:?}");
            assert!(out.lines(table) == sample_lines(table, ledgers));
        }
    }
}

#[test]
fn killed_at_50_random_moments_it_equals_one_clean_run() {
    let lake = Lake::of_sample(1, 1000);
    let tables = "ledgers,transactions,trades,token_transfers,contract_code";
    let arguments =
        format!("datalake 110 --stop-block 330 --url {} --ledgers-per-file 25 --tables {tables}", lake.url());
    let started = Instant::now();
    let clean = Out::of(&arguments);
    let (clean_files, mut horizon) = (clean.files(), started.elapsed() / 3);

    let (mut random, mut kills, mut out) = (fastrand::Rng::with_seed(50), 0, Out::new());
    let mut stages = BTreeSet::new();
    while kills < 50 {
        let running = Running::start(&mut out.command(&arguments));
        std::thread::sleep(horizon.mul_f64(random.f64()));
        let ended = running.stop(Signal::KILL);
        let published: Vec<_> = out.files().into_iter().filter(|(name, _)| !name.ends_with(".tmp")).collect();
        published.iter().for_each(|(name, content)| assert!(clean_files.get(name) == Some(content), "{name}"));
        if ended.was_killed() {
            // The pace follows the machine, so that kills fall in every stage.
            horizon = horizon.mul_f64(if stages.insert(published.len()) { 0.95 } else { 1.05 });
            kills += 1;
        } else {
            ended.succeeded();
            out.assert_equals(&clean);
            out = Out::new();
        }
    }
    out.extract(&arguments).succeeded();
    out.assert_equals(&clean);
    assert!(stages.len() > 3, "the kills all fell at {stages:?} files");
}

#[test]
fn shards_together_equal_one_run() {
    let arguments = "sample --start-block 45 --stop-block 310 --ledgers-per-file 100 --tables ledgers,effects";
    let clean = Out::of(arguments);
    for count in [3, 6] {
        let out = Out::new();
        let start = |index| Running::start(&mut out.command(&format!("{arguments} --shard {index}/{count}")));
        let shards: Vec<_> = (0..count).map(start).collect();
        let done = |shard: Running| {
            let log = shard.wait().succeeded().stderr;
            log.split(" ledgers done").next().unwrap().rsplit(' ').next().unwrap().parse::<u32>().unwrap()
        };
        assert_eq!(shards.into_iter().map(done).sum::<u32>(), 266);
        out.assert_equals(&clean);
    }
}

#[test]
fn a_stopped_shard_does_not_pass_for_a_finished_one() {
    let (lake, out) = (Lake::of_sample(1, 1000), Out::new());
    let server = LakeServer::start(lake.path());
    server.site().broken = Some(("--5.xdr".into(), Fault::Hang));
    let arguments = format!("datalake 2 --stop-block 9 --url {} --shard 0/1", server.url);
    let mut running = Running::start(&mut out.command(&arguments));
    running.wait_for_log("ledgers to do");
    let ended = running.stop(Signal::TERM).failed(1, &["shard 0/1 was stopped"]);
    assert!(ended.stderr.contains("Stopped before the end of the range"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_library_exports_on_a_spawned_task() {
    let out = Out::new();
    let storage = Storage::local(&out.path("")).unwrap();
    let task = tokio::spawn(async move {
        let (source, range) = (FileSource::sample(Default::default())?, LedgerRange { first: 200, last: Some(204) });
        Export::plan(&source, range, storage, ExportOptions::default()).await?.run(&Default::default(), drop).await
    });
    assert_eq!(task.await.unwrap().unwrap()[&Table::Ledgers], 5);
}

#[tokio::test]
async fn of_two_exports_that_race_for_the_same_ledgers_one_is_refused() {
    let (out, source) = (Out::new(), FileSource::sample(Default::default()).unwrap());
    let (one, other) = (plan(&source, &out, 10, 30, &SOME).await, plan(&source, &out, 20, 40, &SOME).await);
    let stop = Default::default();
    let outcomes = <[_; 2]>::from(futures::join!(one.run(&stop, |_| {}), other.run(&stop, |_| {})));
    assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(ExportError::Conflict { .. }))).count(), 1);

    plan(&source, &out, 10, 40, &SOME).await.run(&stop, |_| {}).await.unwrap();
    out.assert_has(&SOME, 10..=40);
}

#[test]
fn at_the_tip_it_publishes_on_time_and_latest_leaves_no_gap() {
    let (lake, ledgers, out) = (Lake::new(&standalone(), 1, 1000), sample(), Out::new());
    let follow = |flags: &str| {
        let common = "--format jsonl --tables ledgers,transactions,ttl --latest-block-retry-interval 5ms";
        Running::start(&mut out.command(&format!("datalake latest --url {} {common} {flags}", lake.url())))
    };
    let reached = |last| SOME.iter().all(|table| out.ranges(table.name()).last().is_some_and(|range| range.1 == last));
    lake.add(&ledgers[..99]);
    let mut running = follow("--publish-every 50ms");
    running.wait_until("the latest ledger is published", |_| reached(100));
    lake.add(&ledgers[99..109]);
    running.wait_until("the new ledgers are published", |_| reached(110));
    running.stop(Signal::KILL);

    lake.add(&ledgers[109..149]);
    let mut running = follow("--publish-every 50ms");
    running.wait_until("it catches up", |_| reached(150));
    assert!(running.stop(Signal::TERM).succeeded().stderr.contains("going on after the files in"));
    out.assert_has(&SOME, 100..=150);
}

#[test]
fn a_requested_stop_publishes_what_is_written() {
    let (lake, out) = (Lake::of_sample(1, 1000), Out::new());
    let arguments = format!("datalake 2 --url {} --format jsonl --ledgers-per-file 100 --publish-every 1h", lake.url());
    let mut running = Running::start(&mut out.command(&arguments));
    running.wait_until("three files are published", |_| out.ranges("ledgers").len() == 3);
    std::thread::sleep(Duration::from_millis(100));
    assert!(running.stop(Signal::INT).succeeded().stderr.contains("Rows added"));
    out.assert_has(&Table::ALL, 2..=out.ranges("ledgers").last().unwrap().1);
    assert!(out.files().keys().all(|name| !name.ends_with(".tmp")));
}

#[test]
fn at_the_tip_progress_shows_before_the_files_end_and_a_doubled_signal_loses_nothing() {
    let (lake, out) = (Lake::of_sample(1, 1000), Out::new());
    let arguments = format!("datalake 330 --url {} --format jsonl --publish-every 1h", lake.url());
    let mut running = Running::start(&mut out.command(&arguments));
    running.wait_for_log("at ledger 330");
    assert!(out.ranges("ledgers").is_empty() && running.stderr().contains("runs until it is stopped"));
    // Two of a kind could be delivered as one.
    running.signal(Signal::INT);
    running.stop(Signal::TERM).succeeded();
    out.assert_has(&Table::ALL, 330..=330);
}

#[test]
fn a_file_that_ends_before_the_output_does_is_no_fault() {
    let (out, input) = (Out::new(), tempfile::NamedTempFile::new().unwrap());
    out.extract("sample --format jsonl --tables ledgers --start-block 110").succeeded();
    // Its first ledger has no transaction to show the network.
    fs::write(&input, framed(&sample()[first_empty_ledger() as usize - 2..150])).unwrap();
    for _ in 0..2 {
        out.extract(&format!("file {} --format jsonl --tables ledgers", input.path().display())).succeeded();
    }
    out.assert_has(&[Table::Ledgers], first_empty_ledger()..=330);
}
