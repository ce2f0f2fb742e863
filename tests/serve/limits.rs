//! Input past a limit is refused with the cause, under a cap on memory and CPU time, and the server goes on.

use std::io::Write;

use firestellar::block::Block;
use firestellar::block::proto::firehose::Request;
use firestellar::block::proto::transform::{AccountFilter, EventFilter, EventPattern, HeaderOnly, Topic};
use firestellar::firehose::{self, Hub};
use firestellar::ledger::Ledger;
use futures::{StreamExt, stream};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tonic::Code;

use crate::binary::{Serve, serve, store};
use crate::client::{BLOCK, BLOCKS, by_number, eventually, is_ready, numbers, post, range, resume, soon, transform};
use crate::support::lake::{self, Lake, LakeServer};
use crate::support::process::{Running, capped};
use crate::support::{sample, standalone};

/// A replica over the sample's first two bundles, and their folder.
async fn capped_replica(arguments: &str) -> (Serve, tempfile::TempDir) {
    let data = tempfile::tempdir().unwrap();
    store(data.path(), 2..=199);
    let mut command = capped(serve(arguments).arg("--data-dir").arg(data.path()), 32);
    let server = Serve::listening(Running::start(&mut command));
    server.client.wait_for_block(199).await;
    (server, data)
}

#[tokio::test]
async fn a_request_past_the_size_limit_is_refused_however_it_comes() {
    let (server, _data) = capped_replica("").await;
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(&vec![0; 256 << 20]).unwrap();
    let (gzip, zstd) = (packer.finish().unwrap(), zstd::encode_all(&vec![0; 256 << 20][..], 1).unwrap());
    let enveloped = |packed: &[u8]| [&[1], &(packed.len() as u32).to_be_bytes()[..], packed].concat();
    let unary = |body: Vec<u8>| post(server.address, BLOCK, "application/proto", body);
    let streaming = |body: Vec<u8>| post(server.address, BLOCKS, "application/connect+proto", body);
    for request in [
        unary(vec![0; (1 << 20) + 1]),
        streaming(vec![0, 0xff, 0xff, 0xff, 0xff]),
        streaming(enveloped(&gzip)).header("connect-content-encoding", "gzip"),
        streaming(enveloped(&zstd)).header("connect-content-encoding", "zstd"),
        unary(gzip).header("content-encoding", "gzip"),
        unary(zstd).header("content-encoding", "zstd"),
    ] {
        let reply = request.send().await.unwrap().bytes().await.unwrap();
        let reply = String::from_utf8_lossy(&reply);
        assert!(reply.contains("resource_exhausted") && reply.contains("limit of 1048576 bytes"), "{reply}");
    }
    assert_eq!(numbers(&server.client.all(range(2, 3)).await), [2, 3]);
}

#[tokio::test]
async fn a_request_with_too_many_parts_is_refused() {
    let (server, _data) = capped_replica("").await;
    // Each empty part takes two bytes of the request.
    let many = 500_000;
    let with = |transforms| Request { transforms, ..range(2, 3) };
    let events = |patterns| with(vec![transform("EventFilter", EventFilter { patterns })]);
    let long_pattern = EventPattern { contract: String::new(), topics: vec![Topic::default(); many] };
    for (request, cause) in [
        (with(vec![transform("HeaderOnly", HeaderOnly {}); 15_000]), "1 to 16"),
        (with(vec![Default::default(); many]), "1 to 16"),
        (with(vec![transform("AccountFilter", AccountFilter { accounts: vec![String::new(); many] })]), "1 to 10000"),
        (events(vec![EventPattern::default(); many]), "1 to 1000"),
        (events(vec![long_pattern]), "500000 topics"),
        (resume(&"A".repeat(many), 3), "1024"),
    ] {
        let refusal = server.client.refusal(request).await;
        assert!(refusal.message().contains(cause), "{cause}: {refusal}");
    }
    assert_eq!(numbers(&server.client.all(range(2, 3)).await), [2, 3]);
}

#[tokio::test]
async fn a_bundle_past_a_limit_fails_only_its_own_blocks() {
    let (server, data) = capped_replica("--live-blocks 1").await;
    let header = b"dbin\x01\x00\x18sf.stellar.type.v1.Block";
    for (length, cause) in [(256 << 20, "cut short"), (u32::MAX, "exceeds the limit")] {
        let content = zstd::encode_all(&[&header[..], &length.to_be_bytes()].concat()[..], 1).unwrap();
        std::fs::write(data.path().join("storage/merged-blocks/0000000000.dbin.zst"), content).unwrap();
        let refusal = server.client.refusal(range(2, 3)).await;
        assert!(["0000000000.dbin.zst", cause].iter().all(|part| refusal.message().contains(part)), "{refusal}");
    }
    assert_eq!(numbers(&server.client.all(range(100, 101)).await), [100, 101]);
}

#[tokio::test]
async fn a_request_that_never_ends_loses_its_place_in_time() {
    let (server, _data) = capped_replica("").await;
    let unfinished = stream::iter([std::io::Result::Ok(vec![0, 0, 0, 0, 9])]).chain(stream::pending());
    let request = post(server.address, BLOCKS, "application/connect+proto", reqwest::Body::wrap_stream(unfinished));
    let reply = request.send().await.unwrap().text().await.unwrap();
    assert!(reply.contains("did not arrive within 10s"), "{reply}");
    assert_eq!(numbers(&server.client.all(range(2, 3)).await), [2, 3]);
}

#[tokio::test]
async fn streams_past_the_limit_are_refused_until_one_ends() {
    let (server, _data) = capped_replica("--max-streams 50").await;
    let mut streams = Vec::new();
    for _ in 0..50 {
        streams.push(server.client.open(range(199, 0)).await.unwrap());
    }
    let refusal = server.client.refusal(range(2, 0)).await;
    assert_eq!((refusal.code(), refusal.message()), (Code::Unavailable, "the server is at its limit of 50 streams"));
    streams.pop();
    eventually(async || server.client.run(range(2, 3)).await.1.is_ok()).await;
}

#[tokio::test]
async fn a_history_that_never_answers_is_given_up_in_time() {
    let lake = Lake::of_sample(10, 4);
    let site = LakeServer::start(lake.path());
    site.site().broken = Some(("--250-259.".into(), lake::Fault::Hang));
    let (server, _data) =
        capped_replica(&format!("--history-lake {} --history-timeout 5s --live-blocks 5", site.url)).await;
    server.client.wait_for_block(329).await;
    let refusal = server.client.refusal(range(250, 251)).await;
    assert!([&site.url, "5s"].iter().all(|part| refusal.message().contains(part)), "{refusal}");
    assert_eq!(numbers(&server.client.all(range(2, 3)).await), [2, 3]);
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_until_one_ends() {
    let (mut server, _data) = capped_replica("--max-streams 1").await;
    let mut connections = Vec::new();
    // The server's client has the hundredth.
    for _ in 0..99 {
        connections.push(TcpStream::connect(server.address).await.unwrap());
    }
    let mut refused = TcpStream::connect(server.address).await.unwrap();
    assert_eq!(soon(refused.read(&mut [0])).await.unwrap(), 0);
    server.process.wait_for_log("the server is at its limit of 100");
    assert_eq!(numbers(&server.client.all(range(2, 3)).await), [2, 3]);

    connections.pop();
    eventually(async || is_ready(server.address).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_feed_whose_blocks_never_become_final_is_refused() {
    let (hub, listener) = (Hub::new(500), TcpListener::bind("127.0.0.1:0").await.unwrap());
    for xdr in &sample() {
        hub.publish(Block { lib_num: 1, ..Block::from(&Ledger::parse(xdr, &standalone()).unwrap()) });
    }
    let relayer = format!("--relayer {}", listener.local_addr().unwrap());
    tokio::spawn(async { firehose::serve(vec![listener], hub, vec![], Default::default(), &Default::default()).await });
    let (mut server, _data) = capped_replica(&relayer).await;
    server.process.wait_for_log("the last final block of block 320 is 1, more than the limit of 200 below it");
    assert_eq!(server.client.fetch(by_number(320)).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_feed_s_block_past_the_size_limit_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let relayer = format!("--relayer {}", listener.local_addr().unwrap());
    let announces = async || ([("content-type", "application/grpc")], vec![0_u8, 0x10, 0, 0, 1]);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(announces)).into_future());
    let (mut server, _data) = capped_replica(&relayer).await;
    server.process.wait_for_log("268435457 bytes, the limit is: 268435456");
    assert_eq!(numbers(&server.client.all(range(2, 3)).await), [2, 3]);
}
