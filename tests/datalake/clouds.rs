//! Lakes on real object stores.

use firestellar::source::Source;
use firestellar::storage::Storage;

use crate::support::lake::Lake;
use crate::support::s3::{PUBLIC_BUCKET, S3Server};
use crate::support::{sample, standalone};
use crate::{fetch, open, sample_lines};

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn l3_a_lake_on_s3_equals_the_file_at_the_root_and_under_a_prefix() {
    let (server, lake) = (S3Server::start(), Lake::new(&standalone(), 4, 8));
    lake.add(&sample()[40..]);
    let at_root = S3Server::url_at(server.port, PUBLIC_BUCKET, "");
    let under_prefix = server.url("v1.1/ledgers/net");
    // Its name starts with the other's, and it has newer ledgers.
    Lake::of_sample(1, 1000).copy_to(&server.url("v1.1/ledgers/net-2")).await;
    for location in [&at_root, &under_prefix] {
        lake.copy_to(location).await;
        assert_eq!(open(location).await.available().await.unwrap(), Some(42..=327));
    }

    let anonymous = format!("s3://127.0.0.1:{}/{PUBLIC_BUCKET}?insecure=true&anonymous=true", server.port);
    let plain_http = format!("{}/{PUBLIC_BUCKET}", server.endpoint());
    let expected = sample_lines(45, 327);
    for location in [&at_root, &under_prefix, &anonymous, &plain_http] {
        assert!(fetch(location, "45 --stop-block latest").succeeded().stdout == expected, "{location}");
    }

    let hole = "FFFFFF9F--96-127/FFFFFF9B--100-103.xdr.zst";
    Storage::open(&under_prefix).unwrap().remove([hole]).await.unwrap();
    fetch(&under_prefix, "90").failed(1, &[hole, "has a hole"]);
    let refused = fetch(&format!("{under_prefix}-wrong"), "90").failed(1, &[".config.json", "403"]);
    assert!(!refused.stderr.contains("secret-key"));
}
