//! A soak of a reader and a replica, with a live source and clients that come and go.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use firestellar::block::proto::firehose::Request;
use firestellar::block::proto::transform::SuccessfulOnly;
use firestellar::stellar_xdr::{Hash, LedgerCloseMeta, Limits, ReadXdr, WriteXdr};
use tonic::codec::CompressionEncoding;

use crate::binary::Serve;
use crate::client::{Blocks, Client, by_number, final_only, number, numbers, range, transform};
use crate::support::{framed, sample};

const LEDGER_INTERVAL: Duration = Duration::from_millis(200);
const VISITORS: u64 = 6;

/// The sample's ledgers over and over, linked by made-up hashes.
fn endless_chain() -> impl Iterator<Item = Vec<u8>> {
    let hash = |sequence: u32| Hash(std::array::from_fn(|at| sequence.to_be_bytes()[at % 4]));
    sample().into_iter().cycle().zip(2..).map(move |(xdr, sequence)| {
        let mut ledger = LedgerCloseMeta::from_xdr(xdr, Limits::none()).unwrap();
        let entry = match &mut ledger {
            LedgerCloseMeta::V0(meta) => &mut meta.ledger_header,
            LedgerCloseMeta::V1(meta) => &mut meta.ledger_header,
            LedgerCloseMeta::V2(meta) => &mut meta.ledger_header,
        };
        (entry.hash, entry.header.previous_ledger_hash) = (hash(sequence), hash(sequence - 1));
        entry.header.ledger_seq = sequence;
        framed(&[ledger.to_xdr(Limits::none()).unwrap()])
    })
}

/// One client's stay, on a connection of its own. Most end by hanging up in mid-stream.
async fn visit(server: std::net::SocketAddr, head: u64, random: &mut fastrand::Rng) {
    let (client, start) = (Client::with_small_window(server), random.u64(2..head));
    let request = match random.u8(..7) {
        0 => return assert!(client.fetch(by_number(start)).await.is_ok()),
        1 => return assert_eq!(client.all(range(start as i64, start + 9)).await.len(), 10),
        2 => range(-1, 0),
        3 => final_only(range(-5, 0)),
        4 => Request { transforms: vec![transform("SuccessfulOnly", SuccessfulOnly {})], ..range(-20, 0) },
        _ => range(start as i64, 0),
    };
    let stream = match random.choice([None, Some(CompressionEncoding::Gzip), Some(CompressionEncoding::Zstd)]) {
        Some(Some(encoding)) => client.stream_client().accept_compressed(encoding),
        _ => client.stream_client(),
    };
    let mut blocks = Blocks(stream.clone().blocks(request).await.unwrap().into_inner());
    let first = number(&blocks.next().await);
    tokio::time::sleep(Duration::from_millis(random.u64(..2000))).await;
    assert!(numbers(&blocks.take(15).await).into_iter().eq(first + 1..=first + 15));
}

/// Resident kilobytes, threads and open files.
fn usage(pid: u32) -> [u64; 3] {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field = |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    [field("VmRSS:"), field("Threads:"), std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64]
}

#[tokio::test]
#[ignore = "takes 30 minutes, or FIRESTELLAR_TEST_SOAK_MINUTES"]
async fn memory_threads_and_open_files_stay_flat() {
    let minutes = std::env::var("FIRESTELLAR_TEST_SOAK_MINUTES").map_or(30, |text| text.parse().unwrap());
    let (data, mut chain) = (tempfile::tempdir().unwrap(), endless_chain());
    let backlog = chain.by_ref().take(700).collect::<Vec<_>>().concat();
    let mut reader = Serve::reader_of(data.path(), "--skip-hash-checks", backlog);
    let replica = Serve::replica(data.path(), &format!("--relayer {}", reader.address));
    replica.client.wait_for_block(701).await;

    let (addresses, pids) = ([reader.address, replica.address], [&reader, &replica].map(|it| it.process.child.id()));
    let (head, visits) = (AtomicU64::new(701), AtomicU64::new(0));
    let visitors = (0..VISITORS).map(async |seed| {
        let random = &mut fastrand::Rng::with_seed(seed);
        loop {
            visit(addresses[random.usize(..2)], head.load(Ordering::Relaxed) - 20, random).await;
            visits.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    let source = async {
        let mut resident = replica.client.open(range(702, 0)).await.unwrap();
        let (started, mut samples) = (Instant::now(), Vec::new());
        while started.elapsed() < Duration::from_secs(60 * minutes) {
            reader.feed(chain.next().unwrap());
            assert_eq!(number(&resident.next().await), head.fetch_add(1, Ordering::Relaxed) + 1);
            samples.push(pids.map(usage));
            tokio::time::sleep(LEDGER_INTERVAL).await;
        }
        samples
    };
    let samples = tokio::select! {
        samples = source => samples,
        _ = futures::future::join_all(visitors) => unreachable!(),
    };

    println!("{} ledgers and {visits:?} visits", samples.len());
    for (process, name) in ["reader", "replica"].into_iter().enumerate() {
        for (measure, (unit, slack)) in [("resident KB", 4096), ("threads", 3), ("open files", 3)].iter().enumerate() {
            let medians = samples.chunks_exact(samples.len() / 6).map(|sixth| {
                let mut values: Vec<_> = sixth.iter().map(|sample| sample[process][measure]).collect();
                *values.select_nth_unstable(sixth.len() / 2).1
            });
            let medians: Vec<_> = medians.collect();
            println!("{name}, {unit}, median of each sixth: {medians:?}");
            // The first sixth fills the buffers.
            assert!(medians[5] <= medians[1] + slack, "{name}: {unit}: {medians:?}");
        }
    }
    for server in [replica, reader] {
        let log = server.stop().await.stderr;
        assert_eq!(log.lines().find(|line| line.contains(" ERROR ") || line.contains(" WARN ")), None);
    }
}
