//! Locations, and what every kind of storage promises.

use bytes::Bytes;
use firestellar::storage::Storage;
use futures::TryStreamExt;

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
        ("ftp://127.0.0.1:1/x?hunter2".into(), "expected a path"),
    ] {
        let error = Storage::open(&location).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
