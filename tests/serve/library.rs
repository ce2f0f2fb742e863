//! The server inside the test's process, over made-up blocks and a history in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use firestellar::block::proto::Any;
use firestellar::block::{Block, PAYLOAD_TYPE_URL};
use firestellar::firehose::{self, History, HistoryError, HistoryStream, Hub, RecentBlock, Settings};
use firestellar::ledger::Ledger;
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::{Client, soon};
use crate::support;

/// Block `number` of the branch `branch`, on top of the branch `parent`. Its id is like `a7`.
pub fn forked(branch: &str, number: u64, parent: &str, lib_num: u64) -> Block {
    let id = format!("{branch}{number}");
    Block {
        number,
        parent_id: format!("{parent}{}", number - 1),
        timestamp: Some(prost_types::Timestamp { seconds: 5 * number as i64, nanos: 0 }),
        lib_num,
        parent_num: number - 1,
        payload: Some(Any { type_url: PAYLOAD_TYPE_URL.into(), value: id.clone().into() }),
        id,
    }
}

/// A block of the branch `a`, which proves its parent final as Stellar's do.
pub fn block(number: u64) -> Block {
    forked("a", number, "a", number - 1)
}

/// The same, with `size` bytes that do not compress away.
pub fn large_block(number: u64, size: usize) -> Block {
    let mut value = vec![0; size];
    fastrand::Rng::with_seed(number).fill(&mut value);
    Block { payload: Some(Any { type_url: PAYLOAD_TYPE_URL.into(), value: value.into() }), ..block(number) }
}

pub fn sample_blocks() -> Vec<Block> {
    support::sample().iter().map(|xdr| Block::from(&Ledger::parse(xdr, &support::standalone()).unwrap())).collect()
}

#[derive(Default)]
pub struct Memory {
    pub chain: Mutex<BTreeMap<u64, Block>>,
    pub forks: Mutex<Vec<Block>>,
    /// Keeps the hub from following it.
    pub hides_its_tip: bool,
}

impl Memory {
    pub fn of(blocks: impl IntoIterator<Item = Block>) -> Arc<Self> {
        let memory = Self::default();
        memory.add(blocks);
        Arc::new(memory)
    }

    pub fn add(&self, blocks: impl IntoIterator<Item = Block>) {
        self.chain.lock().unwrap().extend(blocks.into_iter().map(|block| (block.number, block)));
    }

    fn blocks(&self, numbers: RangeInclusive<u64>) -> Vec<Block> {
        self.chain.lock().unwrap().range(numbers).map(|(_, block)| block.clone()).collect()
    }
}

#[async_trait]
impl History for Memory {
    async fn lowest(&self, from: u64) -> Result<Option<u64>, HistoryError> {
        Ok(self.chain.lock().unwrap().range(from..).next().map(|(number, _)| *number))
    }

    async fn highest(&self, from: u64) -> Result<Option<u64>, HistoryError> {
        let highest = self.chain.lock().unwrap().range(from..).next_back().map(|(number, _)| *number);
        Ok(highest.filter(|_| !self.hides_its_tip))
    }

    fn read(&self, first: u64, last: u64) -> HistoryStream<Block> {
        let blocks = self.blocks(first..=last).into_iter().zip(first..);
        futures::stream::iter(blocks.map_while(|(block, due)| (block.number == due).then_some(Ok(block)))).boxed()
    }

    fn recent(&self, first: u64, last: u64) -> HistoryStream<RecentBlock> {
        let blocks = self.blocks(first..=last).into_iter();
        futures::stream::iter(blocks.map(|block| Ok(RecentBlock { block, is_final: true }))).boxed()
    }

    async fn forked(&self, _number: u64, id: &str) -> Result<Option<Block>, HistoryError> {
        Ok(self.forks.lock().unwrap().iter().find(|block| block.id == id).cloned())
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}

/// Stops when dropped.
pub struct Server {
    pub hub: Hub,
    pub address: SocketAddr,
    pub client: Client,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start(buffer: usize, history: Arc<Memory>) -> Self {
        Self::start_with(buffer, vec![history], |_| {}).await
    }

    pub async fn start_with(buffer: usize, histories: Vec<Arc<dyn History>>, set: impl FnOnce(&mut Settings)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, hub, stop) = (listener.local_addr().unwrap(), Hub::new(buffer), CancellationToken::new());
        let mut settings = Settings::default();
        set(&mut settings);
        let (served, stopped) = (hub.clone(), stop.clone());
        let task = tokio::spawn(async move {
            firehose::serve(vec![listener], served, histories, settings, &stopped).await.unwrap();
        });
        Self { hub, address, client: Client::new(address), stop: stop.drop_guard(), task }
    }

    pub fn push(&self, blocks: impl IntoIterator<Item = Block>) {
        blocks.into_iter().for_each(|block| self.hub.push(block));
    }

    /// Asks it to stop at once, and returns what waits for its end.
    pub fn stop(self) -> impl Future<Output = ()> {
        drop(self.stop);
        async { soon(self.task).await.unwrap() }
    }
}
