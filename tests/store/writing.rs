//! What `store` writes, and where it carries on.

use std::fs;
use std::time::Duration;

use crate::fixture::*;
use crate::support::core::StandInCore;
use crate::support::process::{Running, Signal, firestellar, run};
use crate::support::rpc::RpcServer;
use crate::support::{self, framed, standalone};

fn rpc(server: &RpcServer, first: &str, flags: &str) -> String {
    format!("rpc {first} --endpoints {} --latest-block-retry-interval 10ms --skip-hash-checks {flags}", server.url)
}

fn write_chain(stores: &Stores, ledgers: &[Vec<u8>]) -> String {
    fs::write(stores.folder.path().join("chain.xdr"), framed(ledgers)).unwrap();
    "file chain.xdr --skip-hash-checks".into()
}

#[test]
fn a_backfill_writes_bundles_and_leaves_the_rest_as_one_block_files() {
    let stores = Stores::on_disk();
    let finished = run(firestellar("store sample").current_dir(&stores.folder)).succeeded();
    assert_eq!(finished.stdout, "");
    fs::rename(stores.folder.path().join("firehose-data/storage"), stores.path("")).unwrap();

    assert_eq!(stores.names(MERGED), ["0000000000.dbin.zst", "0000000100.dbin.zst", "0000000200.dbin.zst"]);
    assert_eq!(stores.names(ONE)[0], "0000000300-30998f68276e8e56-fdf95c4a5a10e916-299-default.dbin.zst");
    stores.assert_holds(MERGED, &sample(2..=299));
    stores.assert_holds(ONE, &sample(300..=330));
}

#[test]
fn at_the_tip_each_block_is_stored_at_once_and_removed_100_below_the_open_bundle() {
    let (ledgers, stores) = (other_chain(420, 150), Stores::on_disk());
    let (blocks, server) = (blocks_of(&ledgers), RpcServer::start(&ledgers, &standalone()));
    server.node().latest = 160;
    let mut running = Running::start(&mut stores.command(&rpc(&server, "2", "--reader-node-one-block-suffix east_1")));
    for (head, bundles, oldest_file) in
        [(160, 1, 100), (161, 1, 100), (199, 2, 100), (298, 2, 100), (299, 3, 200), (420, 4, 300)]
    {
        server.node().latest = head;
        running.wait_until(&format!("the stores reach {head}"), |_| {
            stores.names(MERGED).len() == bundles && stores.numbers(ONE).into_iter().eq(oldest_file..=head.into())
        });
    }
    running.stop(Signal::TERM).succeeded();
    stores.assert_holds(MERGED, &blocks[..398]);
    stores.assert_holds(ONE, &blocks[298..]);
    assert_eq!(stores.names(ONE)[0], one_block_name(&blocks[298], "east_1"));
}

#[test]
fn old_ledgers_are_stored_when_the_source_pauses_or_fails() {
    let (stores, server) = (Stores::on_disk(), RpcServer::start(&support::sample(), &standalone()));
    server.node().latest = 120;
    let mut running = Running::start(&mut stores.command(&rpc(&server, "2", "")));
    running.wait_until("the pause stores the open bundle", |_| stores.numbers(ONE).into_iter().eq(100..=120));
    running.stop(Signal::INT).succeeded();

    let stores = Stores::on_disk();
    let mut ledgers = support::sample();
    ledgers[148].truncate(40);
    run(&mut stores.command(&write_chain(&stores, &ledgers))).failed(1, &["chain.xdr", "ledger 150"]);
    stores.assert_holds(MERGED, &sample(2..=99));
    stores.assert_holds(ONE, &sample(100..=149));
}

#[test]
fn it_asks_the_source_only_for_what_is_missing() {
    let (stores, server) = (Stores::of_sample(2..=310), RpcServer::start(&support::sample(), &standalone()));
    fs::remove_file(stores.path(MERGED).join(bundle_name(100))).unwrap();
    run(&mut stores.command(&rpc(&server, "2", "--stop-block 330"))).succeeded();
    stores.assert_equals(&Stores::of_sample(2..=330));

    let node = server.node();
    let starts: Vec<_> =
        node.calls_of("getLedgers").iter().map(|call| call.params["startLedger"].as_u64().unwrap()).collect();
    // Block 310 is read again, since no stored block proves it final.
    assert!(starts.contains(&100) && starts.contains(&310), "{starts:?}");
    assert!(starts.iter().all(|start| (100..200).contains(start) || *start >= 310), "{starts:?}");
}

#[test]
fn a_restart_from_latest_leaves_no_gap() {
    let (stores, server) = (Stores::of_sample(150..=210), RpcServer::start(&support::sample(), &standalone()));
    run(&mut stores.command(&rpc(&server, "latest", "--stop-block 330"))).succeeded();
    stores.assert_holds(MERGED, &sample(150..=299));
}

#[test]
fn core_is_started_once_for_all_holes() {
    let (stores, core) = (Stores::of_sample(100..=199), StandInCore::new(&support::sample(), &standalone()));
    run(stores.command("captive-core 2 --stop-block 310").args(core.flags())).succeeded();
    stores.assert_holds(MERGED, &sample(2..=299));
    assert_eq!(core.take_commands().iter().filter(|command| *command == "new-db").count(), 1);
}

#[test]
fn an_input_that_the_stores_have_passed_changes_nothing() {
    let stores = Stores::of_sample(2..=330);
    run(&mut stores.command(&write_chain(&stores, &support::sample()[..150]))).succeeded();
    stores.assert_equals(&Stores::of_sample(2..=330));
}

#[test]
fn a_backfill_completes_a_short_first_bundle() {
    let stores = Stores::of_sample(250..=330);
    stores.assert_holds(MERGED, &sample(250..=299));
    stores.store_sample(230..=249).succeeded();
    stores.assert_holds(MERGED, &sample(230..=299));

    // The bundle below a short one waits, so that the listing shows a hole.
    stores.store_sample(2..=210).succeeded();
    stores.assert_holds(MERGED, &[sample(2..=99), sample(230..=299)].concat());
    run(&mut stores.command("sample")).succeeded();
    stores.assert_holds(MERGED, &sample(2..=299));
}

#[test]
fn a_short_bundle_with_no_hole_below_it_is_completed_by_a_range_that_ends_in_it() {
    let stores = Stores::on_disk();
    stores.put_bundles(&[sample(2..=199), sample(250..=299)].concat());
    stores.store_sample(2..=249).succeeded();
    stores.assert_holds(MERGED, &sample(2..=299));
}

#[test]
fn no_later_bundle_is_short() {
    let stores = Stores::of_sample(2..=99);
    stores.store_sample(150..=330).succeeded();
    assert_eq!(stores.numbers(MERGED), [0, 200]);
    stores.assert_holds(ONE, &[sample(150..=199), sample(300..=330)].concat());

    // A source that no longer has those blocks is not asked for them.
    let server = RpcServer::start(&support::sample(), &standalone());
    server.node().oldest = 320;
    run(&mut stores.command(&rpc(&server, "150", "--stop-block 330"))).succeeded();

    stores.store_sample(100..=149).succeeded();
    stores.assert_equals(&Stores::of_sample(2..=330));
}

#[test]
fn shards_split_on_bundle_boundaries() {
    let shard = |stores: &Stores, shard: &str| {
        Running::start(&mut stores.command(&format!("sample --start-block 50 --stop-block 330 --shard {shard}")))
    };
    let stores = Stores::on_disk();
    shard(&stores, "1/3").wait().succeeded();
    stores.assert_holds(MERGED, &sample(100..=199));
    stores.assert_holds(ONE, &[]);

    let stores = Stores::on_disk();
    let shards: Vec<_> = (0..6).map(|index| shard(&stores, &format!("{index}/6"))).collect();
    shards.into_iter().for_each(|shard| drop(shard.wait().succeeded()));
    stores.assert_equals(&Stores::of_sample(50..=330));
    run(&mut stores.command("sample --shard 0/2")).failed(2, &["--stop-block"]);
}

#[test]
fn writers_on_one_store_agree() {
    let ledgers = other_chain(520, 250);
    let blocks = blocks_of(&ledgers);
    for round in 0..3 {
        let stores = Stores::on_disk();
        let source = write_chain(&stores, &ledgers);
        let writers = [170, 150, 120, 2].map(|first| {
            std::thread::sleep(Duration::from_millis(round * 10));
            let flags = format!("--start-block {first} --reader-node-one-block-suffix from{first}");
            Running::start(&mut stores.command(&format!("{source} {flags}")))
        });
        writers.into_iter().for_each(|writer| drop(writer.wait().succeeded()));
        stores.assert_holds(MERGED, &blocks[..498]);
        let mut loose = stores.blocks(ONE);
        loose.dedup();
        assert!(loose.ends_with(&blocks[398..]) && stores.names(FORKED).is_empty());
    }
}

#[test]
fn forks_move_to_the_forked_store_until_they_are_old() {
    let stores = Stores::of_sample(2..=150);
    let forks = [fork(50), fork(120), fork(151), fork(199), fork(250)];
    stores.put_one_blocks(ONE, &forks, "other");
    stores.store_sample(2..=310).succeeded();
    stores.assert_holds(MERGED, &sample(2..=299));
    stores.assert_holds(ONE, &sample(300..=310));
    stores.assert_holds(FORKED, &forks);
    assert_eq!(stores.names(FORKED)[0], one_block_name(&forks[0], "other"));

    run(&mut stores.command("sample --merger-prune-forked-blocks-after 149")).succeeded();
    stores.assert_holds(FORKED, &forks[3..]);
}

#[test]
fn a_fork_at_the_head_does_not_stop_the_next_run() {
    let stores = Stores::of_sample(2..=150);
    stores.put_one_blocks(ONE, &[fork(151)], "other");
    stores.store_sample(2..=199).succeeded();
    stores.assert_holds(MERGED, &sample(2..=199));
    stores.assert_holds(FORKED, &[fork(151)]);
}

#[test]
fn one_block_files_that_another_writer_left_are_merged() {
    let stores = Stores::on_disk();
    stores.put_one_blocks(ONE, &sample(2..=305), "reader");
    stores.store_sample(306..=330).succeeded();
    stores.assert_holds(MERGED, &sample(2..=299));
    stores.assert_holds(ONE, &sample(200..=330));
}

#[test]
fn a_chain_that_does_not_link_is_refused_and_the_store_is_untouched() {
    let ledgers = other_chain(420, u32::MAX);
    let cases = [
        (2..=199, "", "0000000000.dbin.zst"),
        (2..=199, "--start-block 200", "0000000100.dbin.zst"),
        (2..=150, "--start-block 151", "0000000150-"),
        (2..=2, "", "0000000002-"),
        (200..=299, "--start-block 100 --stop-block 199", "0000000200.dbin.zst"),
    ];
    for (held, flags, file) in cases {
        let stores = Stores::of_sample(held.clone());
        let source = write_chain(&stores, &ledgers);
        run(&mut stores.command(&format!("{source} {flags}"))).failed(1, &[file, "holds another chain"]);
        stores.assert_equals(&Stores::of_sample(held));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn another_network_is_refused_even_where_the_blocks_do_not_meet() {
    let testnet = support::shared("ledgers/testnet/1410048-1410367.xdr.zst");
    for held in [2..=199, 2..=50] {
        let stores = Stores::of_sample(held.clone());
        run(stores.command("file").arg(&testnet)).failed(1, &["holds another chain", "standalone", "testnet"]);
        stores.assert_equals(&Stores::of_sample(held));
    }
}

#[test]
fn store_urls_override_parts_of_the_data_directory() {
    let stores = Stores::on_disk();
    let flags = "--common-merged-blocks-store-url file://{data-dir}/bundles --common-one-block-store-url loose/";
    run(firestellar(&format!("store --data-dir a%20b#c sample {flags}")).current_dir(&stores.folder)).succeeded();
    assert!(stores.folder.path().join("a%20b#c/bundles").join(bundle_name(200)).exists());
    assert_eq!(stores.folder.path().join("loose").read_dir().unwrap().count(), 31);

    run(&mut stores.command("sample --common-one-block-store-url storage/merged-blocks")).failed(2, &["of their own"]);
    run(&mut stores.command("sample --reader-node-one-block-suffix a-b")).failed(2, &["letters, digits or _"]);
    run(&mut firestellar("store sample --data-dir s3://127.0.0.1:1/bucket")).failed(2, &["--common-"]);
}
