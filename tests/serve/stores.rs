//! One stream over bundles, one-block files, forked blocks and a lake.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firestellar::block::Block;
use firestellar::block::proto::firehose::ForkStep::{StepNew, StepUndo};
use firestellar::block::proto::firehose::Response;
use firestellar::firehose::History;
use firestellar::network::KnownNetwork;
use firestellar::store::{BlockStores, BundleWriter, Suffix};
use tonic::Code;

use crate::binary::{Serve, ledgers, serve, store};
use crate::client::{Client, by_id, by_number, final_only, number, numbers, range, resume, steps};
use crate::library::{Server, block, forked, large_block, sample_blocks};
use crate::support::lake::Lake;
use crate::support::process::run;
use crate::support::{sample, standalone};

pub fn bundle(data: &Path, base: u64) -> PathBuf {
    data.join(format!("storage/merged-blocks/{base:010}.dbin.zst"))
}

pub fn assert_is_sample(responses: &[Response], first: usize, last: usize) {
    assert_eq!(numbers(responses), (first as u64..=last as u64).collect::<Vec<_>>());
    assert!(responses.iter().zip(&sample_blocks()[first - 2..]).all(|(sent, block)| sent.block == block.payload));
}

pub async fn write_bundle(stores: &BlockStores, blocks: impl IntoIterator<Item = Block>) {
    let mut blocks = blocks.into_iter();
    let mut bundle = BundleWriter::start(&stores.merged, blocks.next().unwrap()).await.unwrap();
    for block in blocks {
        bundle.push(block).await.unwrap();
    }
    bundle.finish().await.unwrap();
}

#[tokio::test]
async fn a_replica_with_no_feed_follows_the_stores() {
    let data = tempfile::tempdir().unwrap();
    let server = Serve::replica(data.path(), "--live-blocks 5");
    assert_eq!(server.client.info().await.unwrap_err().code(), Code::Unavailable);
    store(data.path(), 95..=99);
    let mut stream = server.client.open(range(0, 330)).await.unwrap();
    assert_is_sample(&stream.take(5).await, 95, 99);
    store(data.path(), 95..=330);
    assert_is_sample(&stream.rest().await.0, 100, 330);
}

#[tokio::test]
async fn the_end_of_many_bundles_is_found_across_holes() {
    let data = tempfile::tempdir().unwrap();
    let stores = BlockStores::in_folder(data.path()).unwrap();
    fs::create_dir_all(bundle(data.path(), 0).parent().unwrap()).unwrap();
    for bases in [0..1000, 400_000..401_000, 4_000_000..4_000_001] {
        bases.clone().for_each(|index| fs::write(bundle(data.path(), index * 100), "").unwrap());
        assert_eq!(History::highest(&stores, 0).await.unwrap(), Some(bases.end * 100 - 1));
    }
}

#[tokio::test]
async fn f5_a_stream_from_before_the_stores_starts_at_their_first_block() {
    let data = tempfile::tempdir().unwrap();
    store(data.path(), 150..=330);
    let server = Serve::replica(data.path(), "");
    assert_is_sample(&server.client.all(range(1, 160)).await, 150, 160);
    let info = server.client.info().await.unwrap();
    assert_eq!((&*info.chain_name, info.first_streamable_block_num), ("stellar-standalone", 150));
}

#[tokio::test]
async fn f6_one_block_files_fill_a_gap_in_the_bundles_and_reach_the_feed() {
    let data = tempfile::tempdir().unwrap();
    let stores = BlockStores::in_folder(data.path()).unwrap();
    write_bundle(&stores, (1..100).map(block)).await;
    write_bundle(&stores, (200..300).map(block)).await;
    for number in (90..210).chain(300..450) {
        stores.one_blocks.write(block(number), &Suffix::default()).await.unwrap();
    }
    let server = Server::start_with(5, vec![Arc::new(stores)], |_| {}).await;
    let mut stream = server.client.open(range(1, 452)).await.unwrap();
    assert!(numbers(&stream.take(449).await).into_iter().eq(1..450));
    server.push((450..=452).map(block));
    assert!(numbers(&stream.rest().await.0).into_iter().eq(450..=452));
}

#[tokio::test]
async fn a_stream_goes_on_while_its_files_are_merged_and_removed() {
    let data = tempfile::tempdir().unwrap();
    let stores = BlockStores::in_folder(data.path()).unwrap();
    let blocks = || (100..250).map(|number| large_block(number, 30_000));
    for block in blocks() {
        stores.one_blocks.write(block, &Suffix::default()).await.unwrap();
    }
    let server = Server::start_with(5, vec![Arc::new(stores.clone())], |_| {}).await;
    let mut stream = Client::with_small_window(server.address).open(range(100, 249)).await.unwrap();
    let mut responses = stream.take(10).await;

    write_bundle(&stores, blocks().take(100)).await;
    for file in fs::read_dir(data.path().join("storage/one-blocks")).unwrap().map(Result::unwrap) {
        if file.file_name().to_str().unwrap() < "0000000200" {
            fs::remove_file(file.path()).unwrap();
        }
    }
    responses.extend(stream.rest().await.0);
    assert!(responses.into_iter().map(|response| response.block).eq(blocks().map(|block| block.payload)));
}

#[tokio::test]
async fn blocks_that_are_still_being_stored_are_waited_for() {
    let data = tempfile::tempdir().unwrap();
    let stores = BlockStores::in_folder(data.path()).unwrap();
    let reader = Server::start_with(5, vec![Arc::new(stores.clone())], |_| {}).await;
    let replica = Server::start_with(5, vec![Arc::new(stores.clone())], |_| {}).await;
    (1..=120).for_each(|number| reader.hub.publish(block(number)));
    replica.push((100..=120).map(block));
    let store_late = async {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        write_bundle(&stores, (1..100).map(block)).await;
    };
    let (from_reader, from_replica) = (reader.client.all(range(0, 99)), replica.client.all(range(0, 99)));
    let (from_reader, from_replica, fetched, ()) =
        tokio::join!(from_reader, from_replica, reader.client.fetch(by_number(50)), store_late);
    assert!(numbers(&from_reader).into_iter().eq(1..100) && from_replica == from_reader && fetched.is_ok());
}

#[tokio::test]
async fn a_cursor_on_a_dropped_block_is_resolved_through_the_forked_store() {
    let dropped = forked("b", 50, "a", 49);
    let misled = Server::start_with(5, vec![], |_| {}).await;
    misled.push([block(49), dropped.clone()]);
    let cursor = misled.client.all(range(50, 50)).await.remove(0).cursor;

    let data = tempfile::tempdir().unwrap();
    let stores = BlockStores::in_folder(data.path()).unwrap();
    write_bundle(&stores, (1..100).map(block)).await;
    stores.forked.write(dropped.clone(), &Suffix::default()).await.unwrap();
    let server = Serve::replica(data.path(), "");
    let responses = server.client.all(resume(&cursor, 51)).await;
    assert_eq!(steps(&responses), [(StepUndo, "b50"), (StepNew, "a50"), (StepNew, "a51")]);
    assert_eq!(server.client.fetch(by_id(50, "b50")).await.unwrap().block, dropped.payload);
}

#[tokio::test]
async fn a_lake_alone_serves_all_history_and_its_tip_with_no_block_storage() {
    let (folder, lake) = (tempfile::tempdir().unwrap(), Lake::new(&standalone(), 1, 64));
    lake.add(&sample()[..299]);
    let server = Serve::replica(folder.path(), &format!("--history-lake {}", lake.url()));
    let mut stream = server.client.open(final_only(range(0, 330))).await.unwrap();
    assert_is_sample(&stream.take(299).await, 2, 300);
    lake.add(&sample()[299..]);
    assert_is_sample(&stream.rest().await.0, 301, 330);
    assert_eq!(server.client.fetch(by_number(77)).await.unwrap().block, sample_blocks()[75].payload);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn a_lake_fills_what_the_stores_lack_and_what_neither_has_is_named() {
    let (data, lake) = (tempfile::tempdir().unwrap(), Lake::of_sample(10, 4));
    store(data.path(), 50..=310);
    fs::remove_file(bundle(data.path(), 100)).unwrap();
    let (responses, outcome) = Serve::replica(data.path(), "").client.run(range(0, 310)).await;
    let status = outcome.unwrap_err();
    assert_is_sample(&responses, 50, 99);
    assert!(
        status.code() == Code::NotFound && status.message().starts_with("blocks 100 to 199 are missing"),
        "{status}"
    );

    let mut server = Serve::reader(data.path(), &format!("--history-lake {}", lake.url()), 311..=329).await;
    server.feed(ledgers(330..=330));
    assert_is_sample(&server.client.all(range(0, 330)).await, 2, 330);

    fs::remove_file(lake.object(150)).unwrap();
    let (responses, outcome) = server.client.run(range(0, 330)).await;
    assert_eq!(number(responses.last().unwrap()), 149);
    let status = outcome.unwrap_err();
    assert!(status.message().contains("150") && status.message().contains(&lake.url()), "{status}");
}

#[tokio::test]
async fn stores_lakes_and_feeds_of_another_network_are_refused() {
    let (data, mainnet) = (tempfile::tempdir().unwrap(), Lake::new(&KnownNetwork::Mainnet.into(), 1, 64));
    store(data.path(), 2..=120);
    for flags in ["--network mainnet".to_owned(), format!("--history-lake {}", mainnet.url())] {
        run(serve(&flags).arg("--data-dir").arg(data.path())).failed(1, &["merged-blocks", "standalone", "mainnet"]);
    }
    run(&mut serve(&format!("sample --history-lake {}", mainnet.url()))).failed(1, &["standalone", "mainnet"]);

    let (feed, empty) = (Serve::replica(data.path(), ""), tempfile::tempdir().unwrap());
    let mut replica = Serve::replica(empty.path(), &format!("--network mainnet --relayer {}", feed.address));
    replica.process.wait_for_log("but this server is for mainnet");
}
