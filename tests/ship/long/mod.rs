//! The files in `deploy/` on real schedulers. `.ci/long` runs them, on a network that has loopback alone.

mod kubernetes;
mod nomad;

use std::collections::BTreeMap;

use bytes::Bytes;
use firestellar::storage::Storage;
use futures::TryStreamExt;

use crate::support::lake::Lake;
use crate::support::s3::S3Server;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(work)
}

/// A server whose `lake` is the sample.
fn s3_with_lake() -> S3Server {
    let s3 = S3Server::start();
    block_on(Lake::of_sample(1, 1).copy_to(&s3.url("lake")));
    s3
}

/// Every object below `prefix`, by name.
fn objects(s3: &S3Server, prefix: &str) -> BTreeMap<String, Bytes> {
    let storage = Storage::open(&s3.url(prefix)).unwrap();
    let read = async |object: object_store::ObjectMeta| {
        let name = object.location.to_string();
        let content = storage.read(&name, u64::MAX).await.unwrap().unwrap();
        Ok((name, content))
    };
    block_on(async { storage.objects().list(None).and_then(read).try_collect().await.unwrap() })
}

#[track_caller]
fn assert_same_objects(s3: &S3Server, prefix: &str, expected_prefix: &str) {
    let (found, expected) = (objects(s3, prefix), objects(s3, expected_prefix));
    assert!(expected.len() > 2, "{expected_prefix} has only {:?}", expected.keys());
    assert_eq!(found.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
    expected.iter().for_each(|(name, content)| assert!(found[name] == content, "{prefix}/{name} differs"));
}
