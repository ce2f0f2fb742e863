//! Bad objects, servers that misbehave, and consumers that stall.

use std::fs;
use std::io::{Read, Write};
use std::time::Duration;

use firestellar::source::{self, LedgerRange};
use futures::StreamExt;

use crate::support::each_at_once;
use crate::support::lake::{Fault, Lake, LakeServer, batch_of, compress};
use crate::support::process::{capped, firestellar, run};
use crate::support::{sample, standalone};
use crate::{block_numbers, fetch, open, sample_lines};

const FAULTS: [Fault; 7] = [
    Fault::Status(500),
    Fault::Status(503),
    Fault::Status(429),
    Fault::Reset,
    Fault::HalfReply,
    Fault::Hang,
    Fault::HalfReplyThenHang,
];

#[test]
fn passing_faults_change_nothing() {
    let lake = Lake::of_sample(1, 100);
    let server = LakeServer::start(lake.path());
    server.site().faults = [FAULTS, [Fault::None; 7]].concat().repeat(6).into();
    let fetched = fetch(&server.url, "2 --stop-block 330 --max-block-fetch-duration 1s").succeeded();
    assert!(fetched.stdout == sample_lines(2, 330) && server.site().faults.is_empty());
}

#[test]
fn a_lasting_fault_ends_the_run_after_the_good_ledgers() {
    let lake = Lake::of_sample(1, 100);
    each_at_once(FAULTS.into_iter().chain([Fault::Status(403)]), |fault| {
        let server = LakeServer::start(lake.path());
        server.site().broken = Some(("--7.xdr".into(), fault));
        let timeout = if matches!(fault, Fault::Hang | Fault::HalfReplyThenHang) { "4s" } else { "1m" };
        let fetched =
            fetch(&server.url, &format!("2 --stop-block 9 --max-block-fetch-duration {timeout} --retry-for 1s"));
        let status = if let Fault::Status(code) = fault { format!("{code} ") } else { String::new() };
        let fetched = fetched.failed(1, &["FFFFFFF8--7.xdr.zst: ledger 7", &status]);
        assert_eq!(block_numbers(&fetched.stdout), [2, 3, 4, 5, 6], "{fault:?}");
    });
}

#[test]
fn a_bad_object_is_named_after_the_good_ledgers() {
    let (lake, ledgers) = (Lake::of_sample(4, 100), sample());
    let good = compress(&batch_of(8, &ledgers[6..10]));
    let mut bad_checksum = good.clone();
    *bad_checksum.last_mut().unwrap() ^= 1;
    let mut forged = ledgers[6..10].to_vec();
    forged[2][10] ^= 1;
    let cut_short = batch_of(8, &[&ledgers[6..9], &[Vec::new()]].concat());
    for (content, due, cause) in [
        (Vec::new(), 8, "not a whole zstd"),
        (b"<html>maintenance</html>".to_vec(), 8, "not a whole zstd"),
        (good[..good.len() / 2].to_vec(), 8, "not a whole zstd"),
        (bad_checksum, 8, "checksum"),
        (compress(&batch_of(12, &ledgers[10..14])), 8, "12 to 15, which does not fit its name"),
        (compress(&batch_of(8, &ledgers[10..14])), 8, "ledger 12 came"),
        (compress(&batch_of(8, &forged)), 10, "does not match"),
        (compress(&batch_of(8, &ledgers[6..9])), 11, "does not hold it"),
        (compress(&cut_short), 11, "ends before it"),
    ] {
        lake.put(8, &content);
        let fetched = fetch(&lake.url(), "2 --stop-block 20").failed(1, &[&format!("ledger {due}"), cause]);
        assert_eq!(block_numbers(&fetched.stdout), (2..due).collect::<Vec<_>>());
    }
}

#[test]
fn objects_past_the_limits_are_refused() {
    let lake = Lake::of_sample(1, 100);
    let command = firestellar(&format!("fetch datalake 2 --stop-block 4 --url {}", lake.url()));
    let refused = |phrases: [&str; 2]| run(&mut capped(&command, 0)).failed(1, &phrases);
    let mut bomb = zstd::Encoder::new(Vec::new(), 1).unwrap();
    bomb.write_all(&batch_of(3, &[Vec::new()])).unwrap();
    let mut bomb = bomb.finish().unwrap();
    // Frames may follow one another: 100 GiB in 4 MB.
    bomb.extend(zstd::encode_all(std::io::repeat(0).take(16 << 20), 1).unwrap().repeat(6400));
    lake.put(3, &bomb);
    refused(["--3.xdr.zst", "more than the limit of 268435456 bytes"]);

    // A frame that asks for a window of 2 GiB.
    lake.put(3, &[0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 2, 0, 0x10]);
    refused(["--3.xdr.zst", "too much memory"]);

    fs::File::create(lake.object(3)).unwrap().set_len(3 << 30).unwrap();
    refused(["--3.xdr.zst", "exceed the limit of 2147483648"]);

    fs::File::create(lake.manifest()).unwrap().set_len(3 << 30).unwrap();
    refused([".config.json", "exceed the limit of 1048576"]);
}

#[test]
fn a_large_batch_unpacks_no_further_than_its_limit() {
    let lake = Lake::of_sample(100, 10);
    let header = zstd::encode_all(&batch_of(100, &vec![Vec::new(); 100])[..], 1).unwrap();
    lake.put(100, &[header, zstd::encode_all(std::io::repeat(0).take(16 << 20), 1).unwrap().repeat(6400)].concat());
    let command = firestellar(&format!("fetch datalake 100 --stop-block 101 --url {}", lake.url()));
    run(&mut capped(&command, 0)).failed(1, &["--100-199.xdr.zst", "more than the limit of 17179869184 bytes"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn l4_read_ahead_is_bounded_in_bytes_when_sizes_jump_and_the_consumer_stalls() {
    const PADDING: u32 = 24 << 20;
    // After tiny objects come ones of 24 MiB, padded with a frame that zstd skips.
    let lake = Lake::new(&standalone(), 1, 1000);
    lake.add(&sample()[..98]);
    for sequence in 60..100 {
        let mut object = fs::File::options().append(true).open(lake.object(sequence)).unwrap();
        object.write_all(&[0x184d_2a50, PADDING].map(u32::to_le_bytes).concat()).unwrap();
        object.set_len(object.metadata().unwrap().len() + u64::from(PADDING)).unwrap();
    }
    let server = LakeServer::start(lake.path());
    let mut ledgers = source::read(&open(&server.url).await, LedgerRange { first: 2, last: Some(99) }, None);
    assert_eq!(ledgers.by_ref().take(59).count().await, 59);

    let mut sent = 0;
    while sent != server.site().sent_bytes {
        sent = server.site().sent_bytes;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    // Each waiting reply also fills its socket, by a few MiB.
    assert!(sent < 20 * PADDING as usize, "{} MiB were sent", sent >> 20);
    assert_eq!(ledgers.map(|ledger| ledger.unwrap().sequence()).collect::<Vec<_>>().await, Vec::from_iter(61..100));
}
