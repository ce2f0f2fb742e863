//! The same blocks over each protocol and compression, and requests that are malformed.

use bytes::{Buf, Bytes};
use firestellar::block::proto::firehose::{Response, SingleBlockResponse};
use prost::Message;
use reqwest::StatusCode;
use serde_json::{Value, json};
use tonic::codec::CompressionEncoding;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::client::{BLOCK, BLOCKS, Blocks, by_number, enveloped, eventually, http, is_ready, post, range, soon};
use crate::library::{Memory, Server, block, sample_blocks};

async fn sample_server() -> Server {
    let server = Server::start(20, Memory::of(sample_blocks())).await;
    server.client.wait_for_block(330).await;
    server
}

/// The flags and message of each envelope.
fn envelopes(mut body: Bytes) -> Vec<(u8, Bytes)> {
    std::iter::from_fn(|| {
        let (flags, length) = (body.try_get_u8().ok()?, body.get_u32());
        Some((flags, body.split_to(length as usize)))
    })
    .collect()
}

#[tokio::test]
async fn compression_changes_only_the_size() {
    let server = sample_server().await;
    let plain = server.client.all(range(2, 330)).await;
    for (encoding, name) in [(CompressionEncoding::Gzip, "gzip"), (CompressionEncoding::Zstd, "zstd")] {
        let mut client = server.client.stream_client().send_compressed(encoding).accept_compressed(encoding);
        let reply = client.blocks(range(2, 330)).await.unwrap();
        assert_eq!(reply.metadata().get("grpc-encoding").unwrap(), name);
        assert!(Blocks(reply.into_inner()).rest().await.0 == plain);

        let request = post(server.address, BLOCKS, "application/grpc-web", enveloped(&range(2, 330)));
        let packed = request.header("grpc-accept-encoding", name).send().await.unwrap().bytes().await.unwrap();
        assert!(packed.len() * 2 < plain.iter().map(Message::encoded_len).sum());
    }
}

#[tokio::test]
async fn grpc_web_and_connect_stream_what_grpc_does() {
    let server = sample_server().await;
    let expected = server.client.all(range(300, 330)).await;
    for (content_type, end) in
        [("application/grpc-web+proto", (0x80, "grpc-status:0\r\n")), ("application/connect+proto", (2, "{}"))]
    {
        let request = post(server.address, BLOCKS, content_type, enveloped(&range(300, 330)));
        let reply = request.header("origin", "http://localhost").send().await.unwrap();
        assert_eq!(reply.headers()["access-control-allow-origin"], "*");
        let mut messages = envelopes(reply.bytes().await.unwrap());
        assert_eq!(messages.pop(), Some((end.0, end.1.into())));
        assert!(messages.into_iter().map(|(_, message)| Response::decode(message).unwrap()).eq(expected.clone()));
    }
}

#[tokio::test]
async fn connect_answers_single_calls_in_protobuf_and_json() {
    let server = sample_server().await;
    let expected = server.client.fetch(by_number(100)).await.unwrap();
    for encoding in ["identity", "gzip", "zstd"] {
        let request = post(server.address, BLOCK, "application/proto", by_number(100).encode_to_vec());
        let reply = request.header("accept-encoding", encoding).send().await.unwrap();
        assert_eq!(SingleBlockResponse::decode(reply.bytes().await.unwrap()).unwrap(), expected);
    }

    let ask = async |request: Value| {
        let reply = post(server.address, BLOCK, "application/json", request.to_string()).send().await.unwrap();
        (reply.status(), reply.json::<Value>().await.unwrap())
    };
    let header_only = json!([{ "@type": "type.googleapis.com/firestellar.transform.v1.HeaderOnly" }]);
    let (_, reply) = ask(json!({ "blockNumber": { "num": 100 }, "transforms": header_only })).await;
    assert_eq!((&reply["block"]["number"], &reply["block"]["transactions"]), (&json!("100"), &Value::Null));
    assert_eq!(reply["metadata"]["id"], expected.metadata.unwrap().id);

    let missing = json!({ "code": "not_found", "message": "block 999 is above this server's head, 330" });
    assert_eq!(ask(json!({ "blockNumber": { "num": 999 } })).await, (StatusCode::NOT_FOUND, missing));
    let (status, refusal) = ask(json!({ "blockNumber": "x" })).await;
    assert_eq!(status, StatusCode::BAD_REQUEST);
    assert!(refusal["message"].as_str().unwrap().contains("sf.firehose.v2.SingleBlockRequest"), "{refusal}");
}

#[tokio::test]
async fn json_as_an_editor_saves_it_is_read() {
    let server = sample_server().await;
    let saved = "\u{feff}{\r\n  \"block_number\": { \"num\": \"7\" }\r\n}\r\n\r\n";
    let reply = post(server.address, BLOCK, "Application/JSON; charset=utf-8", saved).send().await.unwrap();
    assert_eq!(reply.json::<Value>().await.unwrap()["metadata"]["num"], "7");
}

#[tokio::test]
async fn health_is_ready_from_the_first_block_until_a_stop() {
    let server = Server::start_with(5, vec![], |it| it.shutdown_delay = std::time::Duration::from_secs(8)).await;
    let (address, client) = (server.address, server.client.clone());
    let request = HealthCheckRequest { service: "sf.firehose.v2.Stream".into() };
    let mut watch = HealthClient::new(client.0.clone()).watch(request).await.unwrap().into_inner();
    let mut status = async || soon(watch.message()).await.unwrap().unwrap().status();
    assert_eq!((status().await, is_ready(address).await), (ServingStatus::NotServing, false));

    server.push([block(1)]);
    assert_eq!(status().await, ServingStatus::Serving);
    eventually(async || is_ready(address).await).await;
    let body = http().get(format!("http://{address}/healthz")).send().await.unwrap().text().await.unwrap();
    assert_eq!(body, r#"{"is_ready":true}"#);

    let stopped = server.stop();
    assert_eq!(status().await, ServingStatus::NotServing);
    assert!(client.fetch(by_number(1)).await.is_ok(), "it serves through the delay");
    stopped.await;
}

#[tokio::test]
async fn malformed_requests_are_refused_with_the_cause() {
    let server = sample_server().await;
    let stream = |body: reqwest::Body| post(server.address, BLOCKS, "application/connect+proto", body);
    for (request, cause) in [
        (stream(vec![].into()), "the request has no message"),
        (stream(vec![0, 0, 0, 0, 1, 0xff].into()), "failed to decode"),
        (stream(vec![].into()).header("connect-content-encoding", "br"), "neither gzip nor zstd"),
        (post(server.address, BLOCK, "text/plain", ""), "the content type must be"),
        (post(server.address, BLOCK, "application/json", "[".repeat(100_000)), "invalid_argument"),
    ] {
        let reply = request.send().await.unwrap().bytes().await.unwrap();
        assert!(String::from_utf8_lossy(&reply).contains(cause), "{cause}: {reply:?}");
    }
}
