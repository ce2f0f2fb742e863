//! Disks, stores, lakes and feeds that fail. A stream recovers or ends with the cause, and never skips a block.

use std::fs;
use std::time::Duration;

use firestellar::store::BlockStores;
use tonic::Code;

use crate::binary::{Serve, serve, store};
use crate::client::{Client, eventually, is_ready, range, resume};
use crate::library::{Memory, Server, large_block};
use crate::stores::{assert_is_sample, bundle, write_bundle};
use crate::support::lake::{self, Lake, LakeServer};
use crate::support::process::{Running, Unprivileged, firestellar, on_full_disk, run, set_modes};
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::{BUCKET, S3Server, SECRET_KEY};

#[tokio::test]
async fn a_feed_that_hangs_resets_errs_or_sends_half_a_block_is_opened_again() {
    let faults = [Fault::Hang, Fault::Reset, Fault::Status(503), Fault::CutReply(250_000), Fault::StallReply(250_000)];
    let blocks = || (1..=9).map(|number| large_block(number, 100_000));
    let feed = Server::start(20, Memory::of([])).await;
    feed.push(blocks());
    let recovers = async |fault| {
        let proxy = Proxy::start(feed.address.port());
        proxy.misbehave(move |connection, _| if connection < 2 { fault } else { Fault::None });
        let replica = Server::start_with(20, vec![], |it| {
            it.relayers.urls = vec![format!("http://127.0.0.1:{}", proxy.port).parse().unwrap()];
            it.relayers.timeout = Some(Duration::from_secs(1));
        });
        let responses = replica.await.client.all(range(1, 9)).await;
        assert!(responses.into_iter().map(|it| it.block).eq(blocks().map(|block| block.payload)), "{fault:?}");
        assert_eq!(proxy.faults(), 2);
    };
    futures::future::join_all(faults.map(recovers)).await;
}

#[tokio::test]
async fn a_damaged_bundle_is_named_and_a_lake_stands_in_for_it() {
    let (data, lake) = (tempfile::tempdir().unwrap(), Lake::of_sample(10, 4));
    store(data.path(), 2..=330);
    let (path, whole) = (bundle(data.path(), 100), fs::read(bundle(data.path(), 100)).unwrap());
    let alone = Serve::replica(data.path(), "");
    let with_lake = Serve::replica(data.path(), &format!("--history-lake {}", lake.url()));
    let mut altered = whole.clone();
    altered[whole.len() / 2] ^= 1;
    for damaged in [&whole[..whole.len() / 2], b"", &altered] {
        fs::write(&path, damaged).unwrap();
        let (mut responses, outcome) = alone.client.run(range(2, 330)).await;
        let status = outcome.unwrap_err();
        assert!(status.code() == Code::Internal && status.message().contains("0000000100.dbin.zst"), "{status}");
        assert_is_sample(&with_lake.client.all(range(2, 330)).await, 2, 330);

        fs::write(&path, &whole).unwrap();
        responses.extend(alone.client.all(resume(&responses.last().unwrap().cursor, 330)).await);
        assert_is_sample(&responses, 2, 330);
    }
}

#[tokio::test]
async fn a_lake_stands_in_for_a_damaged_first_bundle() {
    let (data, lake) = (tempfile::tempdir().unwrap(), Lake::of_sample(10, 4));
    store(data.path(), 2..=330);
    fs::write(bundle(data.path(), 0), b"").unwrap();
    let server = Serve::replica(data.path(), &format!("--history-lake {}", lake.url()));
    assert_is_sample(&server.client.all(range(50, 330)).await, 50, 330);
}

#[tokio::test]
async fn a_lake_that_fails_is_tried_again_or_named() {
    use lake::Fault::{HalfReply, HalfReplyThenHang, Hang, Reset, Status};
    let (data, lake) = (tempfile::tempdir().unwrap(), Lake::of_sample(10, 4));
    let site = LakeServer::start(lake.path());
    let server = Serve::replica(data.path(), &format!("--history-lake {} --history-timeout 3s", site.url));
    server.client.wait_for_block(329).await;
    site.site().faults.extend([Reset, Status(503), HalfReply]);
    assert_is_sample(&server.client.all(range(2, 329)).await, 2, 329);

    for fault in [Hang, HalfReplyThenHang, Status(403)] {
        site.site().broken = Some(("--150-159.".into(), fault));
        let (responses, outcome) = server.client.run(range(120, 329)).await;
        assert_is_sample(&responses, 120, 149);
        let status = outcome.unwrap_err();
        assert!(status.message().contains("block 150") && status.message().contains(&site.url), "{fault:?}: {status}");
    }
    for (broken, ready) in [(Some((".xdr.".into(), Hang)), false), (None, true)] {
        site.site().broken = broken;
        eventually(async || is_ready(server.address).await == ready).await;
    }
}

#[tokio::test]
async fn a_lake_that_is_down_fails_no_request_that_the_stores_can_answer() {
    let (data, lake) = (tempfile::tempdir().unwrap(), Lake::of_sample(10, 4));
    store(data.path(), 100..=330);
    let site = LakeServer::start(lake.path());
    let server = Serve::replica(data.path(), &format!("--history-lake {} --live-blocks 5", site.url));
    server.client.wait_for_block(330).await;
    site.site().broken = Some(("/".into(), lake::Fault::Status(403)));
    assert_is_sample(&server.client.all(range(150, 160)).await, 150, 160);

    // The stores' first block is not taken for the first of all.
    assert_eq!(server.client.refusal(range(50, 160)).await.code(), Code::Internal);
    site.site().broken = None;
    assert_is_sample(&server.client.all(range(50, 160)).await, 50, 160);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn an_object_store_that_fails_is_tried_again_or_named() {
    let (s3, data) = (S3Server::start(), tempfile::tempdir().unwrap());
    let proxy = Proxy::start(s3.port);
    let stores = ["merged-blocks", "one-block", "forked-blocks"]
        .map(|part| format!("--common-{part}-store-url {}&timeout=1s", S3Server::url_at(proxy.port, BUCKET, part)));
    run(&mut firestellar(&format!("store sample {}", stores.join(" ")))).succeeded();
    let server = Serve::replica(data.path(), &format!("{} --history-timeout 4s", stores.join(" ")));
    server.client.wait_for_block(330).await;

    for fault in [Fault::Hang, Fault::Reset, Fault::Status(500), Fault::CutReply(9000), Fault::StallReply(9000)] {
        let mut once = Some(fault);
        proxy.misbehave(move |_, line| once.take_if(|_| line.contains("/0000000100.dbin")).unwrap_or(Fault::None));
        assert_is_sample(&server.client.all(range(2, 330)).await, 2, 330);
        assert_eq!(proxy.faults(), 1, "{fault:?}");
    }
    for fault in [Fault::Hang, Fault::Status(403)] {
        proxy.always(fault);
        let status = server.client.refusal(range(150, 330)).await;
        assert!(status.message().contains("merged-blocks") && !status.message().contains(SECRET_KEY), "{status}");
        eventually(async || !is_ready(server.address).await).await;
        assert_is_sample(&server.client.all(range(325, 330)).await, 325, 330);
        proxy.always(Fault::None);
        eventually(async || is_ready(server.address).await).await;
    }
    assert!(!server.process.stderr().contains(SECRET_KEY));
}

#[tokio::test]
async fn a_full_disk_stops_a_reader_and_a_restart_loses_nothing() {
    let data = tempfile::tempdir().unwrap();
    store(data.path(), 2..=99);
    run(&mut on_full_disk(serve("sample").arg("--data-dir").arg(data.path()), 16))
        .failed(1, &[".dbin.zst", "File too large"]);
    assert_is_sample(&Serve::replica(data.path(), "sample").client.all(range(0, 330)).await, 2, 330);
}

#[tokio::test]
async fn a_read_only_folder_stops_a_reader_but_not_a_replica() {
    let data = tempfile::tempdir().unwrap();
    store(data.path(), 2..=120);
    set_modes(data.path(), "a=rX");
    let user = Unprivileged::new();
    let start = |source| Running::start(&mut user.command(serve(source).arg("--data-dir").arg(data.path())));
    start("sample").wait().failed(1, &["storage/", "Permission denied"]);
    assert_is_sample(&Serve::listening(start("")).client.all(range(0, 120)).await, 2, 120);
    set_modes(data.path(), "u+w");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_stalled_client_gives_up_its_files_and_later_gets_every_block() {
    let data = tempfile::tempdir().unwrap();
    let stores = BlockStores::in_folder(data.path()).unwrap();
    let blocks = || (100..200).map(|number| large_block(number, 100_000));
    write_bundle(&stores, blocks()).await;
    let server = Serve::replica(data.path(), "--live-blocks 5");
    let has_open_bundle = || {
        let files = fs::read_dir(format!("/proc/{}/fd", server.process.child.id())).unwrap().flatten();
        files.filter_map(|file| fs::read_link(file.path()).ok()).any(|path| path.ends_with("0000000100.dbin.zst"))
    };
    let mut stream = Client::with_small_window(server.address).open(range(100, 199)).await.unwrap();
    let mut responses = stream.take(2).await;
    eventually(async || !has_open_bundle()).await;
    responses.extend(stream.rest().await.0);
    assert!(responses.into_iter().map(|response| response.block).eq(blocks().map(|block| block.payload)));
}
