//! Locations, and what every kind of storage promises.

use std::net::TcpListener;
use std::sync::mpsc;

use bytes::Bytes;
use firestellar::storage::Storage;
use futures::TryStreamExt;

use crate::support::process::{firestellar, run};
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::{PUBLIC_BUCKET, S3Server};

async fn names(storage: &Storage, after: &str) -> Vec<String> {
    storage.list(after).try_collect().await.unwrap()
}

async fn keeps_its_promises(storage: Storage) {
    assert!(names(&storage, "").await.is_empty());
    assert_eq!(storage.read("b", 10).await.unwrap(), None);

    let large: Bytes = (0..20u32 << 18).flat_map(u32::to_le_bytes).collect();
    let mut upload = storage.upload("large").await.unwrap();
    upload.put(large.clone()).await.unwrap();
    storage.sweep().await.unwrap();
    assert!(names(&storage, "").await.is_empty());
    upload.finish().await.unwrap();
    let pieces: Vec<Bytes> = storage.download("large").await.unwrap().unwrap().try_collect().await.unwrap();
    assert!(pieces.concat() == large);
    assert!(storage.read("large", 10).await.unwrap_err().to_string().contains("exceed the limit of 10"));

    storage.upload("dropped").await.unwrap().put("x".into()).await.unwrap();
    assert!(storage.create("b", "first".into()).await.unwrap());
    assert!(!storage.create("b", "second".into()).await.unwrap());
    assert_eq!(storage.read("b", 10).await.unwrap().unwrap(), "first");
    storage.write("b", "third".into()).await.unwrap();
    assert_eq!(storage.read("b", 10).await.unwrap().unwrap(), "third");
    storage.write("a", Bytes::new()).await.unwrap();
    storage.write("k=v/inner", "x".into()).await.unwrap();
    assert_eq!(names(&storage, "").await, ["a", "b", "large"]);
    assert_eq!(names(&storage, "a").await, ["b", "large"]);

    storage.remove(["a", "never written"]).await.unwrap();
    assert!(!storage.contains("a").await.unwrap() && storage.contains("k=v/inner").await.unwrap());
}

#[tokio::test]
async fn on_disk() {
    let folder = tempfile::tempdir().unwrap();
    keeps_its_promises(Storage::open(&format!("file://{}/a%20b/", folder.path().display())).unwrap()).await;

    let abandoned = folder.path().join("a b/k=v/.inner.123456.draft.tmp");
    std::fs::write(&abandoned, "half").unwrap();
    Storage::local(&folder.path().join("a b/../a b")).unwrap().sweep().await.unwrap();
    assert!(!abandoned.exists());
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn on_s3() {
    let server = S3Server::start();
    keeps_its_promises(Storage::open(&server.url("some/prefix")).unwrap()).await;

    let public = Storage::open(&S3Server::url_at(server.port, PUBLIC_BUCKET, "lake")).unwrap();
    public.write("file", "open".into()).await.unwrap();
    let anonymous = format!("s3://127.0.0.1:{}/{PUBLIC_BUCKET}/lake?insecure=1&anonymous=true", server.port);
    for location in [anonymous, format!("{}/{PUBLIC_BUCKET}/lake/", server.endpoint())] {
        assert_eq!(Storage::open(&location).unwrap().read("file", 10).await.unwrap().unwrap(), "open");
    }

    let wrong_key = Storage::open(&format!("{}-wrong", server.url("p"))).unwrap();
    let error = wrong_key.write("file", "x".into()).await.unwrap_err().to_string();
    assert!(error.contains("/p/file") && error.contains("403") && !error.contains("secret-key"), "{error}");
}

#[test]
fn names_and_errors_hold_no_secret() {
    let keys = "access_key_id=id&secret_access_key=hunter2";
    for (location, name) in [
        (format!("s3://127.0.0.1:1/bucket/a/b/?region=r&insecure=true&{keys}"), "s3://127.0.0.1:1/bucket/a/b"),
        ("https://user:hunter2@127.0.0.1:1/lake?key=hunter2".into(), "https://127.0.0.1:1/lake"),
    ] {
        assert_eq!(Storage::open(&location).unwrap().to_string(), name);
    }
    for (location, cause) in [
        (format!("s3://127.0.0.1:1/bucket?regoin=r&{keys}"), "unknown option \"regoin\""),
        (format!("s3://127.0.0.1:1?{keys}"), "no bucket"),
        (format!("s3://127.0.0.1:1/bucket?timeout=soon&{keys}"), "timeout must be a duration"),
        ("s3://127.0.0.1:1/bucket?secret_access_key=hunter2".into(), "go together"),
        ("s3://id:hunter2@127.0.0.1:1/bucket".into(), "credentials do not go before the host"),
        ("s3://id:hunter2/x@127.0.0.1:1/bucket".into(), "invalid port"),
        (format!("s3:/127.0.0.1:1/bucket?{keys}"), "a URL starts with s3://"),
        ("ftp://127.0.0.1:1/x?hunter2".into(), "expected a path"),
    ] {
        let error = Storage::open(&location).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_conflict_does_not_pass_for_a_file_that_exists() {
    let idle = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::start(idle.local_addr().unwrap().port());
    proxy.misbehave(|_, line| Fault::Status(if line.starts_with("PUT") { 409 } else { 404 }));
    let storage = Storage::open(&format!("{}&retry_for=0s", S3Server::url_at(proxy.port, "bucket", "p"))).unwrap();
    let error = storage.create("file", "x".into()).await.unwrap_err().to_string();
    assert!(error.contains("/p/file") && error.contains("conflict"), "{error}");
}

#[test]
fn google_and_azure_urls_reach_their_bucket_and_prefix() {
    let (idle, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (proxy, (sender, requests)) = (Proxy::start(idle.local_addr().unwrap().port()), mpsc::channel());
    proxy.misbehave(move |_, line| {
        sender.send(line.replace("%2F", "/").replace("%2E", ".")).unwrap();
        Fault::Status(403)
    });
    let endpoint = format!("http://127.0.0.1:{}", proxy.port);
    let account = serde_json::json!({
        "gcs_base_url": endpoint, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": "",
    });
    for url in ["gs://bucket/some/prefix?project=payer", "az://account.bucket/some/prefix"] {
        let mut command = firestellar(&format!("tool-decode-block {url} 120"));
        command.env("HOME", folder.path()).env("GOOGLE_SERVICE_ACCOUNT_KEY", account.to_string());
        command.env("AZURE_STORAGE_ENDPOINT", &endpoint).env("AZURE_STORAGE_KEY", "aHVudGVyMg==");
        let failed = run(&mut command).failed(1, &["/some/prefix/0000000100.dbin.zst", "403"]);
        assert!(!failed.stderr.contains("aHVudGVyMg"));
        assert_eq!(requests.recv().unwrap(), "GET /bucket/some/prefix/0000000100.dbin.zst HTTP/1.1");
    }
}
