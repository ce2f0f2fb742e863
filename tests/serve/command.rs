//! The `serve` command: its sources, flags and files, its logs and metrics, and how it ends.

use std::fs;

use firestellar::block::proto::firehose::ForkStep;
use tonic::Code;

use crate::access::identity;
use crate::binary::{Serve, ledgers, serve};
use crate::client::{BLOCK, by_number, eventually, final_only, http, number, numbers, post, range, resume};
use crate::library::sample_blocks;
use crate::stores::assert_is_sample;
use crate::support::core::StandInCore;
use crate::support::process::{Running, firestellar, free_port, run};
use crate::support::rpc::RpcServer;
use crate::support::{sample, standalone};

#[tokio::test]
async fn the_sample_is_served_whole_and_leaves_nothing_behind() {
    let (folder, metrics) = (tempfile::tempdir().unwrap(), free_port());
    let mut command = serve(&format!("sample --metrics-listen 127.0.0.1:{metrics} --advertise-chain-aliases a,b"));
    let server = Serve::listening(Running::start(command.current_dir(&folder).env("TMPDIR", folder.path())));

    let responses = server.client.all(final_only(range(0, 330))).await;
    assert!(responses.iter().all(|response| response.step() == ForkStep::StepFinal));
    assert!(responses.into_iter().map(|it| it.block).eq(sample_blocks().into_iter().map(|block| block.payload)));
    let info = server.client.info().await.unwrap();
    assert_eq!((&*info.chain_name, info.chain_name_aliases), ("stellar-standalone", vec!["a".into(), "b".into()]));

    let scraped = http().get(format!("http://127.0.0.1:{metrics}/metrics")).send().await.unwrap().text().await.unwrap();
    for line in [
        "firestellar_serve_head_block 330",
        "firestellar_serve_ready 1",
        r#"firestellar_serve_sent_messages_total{method="sf.firehose.v2.Stream/Blocks"} 329"#,
        r#"firestellar_serve_requests_total{method="sf.firehose.v2.Stream/Blocks",code="Ok"} 1"#,
    ] {
        assert!(scraped.lines().any(|scraped| scraped == line), "{line} is not in {scraped}");
    }

    let mut endless = server.client.open(range(331, 0)).await.unwrap();
    endless.assert_idle().await;
    let ended = server.stop().await;
    assert_eq!(endless.try_next().await.unwrap_err().code(), Code::Unavailable);
    assert!(ended.stderr.contains(r#"request="start=0 stop=330 final=true transforms=0" code="Ok" messages=329"#));
    assert_eq!((ended.stdout.len(), fs::read_dir(&folder).unwrap().count()), (0, 0));
}

#[tokio::test]
async fn a_live_block_is_compressed_once_for_all_clients() {
    let (data, metrics) = (tempfile::tempdir().unwrap(), free_port());
    let mut server = Serve::reader(data.path(), &format!("--metrics-listen 127.0.0.1:{metrics}"), 2..=99).await;
    let mut streams = Vec::new();
    for index in 0..20 {
        let request = if index % 2 == 0 { range(100, 100) } else { final_only(range(100, 100)) };
        let mut client = server.client.stream_client().accept_compressed(tonic::codec::CompressionEncoding::Gzip);
        streams.push(client.blocks(request).await.unwrap().into_inner());
    }
    server.feed(ledgers(100..=101));
    for mut stream in streams {
        assert_eq!(number(&stream.message().await.unwrap().unwrap()), 100);
    }
    let scraped = http().get(format!("http://127.0.0.1:{metrics}/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(scraped.contains("\nfirestellar_serve_compressions_total 1\n"), "{scraped}");
}

#[tokio::test]
async fn a_restart_goes_on_from_the_stores_and_honours_old_cursors() {
    let (data, rpc) = (tempfile::tempdir().unwrap(), RpcServer::start(&sample(), &standalone()));
    let start = |flags: &str| Serve::replica(data.path(), &format!("rpc 2 --endpoints {} {flags}", rpc.url));
    let first = start("--stop-block 150");
    let cursor = first.client.all(range(2, 150)).await.remove(120).cursor;
    drop(first);
    assert!(numbers(&start("").client.all(resume(&cursor, 330)).await).into_iter().eq(123..=330));
}

#[tokio::test]
async fn captive_core_is_served_live_and_ends_with_the_server() {
    let (folder, core) = (tempfile::tempdir().unwrap(), StandInCore::new(&sample()[..130], &standalone()));
    let server = Serve::listening(Running::start(serve("captive-core 100").args(core.flags()).current_dir(&folder)));
    let mut stream = server.client.open(range(0, 132)).await.unwrap();
    assert_is_sample(&stream.take(32).await, 100, 131);
    core.close(132, &sample()[130]);
    assert_is_sample(&stream.rest().await.0, 132, 132);

    server.stop().await;
    eventually(async || !core.exists()).await;
    let replica = Serve::replica(&folder.path().join("firehose-data"), "");
    assert_is_sample(&replica.client.all(range(0, 132)).await, 100, 132);
}

#[tokio::test]
async fn a_source_that_fails_ends_the_server_with_the_cause() {
    let data = tempfile::tempdir().unwrap();
    let mut server = Serve::reader(data.path(), "", 2..=20).await;
    let stream = server.client.open(range(20, 0)).await.unwrap();
    server.feed(ledgers(22..=22));
    let (responses, outcome) = stream.rest().await;
    assert_eq!((numbers(&responses), outcome.unwrap_err().code()), (vec![20], Code::Unavailable));
    tokio::task::spawn_blocking(|| server.process.wait().failed(1, &["ledger 21", "22 came"])).await.unwrap();
    assert!(Serve::replica(data.path(), "").client.all(range(2, 20)).await.len() == 19);
}

#[tokio::test]
async fn keys_come_from_flags_variables_and_files_however_saved() {
    let data = tempfile::tempdir().unwrap();
    fs::write(data.path().join("keys"), "\u{feff}first-key \r\n\r\n# a note\r\n  second-key\r\n").unwrap();
    run(serve("sample").env("FIRESTELLAR_SERVE_API_KEY", "")).failed(2, &["FIRESTELLAR_SERVE_API_KEY is empty"]);
    let mut command = serve("--api-key-file keys sample --log-level trace");
    let server =
        Serve::listening(Running::start(command.current_dir(&data).env("FIRESTELLAR_SERVE_API_KEY", "third-key")));
    let status = async |key: &str| {
        let request = post(server.address, BLOCK, "application/proto", prost::Message::encode_to_vec(&by_number(5)));
        request.bearer_auth(key).send().await.unwrap().status().as_u16()
    };
    for key in ["first-key", "second-key", "third-key"] {
        eventually(async || status(key).await == 200).await;
    }
    assert_eq!((status("# a note").await, status("wrong-key").await), (401, 401));
    assert!(
        ["first", "second", "third", "wrong"].iter().all(|key| !server.process.stderr().contains(&format!("{key}-")))
    );
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn tls_is_set_by_flags() {
    let (data, tls) = (tempfile::tempdir().unwrap(), identity());
    fs::write(data.path().join("cert.pem"), &tls.certificates).unwrap();
    fs::write(data.path().join("key.pem"), &tls.key.0).unwrap();
    let start = |flags: &str| Serve::listening(Running::start(serve(flags).current_dir(&data)));
    let feed = start("sample --tls-cert cert.pem --tls-key key.pem --api-key k");
    let replica = start(&format!("--relayer https://{} --relayer-ca cert.pem --relayer-api-key k", feed.address));
    replica.client.wait_for_block(330).await;

    fs::write(data.path().join("key.pem"), identity().key.0).unwrap();
    run(serve("--tls-cert cert.pem --tls-key key.pem").current_dir(&data)).failed(1, &["TLS certificate and key"]);
}

#[test]
fn bad_flags_and_files_are_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes"), "# nothing yet\n").unwrap();
    fs::write(folder.path().join("keys"), "# ours\nfirst # for the indexer\n").unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--listen {}", taken.local_addr().unwrap());
    for (flags, code, cause) in [
        ("--stop-block 5", 2, "needs a source"),
        ("--relayer nowhere", 2, "expected host:port"),
        ("--listen 127.0.0.1:0*", 2, "--tls-cert"),
        ("--max-streams 0", 2, "--max-streams"),
        ("--history-timeout 0", 2, "above zero"),
        ("--relayer-timeout 0s", 2, "above zero"),
        ("--relayer-ca notes", 2, "--relayer https://"),
        ("--api-key-file keys", 1, "keys, line 2"),
        ("--tls-cert notes", 2, "both --tls-cert and --tls-key"),
        ("--api-key=", 2, "an API key is empty"),
        ("--api-key-file notes", 1, "notes holds no API key"),
        ("--api-key-file absent", 1, "cannot read absent"),
        ("--tls-cert notes --tls-key notes", 1, "the certificate is not in PEM form"),
        ("--history-lake absent", 1, "absent"),
        (&taken, 1, "cannot listen on 127.0.0.1:"),
    ] {
        run(serve(flags).current_dir(&folder)).failed(code, &[cause]);
    }
}

#[test]
fn a_replica_says_that_its_stores_are_empty() {
    let empty = tempfile::tempdir().unwrap();
    Running::start(serve("").current_dir(&empty)).wait_for_log("merged-blocks holds no block yet");
}

#[test]
fn it_listens_on_loopback_unless_told_otherwise() {
    assert!(run(&mut firestellar("serve --help")).succeeded().stdout.contains("[default: 127.0.0.1:10015]"));
}
