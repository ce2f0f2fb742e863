//! Batch and partition sizes, suffixes and manifests.

use std::fs;

use firestellar::source::Source;

use crate::support::lake::{Lake, LakeServer};
use crate::support::process::{firestellar, run};
use crate::support::{self, long_chain, sample, shared, standalone};
use crate::{fetch, open, read, sample_lines};

#[tokio::test]
async fn l1_any_range_of_any_batch_size_gives_exactly_its_ledgers() {
    let (ledgers, mut random) = (sample(), fastrand::Rng::with_seed(54));
    for (per_batch, per_partition) in [(1, 64000), (1, 1), (2, 3), (3, 1), (7, 10), (64, 2), (300, 1)] {
        let lake = Lake::of_sample(per_batch, per_partition);
        let (source, newest) = (open(&lake.url()).await, 331 / per_batch * per_batch - 1);
        assert_eq!(source.available().await.unwrap(), Some(2..=newest));

        let mut ranges = vec![(2, newest), (2, 2), (newest, newest), (63, 64), (65, 129)];
        ranges.extend((0..8).map(|_| random.u32(2..newest - 20)).map(|first| (first, first + first % 20)));
        for (first, last) in ranges {
            let (found, error) = read(&source, first, Some(last)).await;
            assert!(error.is_none(), "{error:?}");
            assert!(found == ledgers[first as usize - 2..=last as usize - 2], "{first} to {last} of {per_batch}");
        }
    }
}

#[test]
fn l2_both_suffixes_are_read_even_in_one_lake() {
    let (mut lake, ledgers) = (Lake::new(&standalone(), 4, 8), sample());
    lake.suffix = "zstd";
    lake.add(&ledgers[..98]);
    assert_eq!(fetch(&lake.url(), "2 --stop-block latest").succeeded().stdout, sample_lines(2, 99));
    lake.suffix = "zst";
    lake.add(&ledgers[98..]);
    for url in [&lake.url(), &LakeServer::start(lake.path()).url] {
        assert_eq!(fetch(url, "2 --stop-block latest").succeeded().stdout, sample_lines(2, 327));
    }
}

#[test]
fn l2_the_layout_is_never_guessed() {
    let lake = Lake::of_sample(4, 8);
    let url = &lake.url();
    fetch(url, "2 --ledgers-per-batch 1").failed(1, &[".config.json", "ledgersPerBatch is 4, not 1"]);
    fetch(url, "2 --network testnet").failed(1, &["standalone", "testnet"]);

    fs::remove_file(lake.manifest()).unwrap();
    fetch(url, "2").failed(1, &["no such file", "--ledgers-per-batch, --batches-per-partition, --network"]);
    let stated = |layout: &str| {
        let mut command = firestellar(&format!("fetch datalake 2 --stop-block 40 --url {url} {layout}"));
        run(command.args(["--network-passphrase", standalone().passphrase()]))
    };
    assert_eq!(stated("--ledgers-per-batch 4 --batches-per-partition 8").succeeded().stdout, sample_lines(2, 40));
    stated("--ledgers-per-batch 1 --batches-per-partition 8")
        .failed(1, &["324-327.xdr.zst does not fit a layout of 1"]);
}

#[test]
fn a_manifest_reads_as_people_save_it_or_the_error_names_the_cause() {
    let lake = Lake::of_sample(4, 8);
    let clean = fs::read_to_string(lake.manifest()).unwrap();
    let with = |content: &[u8]| {
        fs::write(lake.manifest(), content).unwrap();
        fetch(&lake.url(), "2 --stop-block 9")
    };
    let saved = format!("\u{feff}\n  {}\n\n", clean.replace("zstd", "ZSTD").replace('{', "{\"new\": 1,"));
    assert_eq!(with(saved.replace('\n', " \r\n\r\n").as_bytes()).succeeded().stdout, sample_lines(2, 9));

    with(&saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).failed(1, &[".config.json", "UTF-16"]);
    with(b"").failed(1, &[".config.json", "EOF"]);
    with(clean.replace("zstd", "gzip").as_bytes()).failed(1, &["\"gzip\"", "only zstd"]);
    with(clean.replace(": 4", ": 0").as_bytes()).failed(1, &[".config.json", "nonzero"]);
    with(clean.replace("ledgersPerBatch", "ledgersPerFile").as_bytes()).failed(1, &["state --ledgers-per-batch"]);
    with(&vec![b' '; 2 << 20]).failed(1, &[".config.json", "exceed the limit"]);
}

#[test]
fn a_network_without_a_public_lake_needs_a_url() {
    run(&mut firestellar("fetch datalake 2 --network futurenet")).failed(2, &["futurenet", "--url"]);
}

#[test]
#[ignore = "needs ../shared"]
fn objects_that_galexie_wrote_equal_the_ledger_files() {
    let of_file = |name| run(firestellar("fetch file").arg(shared(name))).succeeded().stdout;
    let lake = Lake::new(&standalone(), 1, 64000);
    fs::write(lake.manifest(), fs::read(shared("replies/lake-zst/.config.json")).unwrap()).unwrap();
    for sequence in 997..=999 {
        let name = lake.object(sequence).file_name().unwrap().to_owned();
        lake.put(sequence, &fs::read(shared("replies/lake-zst").join(name)).unwrap());
    }
    let lines = fetch(&lake.url(), "997 --stop-block latest").succeeded().stdout;
    assert!(lines == of_file("ledgers/testnet/997-999.xdr.zst"));

    let layout = "--ledgers-per-batch 1 --batches-per-partition 1 --network mainnet";
    let old = fetch(shared("replies/lake-zstd").to_str().unwrap(), &format!("latest --stop-block latest {layout}"));
    assert!(old.succeeded().stdout == of_file("ledgers/mainnet/53312000.xdr.zst"));
}

#[tokio::test]
#[ignore = "needs ../shared and Python"]
async fn l1_batches_too_large_to_unpack_at_once_give_exactly_the_range() {
    let ledgers = support::read_ledgers(&long_chain::stream(long_chain::MAINNET, 64, &[]));
    let lake = long_chain::lake(long_chain::MAINNET, 64, &["--per-batch=32"]);
    let source = open(lake.to_str().unwrap()).await;
    for (first, last) in [(0, 63), (13, 44), (31, 32)] {
        let (found, error) = read(&source, long_chain::FIRST + first, Some(long_chain::FIRST + last)).await;
        assert!(error.is_none() && found == ledgers[first as usize..=last as usize], "{error:?}");
    }
}
