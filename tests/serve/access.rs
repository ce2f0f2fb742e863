//! API keys and TLS.

use firestellar::block::proto::firehose::Request;
use firestellar::firehose::{Secret, Settings, Tls};
use reqwest::StatusCode;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::client::{BLOCK, BLOCKS, Client, enveloped, eventually, is_ready, numbers, post, range};
use crate::library::{Memory, Server, block};

/// A certificate for 127.0.0.1 that signs itself, and its key.
pub fn identity() -> Tls {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test \
                     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made = assert_cmd::Command::new("openssl").args(arguments.split_whitespace()).unwrap();
    let pem = String::from_utf8(made.stdout).unwrap();
    let (key, certificate) = pem.split_at(pem.find("-----BEGIN CERTIFICATE").unwrap());
    Tls { certificates: certificate.into(), key: Secret(key.into()) }
}

async fn server(set: impl FnOnce(&mut Settings)) -> Server {
    Server::start_with(5, vec![Memory::of((1..=9).map(block))], set).await
}

#[tokio::test]
async fn every_method_needs_a_key_in_every_protocol() {
    let server = server(|it| it.api_keys = vec![Secret("first".into()), Secret("second".into())]).await;
    eventually(async || is_ready(server.address).await).await;
    let streams = [BLOCKS, "sf.bstream.v1.BlockStream/Blocks"];
    let singles = [BLOCK, "sf.firehose.v2.EndpointInfo/Info", "sf.headinfo.v1.HeadInfo/GetHeadInfo"];
    for (header, value, is_valid) in [
        ("x-other", "first", false),
        ("x-api-key", "", false),
        ("x-api-key", "firs", false),
        ("authorization", "first", false),
        ("x-api-key", "first", true),
        ("authorization", "bearer  second", true),
    ] {
        let send = async |method, content_type, body: Vec<u8>| {
            post(server.address, method, content_type, body).header(header, value).send().await.unwrap()
        };
        for method in streams.into_iter().chain(singles) {
            let reply = send(method, "application/grpc-web", enveloped(&Request::default())).await;
            assert_eq!(reply.headers().get("grpc-status").is_some_and(|code| code == "16"), !is_valid, "{method}");
        }
        for method in singles {
            let status = send(method, "application/proto", vec![]).await.status();
            assert_eq!(status == StatusCode::UNAUTHORIZED, !is_valid, "{method}");
        }
        for method in streams {
            let mut reply = send(method, "application/connect+proto", enveloped(&Request::default())).await;
            let first = reply.chunk().await.unwrap().unwrap();
            assert_eq!(String::from_utf8_lossy(&first).contains("unauthenticated"), !is_valid, "{method}");
        }
    }
    assert_eq!(server.client.refusal(range(1, 2)).await.code(), tonic::Code::Unauthenticated);
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn with_tls_nothing_is_served_in_the_clear() {
    let tls = identity();
    let as_saved = |pem: &str| format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    let saved = Tls { certificates: as_saved(&tls.certificates), key: Secret(as_saved(&tls.key.0)) };
    let server = server(|it| it.tls = Some(saved)).await;

    let trust = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&tls.certificates));
    let endpoint = Endpoint::from_shared(format!("https://{}", server.address)).unwrap().tls_config(trust).unwrap();
    assert_eq!(numbers(&Client(endpoint.connect_lazy()).all(range(1, 3)).await), [1, 2, 3]);
    server.client.refusal(range(1, 3)).await;
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_replica_reads_a_feed_behind_tls_and_a_key() {
    let tls = identity();
    let feed = server(|it| (it.tls, it.api_keys) = (Some(tls.clone()), vec![Secret("key".into())])).await;
    let replica = Server::start_with(20, vec![], |it| {
        it.relayers.urls = vec![format!("https://{}", feed.address).parse().unwrap()];
        (it.relayers.certificates, it.relayers.api_key) = (Some(tls.certificates), Some(Secret("key".into())));
    });
    replica.await.client.wait_for_block(9).await;
}
