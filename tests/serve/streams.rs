//! Where a stream starts and ends, how it passes from history to live, and what slow clients cost the others.

use std::sync::Arc;
use std::time::Duration;

use firestellar::block::proto::bstream::BlockRequest;
use firestellar::block::proto::bstream::block_stream_client::BlockStreamClient;
use firestellar::block::proto::firehose::{ForkStep, Request};
use firestellar::block::proto::headinfo::HeadInfoRequest;
use firestellar::block::proto::headinfo::head_info_client::HeadInfoClient;
use tonic::Code;

use crate::client::{Client, by_cursor, by_id, by_number, final_only, number, numbers, range, resume, soon};
use crate::library::{Memory, Server, block, forked, large_block};

fn all(numbers: std::ops::RangeInclusive<u64>) -> Vec<u64> {
    numbers.collect()
}

/// History holds 10 to 95, and the hub 90 to 100.
async fn server() -> Server {
    let server = Server::start(11, Memory::of((10..=95).map(block))).await;
    server.client.wait_for_block(95).await;
    server.push((96..=100).map(block));
    server
}

#[tokio::test]
async fn a_range_has_each_block_once_with_its_metadata() {
    let responses = server().await.client.all(range(20, 100)).await;
    assert_eq!(numbers(&responses), all(20..=100));
    for response in responses {
        let (expected, metadata) = (block(number(&response)), response.metadata.clone().unwrap());
        assert_eq!((response.step(), response.block), (ForkStep::StepNew, expected.payload));
        assert_eq!(
            (metadata.id, metadata.parent_id, metadata.time),
            (expected.id, expected.parent_id, expected.timestamp)
        );
        assert_eq!((metadata.parent_num, metadata.lib_num), (expected.parent_num, expected.lib_num));
    }
}

#[tokio::test]
async fn f4_a_cursor_replaces_the_start() {
    let server = server().await;
    for response in server.client.all(range(10, 100)).await.iter().step_by(9) {
        for start in [0, 10, 99, -1, -1000] {
            let resumed = server.client.all(Request { start_block_num: start, ..resume(&response.cursor, 100) }).await;
            assert_eq!(numbers(&resumed), all(number(response) + 1..=100));
        }
    }
}

#[tokio::test]
async fn f5_a_start_below_the_first_block_is_raised_to_it() {
    let server = server().await;
    for start in [0, 3, -1000, i64::MIN] {
        assert_eq!(numbers(&server.client.all(range(start, 12)).await), [10, 11, 12]);
    }
    let info = server.client.info().await.unwrap();
    assert_eq!((info.first_streamable_block_num, &*info.first_streamable_block_id), (10, "a10"));

    let stated =
        Server::start_with(5, vec![Memory::of((10..=95).map(block))], |it| it.first_streamable_block = Some(50));
    assert_eq!(numbers(&stated.await.client.all(range(0, 51)).await), [50, 51]);
}

#[tokio::test]
async fn f6_history_that_lags_the_feed_stalls_nothing() {
    let server = Server::start(500, Memory::of((1..=20).map(block))).await;
    server.client.wait_for_block(20).await;
    server.push((21..=300).map(block));
    let mut blocks = server.client.open(range(1, 0)).await.unwrap();
    assert_eq!(numbers(&blocks.take(300).await), all(1..=300));
    server.push([block(301)]);
    assert_eq!(number(&blocks.next().await), 301);
    assert!(server.client.fetch(by_number(150)).await.is_ok());
}

#[tokio::test]
async fn f6_a_lake_that_trails_the_first_live_block_is_waited_for() {
    let lake = Memory::of((1..=10).map(block));
    let server = Server::start_with(5, vec![Memory::of([]), lake.clone()], |_| {}).await;
    server.hub.publish(block(14));
    let catch_up = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        lake.add((11..=13).map(block));
    };
    assert_eq!(numbers(&tokio::join!(server.client.all(range(9, 14)), catch_up).0), all(9..=14));
}

#[tokio::test]
async fn live_streams_wait_and_final_ones_run_a_block_behind() {
    let server = server().await;
    let mut recent = server.client.open(range(-2, 0)).await.unwrap();
    let mut ahead = server.client.open(range(102, 0)).await.unwrap();
    let mut finals = server.client.open(final_only(range(99, 0))).await.unwrap();
    assert_eq!(numbers(&recent.take(3).await), [98, 99, 100]);
    assert_eq!(number(&finals.next().await), 99);
    finals.assert_idle().await;

    server.push([block(101), block(101), block(100), block(102)]);
    assert_eq!(numbers(&recent.take(2).await), [101, 102]);
    assert_eq!(number(&ahead.next().await), 102);
    let responses = finals.take(2).await;
    assert_eq!((numbers(&responses), responses[1].step()), (vec![100, 101], ForkStep::StepFinal));
    recent.assert_idle().await;

    server.hub.finalize_head();
    assert_eq!(number(&finals.next().await), 102);
    assert_eq!(numbers(&server.client.all(final_only(resume(&responses[0].cursor, 102))).await), [101, 102]);
}

#[tokio::test]
async fn contradictory_requests_are_refused() {
    let server = server().await;
    let not_final = server.client.all(range(100, 100)).await.remove(0).cursor;
    for (request, cause) in [
        (range(50, 49), "start block 50 is after stop block 49"),
        (range(-1, 50), "start block 99 is after stop block 50"),
        (range(0, 5), "the first streamable block, 10, is after stop block 5"),
        (resume("nonsense", 0), "invalid cursor"),
        (resume(&"A".repeat(100_000), 0), "longer than 1024"),
        (final_only(resume(&not_final, 0)), "not final"),
    ] {
        let refusal = server.client.refusal(request).await;
        assert!(refusal.code() == Code::InvalidArgument && refusal.message().contains(cause), "{cause}: {refusal}");
    }
}

#[tokio::test]
async fn a_block_is_fetched_by_number_id_or_cursor() {
    let server = server().await;
    for number in [10, 50, 90, 100] {
        let cursor = server.client.all(range(number as i64, number)).await.remove(0).cursor;
        for request in [by_number(number), by_id(number, &format!("A{number}")), by_cursor(&cursor)] {
            assert_eq!(server.client.fetch(request).await.unwrap().block, block(number).payload);
        }
    }
    for request in [by_number(9), by_number(101), by_number(u64::MAX), by_id(50, "a51"), Default::default()] {
        assert_eq!(server.client.fetch(request).await.unwrap_err().code(), Code::NotFound);
    }
    assert_eq!(server.client.fetch(by_cursor("x")).await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn a_range_that_nothing_holds_is_named_and_a_later_history_fills_it() {
    let holey = Memory::of((1..=19).chain(40..=100).map(block));
    let (responses, outcome) = Server::start(5, holey.clone()).await.client.run(range(1, 100)).await;
    let status = outcome.unwrap_err();
    assert_eq!(numbers(&responses), all(1..=19));
    assert_eq!((status.code(), status.message()), (Code::NotFound, "blocks 20 to 39 are missing from memory"));

    // The second history's blocks are told apart by their size.
    let second = Memory::of((1..=100).map(|number| large_block(number, 99)));
    let responses = Server::start_with(5, vec![holey, second], |_| {}).await.client.all(range(1, 60)).await;
    let from_second: Vec<_> =
        responses.iter().filter(|it| it.block.as_ref().unwrap().value.len() == 99).map(number).collect();
    assert_eq!((numbers(&responses), from_second), (all(1..=60), all(20..=39)));
}

#[tokio::test]
async fn a_broken_link_in_history_is_an_error_not_a_block() {
    let history = Memory::of((1..=100).map(block));
    history.add([forked("b", 30, "b", 29)]);
    let (responses, outcome) = Server::start(5, history).await.client.run(range(1, 100)).await;
    assert_eq!((numbers(&responses), outcome.unwrap_err().code()), (all(1..=29), Code::Internal));
}

#[tokio::test]
async fn a_gap_in_the_feed_is_filled_from_history() {
    let history = Memory::of((1..=10).map(block));
    let server = Server::start(50, history.clone()).await;
    let mut blocks = server.client.open(range(10, 0)).await.unwrap();
    blocks.next().await;
    for (missed, fed) in [(11..=13, 14), (15..=199, 200)] {
        let first = *missed.start();
        server.push([block(fed)]);
        blocks.assert_idle().await;
        history.add(missed.map(block));
        assert_eq!(numbers(&blocks.take((fed - first + 1) as usize).await), all(first..=fed));
    }
}

#[tokio::test]
async fn a_gap_that_nothing_fills_is_crossed_but_never_skipped_and_another_network_is_not_joined() {
    let (server, misled) = (server().await, server().await);
    let blocks = server.client.open(range(100, 0)).await.unwrap();
    server.push((110..=112).map(block));
    let mut foreign = forked("b", 5_000_000, "b", 4_999_999);
    foreign.timestamp = block(101).timestamp;
    misled.push([foreign]);

    let (responses, outcome) = blocks.rest().await;
    assert_eq!(numbers(&responses), [100]);
    assert!(outcome.unwrap_err().message().starts_with("blocks 101 to 109 are missing"));
    assert_eq!(numbers(&server.client.all(range(-1, 112)).await), [111, 112]);
    misled.push([block(101)]);
    assert_eq!(numbers(&misled.client.all(range(-1, 101)).await), [100, 101]);
}

#[tokio::test]
async fn a_cursor_from_a_replica_further_along_waits_then_is_told_to_try_elsewhere() {
    let (ahead, behind) = (server().await, server().await);
    ahead.push((101..=200).map(block));
    let cursors = ahead.client.all(range(-1, 200)).await;
    let waiting = behind.client.open(resume(&cursors[0].cursor, 0));
    let (mut waiting, stuck) = (waiting.await.unwrap(), server().await);
    behind.push((101..=200).map(block));
    assert_eq!(number(&waiting.next().await), 200);
    assert_eq!(stuck.client.refusal(resume(&cursors[0].cursor, 0)).await.code(), Code::Unavailable);
}

#[tokio::test]
async fn a_stalled_client_delays_nobody_and_goes_on_from_history() {
    let history = Arc::new(Memory { hides_its_tip: true, ..Memory::default() });
    let server = Server::start(4, history.clone()).await;
    let stalled = Client::with_small_window(server.address).open(range(1, 60)).await.unwrap();
    let mut lively = server.client.open(range(1, 60)).await.unwrap();
    for block in (1..=60).map(|number| large_block(number, 100_000)) {
        history.add([block.clone()]);
        server.push([block.clone()]);
        assert_eq!(lively.next().await.block, block.payload);
    }
    // What it has not taken in is nowhere in the server: without history, it is gone.
    let kept = history.chain.lock().unwrap().split_off(&30);
    history.add(kept.into_values().map(|block| large_block(block.number, 7)));
    let (responses, outcome) = stalled.rest().await;
    assert_eq!((numbers(&responses), outcome.is_ok()), (all(1..=60), true));
    assert_eq!(responses[40].block.as_ref().unwrap().value.len(), 7);
}

#[tokio::test]
async fn a_stop_ends_endless_streams_at_once_and_lets_ranges_finish() {
    let history = Memory::of((1..=40).map(|number| large_block(number, 100_000)));
    let server = Server::start_with(5, vec![history], |it| it.drain_timeout = Duration::from_secs(10)).await;
    let mut endless = server.client.open(range(40, 0)).await.unwrap();
    let never_reached = server.client.open(range(50, 60)).await.unwrap();
    let bounded = Client::with_small_window(server.address).open(range(1, 40)).await.unwrap();
    let _stalled = Client::with_small_window(server.address).open(range(1, 0)).await.unwrap();
    endless.next().await;

    let stopped = server.stop();
    assert_eq!(endless.try_next().await.unwrap_err().code(), Code::Unavailable);
    let (responses, outcome) = bounded.rest().await;
    assert_eq!((responses.len(), outcome.is_ok()), (40, true));
    assert!(never_reached.rest().await.1.unwrap_err().message().contains("shutting down"));
    stopped.await;
}

#[tokio::test]
async fn the_feed_starts_where_its_burst_says() {
    let server = server().await;
    for (burst, first) in [(0, 100), (2, 98), (-1, 99), (-95, 95), (-20, 90), (i64::MAX, 90)] {
        let request = BlockRequest { burst, ..BlockRequest::default() };
        let mut feed = BlockStreamClient::new(server.client.0.clone()).blocks(request).await.unwrap().into_inner();
        for number in first..=100 {
            assert_eq!(soon(feed.message()).await.unwrap(), Some(block(number)));
        }
    }
    let head =
        HeadInfoClient::new(server.client.0.clone()).get_head_info(HeadInfoRequest {}).await.unwrap().into_inner();
    assert_eq!((head.head_num, &*head.head_id, head.lib_num), (100, "a100", 99));
}
