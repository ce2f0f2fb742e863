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
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use bench::floor::{Floor, Step, unpacking};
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

/// Times are per request.
async fn single_requests(data: &Path) {
    async fn first_replies<M: prost::Message>(data: &Path, case: &str, count: u64, method: &str, ask: fn(u64) -> M) {
        let calls = async |address| {
            let counter = Counter::new(address, "identity");
            for index in 0..count {
                counter.call(method, &ask(index)).await.skip(1).await;
            }
        };
        compare(case, count, None, async |server| server.cost(data, &calls).await).await;
    }
    let at_a_base = |index| range((FIRST + index % 5 * 100) as i64, 0);
    first_replies(data, "first block, at a bundle's start", 50, BLOCKS, at_a_base).await;
    first_replies(data, "first block, anywhere", 30, BLOCKS, |index| range((FIRST + index * 137 % 500) as i64, 0))
        .await;
    first_replies(data, "Fetch, anywhere", 30, BLOCK, |index| by_number(FIRST + index * 137 % 500)).await;
    first_replies(data, "Info", 5000, "sf.firehose.v2.EndpointInfo/Info", |_| ()).await;

    let head_info = async |address| {
        let counter = Counter::new(address, "identity");
        for _ in 0..5000 {
            counter.call("sf.headinfo.v1.HeadInfo/GetHeadInfo", &()).await.skip(1).await;
        }
    };
    alone("GetHeadInfo", 5000, None, Server::Ours.cost(data, head_info)).await;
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

    heading("Single requests, per request");
    single_requests(mainnet.path()).await;

    heading("Live blocks, per block");
    let stores = BlockStores::in_folder(mainnet.path()).unwrap();
    let blocks: Vec<_> = stores.read(FIRST, FIRST + 102).try_collect().await.unwrap();
    for (clients, counts) in [(1, [100, 100, 100]), (200, [20, 3, 10])] {
        for (encoding, count) in ENCODINGS.into_iter().zip(counts) {
            let measure = async |server| live(server, &blocks[..count + 3], clients, encoding, BLOCKS).await;
            compare(&format!("live, to {clients}, {encoding}"), count as u64, None, measure).await;
        }
    }
    alone(
        "live, BlockStream",
        100,
        None,
        live(Server::Ours, &blocks, 1, "identity", "sf.bstream.v1.BlockStream/Blocks"),
    )
    .await;
    alone("live, a source and 200 clients, 20 of them stalled, zstd", LEDGERS.into(), None, crowd()).await;
}
