//! Object stores as both lake and output.

use std::time::Duration;

use firestellar::storage::Storage;
use futures::TryStreamExt;

use crate::Out;
use crate::support::lake::Lake;
use crate::support::long_chain;
use crate::support::process::{Running, Signal, firestellar, run};
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::{BUCKET, S3Server};

async fn download(location: &str) -> Out {
    let (from, out) = (Storage::open(location).unwrap(), Out::new());
    for object in from.objects().list(None).try_collect::<Vec<_>>().await.unwrap() {
        let path = out.path(object.location.as_ref());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, from.read(object.location.as_ref(), u64::MAX).await.unwrap().unwrap()).unwrap();
    }
    out
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn from_s3_to_s3_equals_from_a_file_to_a_disk_whatever_the_store_does() {
    let (server, flags) = (S3Server::start(), "--stop-block 327 --ledgers-per-file 100 --tables ledgers,effects,ttl");
    let (proxy, clean) = (Proxy::start(server.port), Out::of(&format!("sample {flags}")));
    Lake::of_sample(4, 8).copy_to(&server.url("lake")).await;
    let extract = |out: &str, options: &str| {
        let through_proxy = |prefix| format!("{}&{options}", S3Server::url_at(proxy.port, BUCKET, prefix));
        firestellar(&format!("extract datalake 2 {flags} --url {} --out {}", through_proxy("lake"), through_proxy(out)))
    };

    let mut plain = firestellar(&format!("extract datalake 2 {flags} --url s3://{BUCKET}/lake --out s3://{BUCKET}/a"));
    let summary = run(plain.envs(server.environment())).succeeded().stderr;
    assert!(summary.contains(&format!("'s3://{BUCKET}/a/ledgers/**/*.parquet'")), "{summary}");
    download(&server.url("a")).await.assert_equals(&clean);

    // Passing faults, in requests of every kind.
    let mut faults = [Fault::Status(503), Fault::Reset, Fault::CutReply(20), Fault::Status(500)].into_iter().cycle();
    let mut slow_faults = [Fault::Hang, Fault::StallReply(20), Fault::CutReply(700)].into_iter();
    proxy.misbehave(move |number, line| match number % 5 {
        1 => faults.next().unwrap(),
        3 if line.contains(".xdr.zst") => slow_faults.next().unwrap_or(Fault::None),
        _ => Fault::None,
    });
    run(&mut extract("b", "timeout=2s")).succeeded();
    assert!(proxy.faults() > 20);
    download(&server.url("b")).await.assert_equals(&clean);

    // Lasting faults, each of which strikes a later file.
    for (fault, file) in [(Fault::Status(403), 2), (Fault::Reset, 100), (Fault::CutReply(20), 200), (Fault::Hang, 300)]
    {
        let name = format!("/c/ttl/0000000000/{file:010}-");
        proxy.misbehave(
            move |_, line| if line.starts_with("PUT") && line.contains(&name) { fault } else { Fault::None },
        );
        let failed =
            run(&mut extract("c", &fault.gives_up_soon())).failed(1, &[&format!("from ledger {file} on"), "/c/ttl/"]);
        assert!(!failed.stderr.contains("secret-key"));
    }
    proxy.always(Fault::Latency(Duration::from_millis(20)));
    let mut running = Running::start(&mut extract("c", ""));
    running.wait_for_log("ledgers to do");
    running.stop(Signal::KILL);
    run(&mut extract("c", "")).succeeded();
    download(&server.url("c")).await.assert_equals(&clean);
}

#[tokio::test]
#[ignore = "needs SeaweedFS, Python and ../shared"]
async fn large_files_go_up_in_parts() {
    let (server, lake) = (S3Server::start(), long_chain::lake(long_chain::MAINNET, 64, &["--per-batch=32"]));
    let range = format!("{} --stop-block latest --url {}", long_chain::FIRST, lake.display());
    let arguments = format!("datalake {range} --format jsonl --tables transactions");
    run(&mut firestellar(&format!("extract {arguments} --out {}", server.url("large")))).succeeded();
    let uploaded = download(&server.url("large")).await;
    assert!(uploaded.files().values().any(|content| content.len() > 16 << 20));
    uploaded.assert_equals(&Out::of(&arguments));
}

/// The emulators come by `FIRESTELLAR_TEST_GCS` (fake-gcs-server) and `FIRESTELLAR_TEST_AZURITE` (azurite-blob).
mod long {
    use std::net::TcpStream;
    use std::process::Command;

    use super::*;
    use crate::support::process::{free_port, python};

    const FLAGS: &str = "--ledgers-per-file 100 --tables ledgers,transactions --format jsonl";

    fn start(variable: &str, port: u16, configure: impl FnOnce(&mut Command) -> &mut Command) -> Running {
        let program = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
        let mut running = Running::start(configure(&mut Command::new(program)));
        running.wait_until("it listens", |_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        running
    }

    /// `lake` holds the sample.
    fn extract_in_steps(lake: &str, out: &str, environment: &[(&str, String)]) {
        let extract = |range: &str| {
            let arguments = format!("extract datalake {range} {FLAGS} --url {lake} --out {out}");
            run(firestellar(&arguments).envs(environment.iter().cloned()))
        };
        extract("2 --stop-block 199").succeeded();
        assert!(extract("2 --stop-block latest").succeeded().stderr.contains("ledgers to do: 200 to 327"));
        extract("2 --stop-block 400").failed(1, &["the lake ends at ledger 327"]);
    }

    fn expected() -> Out {
        Out::of(&format!("sample --stop-block 327 {FLAGS}"))
    }

    /// The emulator refuses plain uploads through the XML API, so it is only the lake.
    #[tokio::test]
    #[ignore = "needs fake-gcs-server"]
    async fn google_cloud_storage() {
        let (seed, port) = (Out::new(), free_port());
        Lake::of_sample(4, 8).copy_to(seed.path("bucket/lake").to_str().unwrap()).await;
        let _server = start("FIRESTELLAR_TEST_GCS", port, |command| {
            command.args(["-scheme=http", "-host=127.0.0.1", "-backend=memory"]);
            command
                .args([format!("-port={port}"), format!("-public-host=127.0.0.1:{port}")])
                .arg("-data")
                .arg(seed.path(""))
        });
        let base = format!("http://127.0.0.1:{port}");
        let (out, environment) = (Out::new(), [("GOOGLE_BASE_URL", base), ("GOOGLE_BEARER_TOKEN", "test".into())]);
        extract_in_steps("gs://bucket/lake", out.path("").to_str().unwrap(), &environment);
        out.assert_equals(&expected());
    }

    #[tokio::test]
    #[ignore = "needs Azurite"]
    async fn azure_blob_storage() {
        let (lake, port, key) = (Lake::of_sample(4, 8), free_port(), "dGVzdC1rZXk=");
        let _server = start("FIRESTELLAR_TEST_AZURITE", port, |command| {
            command.args(["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]);
            command.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()]);
            command.env("AZURITE_ACCOUNTS", format!("account:{key}"))
        });
        let endpoint = format!("http://127.0.0.1:{port}/account");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/export/fill_azurite.py");
        let token = run(python().args([script, &endpoint, key]).arg(lake.path())).succeeded().stdout;
        let environment = [("AZURE_STORAGE_ENDPOINT", endpoint.clone()), ("AZURE_STORAGE_KEY", key.into())];
        extract_in_steps("az://account.box/lake", "az://account.box/out", &environment);
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        for (name, content) in expected().files() {
            let reply = client.get(format!("{endpoint}/box/out/{name}?{}", token.trim())).send().await.unwrap();
            assert!(reply.bytes().await.unwrap() == content, "{name}");
        }
    }
}
