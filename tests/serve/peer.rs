//! Beside the real firecore, on the same stores.

use std::net::TcpStream;

use firestellar::block::proto::firehose::{Request, Response};
use firestellar::block::proto::transform::HeaderOnly;
use tonic::{Code, Status};

use crate::binary::{Serve, ledgers, store};
use crate::client::{Client, by_cursor, by_id, by_number, final_only, id, number, range, resume, transform};
use crate::stores::assert_is_sample;
use crate::support::firecore::{Firecore, tools};
use crate::support::process::run;

fn client_of(peer: &mut Firecore) -> Client {
    peer.wait_for_firehose();
    Client::new(peer.firehose.parse().unwrap())
}

fn code<T>(outcome: Result<T, Status>) -> Result<T, Code> {
    outcome.map_err(|status| status.code())
}

/// firecore sends the code that it means in the text of an `Unknown`, as `rpc error: code = NotFound desc = …`.
fn meant_code<T>(outcome: Result<T, Status>) -> Result<T, Code> {
    outcome.map_err(|status| {
        let is_named = |code: &Code| status.message().starts_with(&format!("rpc error: code = {code:?} "));
        (1..=16).map(Code::from).find(is_named).unwrap_or(status.code())
    })
}

/// Cursors at the head differ: firecore's depend on when a block was sent.
fn without_cursors(responses: Vec<Response>) -> Vec<Response> {
    responses.into_iter().map(|response| Response { cursor: String::new(), ..response }).collect()
}

#[tokio::test]
#[ignore = "needs firecore"]
async fn history_gives_the_same_responses_cursors_and_status_codes() {
    let data = tempfile::tempdir().unwrap();
    store(data.path(), 7..=299);
    let mut peer = Firecore::start("firehose", data.path(), 7, &[]);
    let server = Serve::replica(data.path(), "--advertise-chain-name stellar");
    let (theirs, ours) = (client_of(&mut peer), &server.client);
    let all = theirs.all(range(0, 299)).await;
    assert_is_sample(&all, 7, 299);
    let (middle, bundle_end) = (&all[140], &all[192]);

    for (request, blocks) in [
        (range(0, 299), 293),
        (range(99, 101), 3),
        (range(7, 7), 1),
        (final_only(range(190, 210)), 21),
        (resume(&middle.cursor, 299), 152),
        (resume(&bundle_end.cursor, 205), 6),
        (final_only(resume(&middle.cursor, 150)), 3),
        (Request { start_block_num: 20, ..resume(&middle.cursor, 150) }, 3),
        (resume(&middle.cursor, number(middle)), 0),
        (resume(&middle.cursor, 120), 0),
        (Request { start_block_num: 200, ..resume(&middle.cursor, 150) }, 0),
        (range(50, 49), 0),
        (range(0, 5), 0),
        (resume("nonsense", 0), 0),
        (Request { transforms: vec![transform("Unknown", HeaderOnly {})], ..range(7, 8) }, 0),
    ] {
        let (expected, found) = (theirs.run(request.clone()).await, ours.run(request.clone()).await);
        assert_eq!((found.0.len(), code(found.1)), (blocks, meant_code(expected.1)), "{request:?}");
        assert!(found.0 == expected.0, "{request:?}");
    }

    for request in [
        by_number(7),
        by_number(299),
        by_id(number(middle), id(middle)),
        by_cursor(&middle.cursor),
        by_id(100, id(middle)),
        by_number(6),
        by_cursor("nonsense"),
    ] {
        let (expected, found) = (theirs.fetch(request.clone()).await, ours.fetch(request.clone()).await);
        assert_eq!(code(found), meant_code(expected), "{request:?}");
    }
    assert_eq!(ours.info().await.unwrap(), theirs.info().await.unwrap());
}

#[tokio::test]
#[ignore = "needs firecore"]
async fn its_client_tools_read_from_us() {
    let mut server = Serve::start("sample");
    server.process.wait_for_log("the source has ended");
    let expected = server.client.all(range(2, 330)).await;
    let tool = |name: &str, arguments: &str| {
        run(&mut tools(&format!("{name} {} {arguments} --plaintext", server.address))).succeeded().stdout
    };
    for compression in ["none", "gzip", "zstd"] {
        let printed = tool("firehose-client", &format!("2:300 --compression {compression} --output jsonl"));
        let printed: Vec<_> = printed.lines().filter(|line| !line.is_empty()).collect();
        assert_eq!(printed.len(), 299);
        for (line, response) in printed.into_iter().zip(&expected) {
            assert!(line.contains(&response.cursor) && line.contains("total_coins"), "{line:.500}");
        }
    }
    assert!(tool("firehose-single-block-client", "100").contains(id(&expected[98])));
}

#[tokio::test]
#[ignore = "needs firecore"]
async fn live_blocks_flow_both_ways_and_each_resumes_from_the_cursors_of_the_other() {
    let (data, empty) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut reader = Serve::reader(data.path(), "", 2..=210).await;
    let mut peer =
        Firecore::start("relayer firehose", data.path(), 2, &[format!("--relayer-source={}", reader.address)]);
    // With no stores, it can only have its blocks from the relayer.
    let replica = Serve::replica(empty.path(), &format!("--relayer {}", peer.relayer));
    let mut head = 210;
    while TcpStream::connect(&peer.firehose).is_err() || replica.client.fetch(by_number(head)).await.is_err() {
        assert!(head < 290, "{}", peer.process.stderr());
        head += 1;
        reader.feed(ledgers(head as usize..=head as usize));
        tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    }

    let clients: [&Client; 3] = [&client_of(&mut peer), &reader.client.clone(), &replica.client];
    let mut streams = Vec::new();
    for request in [range(-2, 320), final_only(range(-2, 320))] {
        for client in clients {
            client.wait_for_block(head).await;
            let mut stream = client.open(request.clone()).await.unwrap();
            streams.push((stream.next().await, stream));
        }
    }
    reader.feed(ledgers(head as usize + 1..=330));
    let mut received = Vec::new();
    for (first, stream) in streams {
        received.push([vec![first], stream.rest().await.0].concat());
    }
    for of_one_request in received.chunks(3) {
        of_one_request.iter().for_each(|responses| assert_is_sample(responses, head as usize - 2, 320));
        assert!(
            of_one_request.iter().all(|it| without_cursors(it.clone()) == without_cursors(of_one_request[0].clone()))
        );
    }

    for (index, responses) in received.iter().enumerate() {
        for response in responses.iter().step_by(17) {
            for client in clients {
                let request = Request { final_blocks_only: index >= 3, ..resume(&response.cursor, 325) };
                assert_is_sample(&client.all(request).await, number(response) as usize + 1, 325);
            }
        }
    }
    for client in &clients[..2] {
        assert_is_sample(&client.all(range(2, 329)).await, 2, 329);
    }
}
