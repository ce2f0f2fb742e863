//! What each method, compression and filter costs the server, beside firecore on the same stores and the same feed.
//!
//! The clients only count messages, so that they take little of the machine.
#![allow(dead_code, unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "support/mod.rs"]
mod bench;
#[path = "../tests/serve/binary.rs"]
mod binary;
#[path = "../tests/serve/client.rs"]
mod client;

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use bench::floor::{Floor, Step, sending, unpacking};
use bench::{Cost, Meter, fixtures as support, heading, report, wanted};
use binary::Serve;
use bytes::{Buf, Bytes};
use client::{BLOCK, BLOCKS, by_number, enveloped, eventually, is_ready, range, transform};
use firestellar::block::Block;
use firestellar::block::proto::bstream::BlockRequest;
use firestellar::block::proto::firehose::Request;
use firestellar::block::proto::transform as filters;
use firestellar::firehose::{self, Hub};
use firestellar::network::KnownNetwork;
use firestellar::store::{BlockStores, BundleWriter};
use flate2::Compression;
use flate2::read::GzEncoder;
use futures::TryStreamExt;
use futures::future::join_all;
use support::firecore::Firecore;
use support::long_chain::{self, MAINNET};
use support::process::{firestellar, run};
use tempfile::TempDir;

const FIRST: u64 = long_chain::FIRST as u64;
/// The last bundle of each store is not read, since a server keeps some of it in memory.
const LEDGERS: u32 = 600;
const SMALL: (&str, u32) = ("testnet/1410048-1410367", 20_100);
/// Classic ledgers from before contracts.
const CLASSIC: (&str, u32) = ("mainnet/36154623", 600);
const ENCODINGS: [&str; 3] = ["identity", "gzip", "zstd"];

/// Circle's USDC issuer, and the contract of that asset.
const ACCOUNT: &str = "GA5ZSEJYB37JRC5AVCIA5MOP4RHTM335X2KGX3IHOJAPP5RE34K4KZVN";
const CONTRACT: &str = "CCW67TSZV3SSS2HXMBQ5JFGCKJNXKZM7UQUWUZPUTHXSTZLEO7SJMI75";

/// One connection.
struct Counter {
    http: reqwest::Client,
    address: SocketAddr,
    content_type: &'static str,
    encoding: &'static str,
}

struct Messages {
    response: reqwest::Response,
    chunk: Bytes,
}

impl Counter {
    fn new(address: SocketAddr, encoding: &'static str) -> Self {
        let http = reqwest::Client::builder().tls_certs_only([]).no_proxy().http2_prior_knowledge();
        Self { http: http.build().unwrap(), address, content_type: "application/grpc", encoding }
    }

    async fn call(&self, method: &str, request: &impl prost::Message) -> Messages {
        let post = self.http.post(format!("http://{}/{method}", self.address)).body(enveloped(request));
        let post = post.header("content-type", self.content_type).header("te", "trailers");
        Messages { response: post.header("grpc-encoding", self.encoding).send().await.unwrap(), chunk: Bytes::new() }
    }
}

impl Messages {
    /// Takes `count` messages, and returns their size.
    async fn skip(&mut self, count: u64) -> usize {
        let mut bytes = 0;
        for _ in 0..count {
            let mut envelope = Vec::new();
            self.read(5, |part| envelope.extend_from_slice(part)).await;
            assert!(envelope[0] <= 1, "the stream ended early");
            let length = (&envelope[1..]).get_u32() as usize;
            self.read(length, |_| {}).await;
            bytes += length;
        }
        bytes
    }

    async fn read(&mut self, mut length: usize, mut take: impl FnMut(&[u8])) {
        while length > 0 {
            if self.chunk.is_empty() {
                self.chunk = self.response.chunk().await.unwrap().expect("the stream ended early");
            }
            let part = self.chunk.split_to(length.min(self.chunk.len()));
            length -= part.len();
            take(&part);
        }
    }
}

#[derive(Clone, Copy)]
enum Server {
    Ours,
    Firecore,
}

struct Started {
    pid: u32,
    address: SocketAddr,
    _process: Box<dyn Any>,
}

impl Server {
    async fn start(self, data: &Path, feed: Option<SocketAddr>) -> Started {
        let started = match self {
            Self::Ours => {
                let server = Serve::replica(data, &feed.map(|feed| format!("--relayer {feed}")).unwrap_or_default());
                Started { pid: server.process.child.id(), address: server.address, _process: Box::new(server) }
            }
            Self::Firecore => {
                let feed: Vec<_> = feed.iter().map(|feed| format!("--common-live-blocks-addr={feed}")).collect();
                let peer = Firecore::start("firehose", data, long_chain::FIRST, &feed);
                let (pid, address) = (peer.process.child.id(), peer.firehose.parse().unwrap());
                Started { pid, address, _process: Box::new(peer) }
            }
        };
        eventually(async || is_ready(started.address).await).await;
        started
    }

    /// The cost of `work` to a new server over `data`.
    async fn cost(self, data: &Path, work: impl AsyncFn(SocketAddr)) -> Cost {
        let Started { pid, address, _process } = self.start(data, None).await;
        let mut meter = Meter::attach(pid);
        work(address).await;
        meter.read()
    }
}

async fn compare(case: &str, count: u64, floor: Option<Cost>, measure: impl AsyncFn(Server) -> Cost) {
    if wanted(case) {
        let ours = measure(Server::Ours).await;
        let peer = if bench::peer("FIRECORE").is_some() { Some(measure(Server::Firecore).await) } else { None };
        report(case, count as usize, ours, floor, peer);
    }
}

async fn alone(case: &str, count: u64, floor: Option<Cost>, measure: impl Future<Output = Cost>) {
    if wanted(case) {
        report(case, count as usize, measure.await, floor, None);
    }
}

fn stores_of((input, count): (&str, u32)) -> TempDir {
    let data = tempfile::tempdir().unwrap();
    let ledgers = long_chain::stream(input, count, &[]);
    run(firestellar("store file").arg(ledgers).arg("--data-dir").arg(data.path())).succeeded();
    data
}

/// Two bundles whose blocks each have the transactions of ten.
async fn tenfold(mainnet: &Path) -> TempDir {
    let (data, from) = (tempfile::tempdir().unwrap(), BlockStores::in_folder(mainnet).unwrap());
    let blocks: Vec<_> = from.read(FIRST, FIRST + 199).try_collect().await.unwrap();
    let payloads: Vec<_> = blocks.iter().map(|block| block.payload.clone().unwrap().value).collect();
    let mut large = blocks.into_iter().enumerate().map(|(index, mut block)| {
        block.payload.as_mut().unwrap().value = payloads[index % 20 * 10..][..10].concat().into();
        block
    });
    let merged = BlockStores::in_folder(data.path()).unwrap().merged;
    while let Some(first) = large.next() {
        let mut bundle = BundleWriter::start(&merged, first).await.unwrap();
        for block in large.by_ref().take(99) {
            bundle.push(block).await.unwrap();
        }
        bundle.finish().await.unwrap();
    }
    data
}

fn first_blocks(count: u64) -> Request {
    range(FIRST as i64, FIRST + count - 1)
}

async fn history(name: &str, data: &Path, count: u64) {
    let unpacking = unpacking(data, count);
    for encoding in ENCODINGS {
        let (case, bytes) = (format!("history, {name}, {encoding}"), std::cell::RefCell::new(Vec::new()));
        // One uncompressed pass takes too few ticks of the clock.
        let passes = if encoding == "identity" { 5 } else { 1 };
        let stream = async |address| {
            let (counter, mut size) = (Counter::new(address, encoding), 0);
            for _ in 0..passes {
                size = counter.call(BLOCKS, &first_blocks(count)).await.skip(count).await;
            }
            bytes.borrow_mut().push(size / count as usize);
        };
        let floor = Cost { cpu: unpacking.cpu * passes, ..unpacking };
        compare(&case, count * u64::from(passes), Some(floor), async |server| server.cost(data, &stream).await).await;
        if wanted(&case) {
            eprintln!("{case}: bytes a block, ours first: {:?}", bytes.borrow());
        }
    }
}

async fn protocols_and_filters(data: &Path, count: u64) {
    let floor = Some(unpacking(data, count));
    for content_type in ["application/grpc-web", "application/connect+proto"] {
        let stream = async |address| {
            let counter = Counter { content_type, ..Counter::new(address, "identity") };
            counter.call(BLOCKS, &first_blocks(count)).await.skip(count).await;
        };
        alone(&format!("history, {content_type}"), count, floor, Server::Ours.cost(data, stream)).await;
    }

    let accounts = |accounts| transform("AccountFilter", filters::AccountFilter { accounts });
    let random_account = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        format!("{}", stellar_strkey::ed25519::PublicKey(std::array::from_fn(|_| random.u8(..))))
    };
    let events = |count, topic: &dyn Fn(u64) -> filters::topic::Value| {
        let topics = |seed| [filters::topic::Value::Symbol("transfer".into()), topic(seed)];
        let topics = |seed| topics(seed).map(|value| filters::Topic { value: Some(value) }).into();
        let patterns = (0..count).map(|seed| filters::EventPattern { contract: String::new(), topics: topics(seed) });
        transform("EventFilter", filters::EventFilter { patterns: patterns.collect() })
    };
    for (name, filter) in [
        ("one account", accounts(vec![ACCOUNT.into()])),
        ("10,000 accounts", accounts((0..10_000).map(random_account).collect())),
        ("one contract", transform("ContractFilter", filters::ContractFilter { contracts: vec![CONTRACT.into()] })),
        ("one event pattern", events(1, &|_| filters::topic::Value::Address(ACCOUNT.into()))),
        ("1,000 event patterns", events(1000, &|seed| filters::topic::Value::Address(random_account(seed)))),
        ("successful only", transform("SuccessfulOnly", filters::SuccessfulOnly {})),
        ("headers only", transform("HeaderOnly", filters::HeaderOnly {})),
    ] {
        let request = Request { transforms: vec![filter], ..first_blocks(count) };
        let stream =
            async |address| _ = Counter::new(address, "identity").call(BLOCKS, &request).await.skip(count).await;
        alone(&format!("filter, {name}"), count, floor, Server::Ours.cost(data, stream)).await;
    }
}

/// Times are per request. The floor is sending the reply, after unpacking its bundle up to the block.
async fn single_requests(data: &Path, block_bytes: usize) {
    async fn first_replies<M: prost::Message>(data: &Path, case: &str, floor: Duration, method: &str, asked: Vec<M>) {
        let calls = async |address| {
            let counter = Counter::new(address, "identity");
            for request in &asked {
                counter.call(method, request).await.skip(1).await;
            }
        };
        let (count, floor) = (asked.len() as u64, Some(Cost::floor(floor * asked.len() as u32)));
        match method {
            HEAD_INFO => alone(case, count, floor, Server::Ours.cost(data, calls)).await,
            _ => compare(case, count, floor, async |server| server.cost(data, &calls).await).await,
        }
    }
    const HEAD_INFO: &str = "sf.headinfo.v1.HeadInfo/GetHeadInfo";
    let (unpack, send, send_small) = (unpacking(data, 500).cpu / 500, sending(block_bytes), sending(100));
    let floor = |numbers: &[u64]| {
        send + unpack * numbers.iter().map(|number| number % 100 + 1).sum::<u64>() as u32 / numbers.len() as u32
    };
    let bases: Vec<_> = (0..50).map(|index| FIRST + index % 5 * 100).collect();
    let anywhere: Vec<_> = (0..30).map(|index| FIRST + index * 137 % 500).collect();
    for (case, numbers) in [("first block, at a bundle's start", &bases), ("first block, anywhere", &anywhere)] {
        let asked = numbers.iter().map(|number| range(*number as i64, 0)).collect();
        first_replies(data, case, floor(numbers), BLOCKS, asked).await;
    }
    let asked = anywhere.iter().copied().map(by_number).collect();
    first_replies(data, "Fetch, anywhere", floor(&anywhere), BLOCK, asked).await;
    first_replies(data, "Info", send_small, "sf.firehose.v2.EndpointInfo/Info", vec![(); 5000]).await;
    first_replies(data, "GetHeadInfo", send_small, HEAD_INFO, vec![(); 5000]).await;
}

/// Compressing each of `count` blocks once, and sending it to each of `clients`.
fn live_floor(floor: &Floor, blocks: &[Block], encoding: &str, clients: usize, count: usize) -> Cost {
    let plain = blocks.iter().map(|block| &block.payload.as_ref().unwrap().value[..]);
    let gzipped = |block| io::copy(&mut GzEncoder::new(block, Compression::fast()), &mut io::sink()).unwrap() as usize;
    let (steps, bytes): (&[Step], usize) = match encoding {
        "gzip" => (&[Step::Gzip], plain.map(gzipped).sum()),
        "zstd" => (&[Step::Zstd], plain.map(|block| zstd::bulk::compress(block, 1).unwrap().len()).sum()),
        _ => (&[], plain.map(<[u8]>::len).sum()),
    };
    Cost::floor(floor.of(steps, count).cpu + sending(bytes / blocks.len()) * (clients * count) as u32)
}

async fn lake(count: u64) -> Cost {
    let (empty, lake) = (tempfile::tempdir().unwrap(), long_chain::lake(MAINNET, LEDGERS, &[]));
    let server = Serve::replica(empty.path(), &format!("--history-lake {}", lake.display()));
    eventually(async || is_ready(server.address).await).await;
    let mut meter = Meter::attach(server.process.child.id());
    Counter::new(server.address, "identity").call(BLOCKS, &first_blocks(count)).await.skip(count).await;
    meter.read()
}

/// Wall time runs from when a feed gets each of `blocks` until the last client that is not stalled has it.
async fn live(server: Server, blocks: &[Block], clients: usize, encoding: &'static str, method: &str) -> Cost {
    let (data, hub, stop) = (tempfile::tempdir().unwrap(), Hub::new(500), tokio_util::sync::CancellationToken::new());
    let (backlog, blocks) = blocks.split_at(3);
    for block in backlog {
        BlockStores::in_folder(data.path())
            .unwrap()
            .one_blocks
            .write(block.clone(), &Default::default())
            .await
            .unwrap();
        hub.publish(block.clone());
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let feed = listener.local_addr().unwrap();
    let measure = async {
        let Started { pid, address, _process } = server.start(data.path(), Some(feed)).await;
        let mut streams = Vec::new();
        for _ in 0..clients {
            let counter = Counter::new(address, encoding);
            let mut stream = match method {
                BLOCKS => counter.call(method, &range(FIRST as i64 + 2, 0)).await,
                _ => counter.call(method, &BlockRequest::default()).await,
            };
            stream.skip(1).await;
            streams.push(stream);
        }
        let (mut meter, mut wall) = (Meter::attach(pid), Duration::ZERO);
        for block in blocks {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let started = Instant::now();
            hub.publish(block.clone());
            join_all(streams[clients / 10..].iter_mut().map(|stream| stream.skip(1))).await;
            wall += started.elapsed();
        }
        let cost = Cost { wall, ..meter.read() };
        // firecore would wait for its clients, which need this thread to hang up.
        drop(streams);
        tokio::time::sleep(Duration::from_millis(100)).await;
        cost
    };
    tokio::select! {
        cost = measure => cost,
        ended = firehose::serve(vec![listener], hub.clone(), Vec::new(), Default::default(), &stop) => panic!("{ended:?}"),
    }
}

/// One process reads, stores and serves. A tenth of its clients stall until the live buffer has long passed them.
async fn crowd() -> Cost {
    let (data, ledgers) =
        (tempfile::tempdir().unwrap(), support::read_ledgers(&long_chain::stream(MAINNET, LEDGERS, &[])));
    let mut server = Serve::reader_of(data.path(), "", support::framed(&ledgers[..1]));
    let mut streams = Vec::new();
    for _ in 0..200 {
        let mut stream = Counter::new(server.address, "zstd").call(BLOCKS, &range(FIRST as i64, 0)).await;
        stream.skip(1).await;
        streams.push(stream);
    }
    let mut meter = Meter::attach(server.process.child.id());
    let (stalled, lively) = streams.split_at_mut(20);
    for ledger in ledgers[1..].chunks(1) {
        server.feed(support::framed(ledger));
        join_all(lively.iter_mut().map(|stream| stream.skip(1))).await;
    }
    join_all(stalled.iter_mut().map(|stream| stream.skip(u64::from(LEDGERS) - 1))).await;
    meter.read()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (mainnet, count) = (stores_of((MAINNET, LEDGERS)), u64::from(LEDGERS) - 100);
    heading("Serving history, per block");
    history("mainnet", mainnet.path(), count).await;
    let is_wanted = |name: &str| ENCODINGS.iter().any(|encoding| wanted(&format!("history, {name}, {encoding}")));
    if is_wanted("tenfold") {
        history("tenfold", tenfold(mainnet.path()).await.path(), 100).await;
    }
    for (name, input) in [("classic", CLASSIC), ("small", SMALL)] {
        if is_wanted(name) {
            history(name, stores_of(input).path(), u64::from(input.1) - 100).await;
        }
    }
    let floor = Floor::new(&long_chain::stream(MAINNET, LEDGERS, &[]), KnownNetwork::Mainnet);
    alone(
        "history, mainnet, from a lake",
        count,
        Some(floor.of(&[Step::Unpack, Step::Check], count as usize)),
        lake(count),
    )
    .await;
    protocols_and_filters(mainnet.path(), count).await;

    let stores = BlockStores::in_folder(mainnet.path()).unwrap();
    let blocks: Vec<_> = stores.read(FIRST, FIRST + 102).try_collect().await.unwrap();
    heading("Single requests, per request");
    single_requests(mainnet.path(), blocks.iter().map(prost::Message::encoded_len).sum::<usize>() / blocks.len()).await;

    heading("Live blocks, per block");
    let floor_of = |case: &str, encoding, clients: usize, count| {
        wanted(case).then(|| live_floor(&floor, &blocks[..20], encoding, clients, count))
    };
    for (clients, counts) in [(1, [100, 100, 100]), (200, [20, 3, 10])] {
        for (encoding, count) in ENCODINGS.into_iter().zip(counts) {
            let measure = async |server| live(server, &blocks[..count + 3], clients, encoding, BLOCKS).await;
            let case = format!("live, to {clients}, {encoding}");
            let not_stalled = clients - clients / 10;
            compare(&case, count as u64, floor_of(&case, encoding, not_stalled, count), measure).await;
        }
    }
    let (case, method) = ("live, BlockStream", "sf.bstream.v1.BlockStream/Blocks");
    alone(case, 100, floor_of(case, "identity", 1, 100), live(Server::Ours, &blocks, 1, "identity", method)).await;
    let (case, count) = ("live, a source and 200 clients, 20 of them stalled, zstd", LEDGERS as usize);
    let least =
        floor_of(case, "zstd", 200, count).map(|sending| sending + floor.of(&[Step::Check, Step::Compress], count));
    alone(case, LEDGERS.into(), least, crowd()).await;
}
