//! Writing a bundle. It is compressed on a thread of its own as its blocks come, and never replaces a longer one.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;

use super::{MergedStore, bundle_end, file_name};
use crate::block::Block;
use crate::store::tip::Tip;
use crate::store::{Result, StoreError, StoreStream, dbin};

/// How far blocks may run ahead of compression. While one bundle is behind, the next starts on another core.
const WAITING_BYTES: usize = 96 << 20;

/// A conflict means that another writer got further, which it can do only so often.
const MAX_CONFLICTS: usize = 100;

/// A bundle being written. Nothing is stored until it is [finished](Self::finish).
pub struct BundleWriter {
    store: MergedStore,
    first: u64,
    tip: Tip,
    bytes: usize,
    room: Arc<Semaphore>,
    blocks: mpsc::UnboundedSender<(Block, Option<OwnedSemaphorePermit>)>,
    compressed: JoinHandle<io::Result<Bytes>>,
}

impl BundleWriter {
    /// Starts the bundle of `store` whose first block is `block`.
    pub async fn start(store: &MergedStore, block: Block) -> Result<Self> {
        Self::start_within(store, block, Self::room()).await
    }

    /// The room for waiting blocks, which the bundles of one writer share.
    pub(in crate::store) fn room() -> Arc<Semaphore> {
        Arc::new(Semaphore::new(WAITING_BYTES))
    }

    pub(in crate::store) async fn start_within(
        store: &MergedStore,
        block: Block,
        room: Arc<Semaphore>,
    ) -> Result<Self> {
        let (blocks, mut waiting) = mpsc::unbounded_channel();
        let compressed = tokio::task::spawn_blocking(move || {
            let mut encoder = dbin::Encoder::new(None)?;
            while let Some((block, _room)) = waiting.blocking_recv() {
                encoder.push(&block)?;
            }
            encoder.finish()
        });
        let (store, first, tip) = (store.clone(), block.number, Tip::of(&block));
        let mut bundle = Self { store, first, tip, bytes: 0, room, blocks, compressed };
        bundle.send(block).await;
        Ok(bundle)
    }

    /// Adds the next block.
    pub async fn push(&mut self, block: Block) -> Result<()> {
        self.tip.check_child(&block, &self.store)?;
        self.tip = Tip::of(&block);
        self.send(block).await;
        Ok(())
    }

    /// Whether it has its last block.
    pub fn is_complete(&self) -> bool {
        self.tip.number == bundle_end(self.first)
    }

    /// The size of its blocks before compression.
    pub(in crate::store) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Stores the bundle, which must be complete, unless the store has it from the same block or an earlier one.
    /// Says whether it did.
    pub async fn finish(self) -> Result<bool> {
        let (store, first, tip) = (self.store.clone(), self.first, self.tip.clone());
        if !self.is_complete() {
            return Err(StoreError::Order { place: store.describe(first), due: bundle_end(first), found: tip.number });
        }
        let (name, content) = (file_name(first), self.compress().await?);
        for _ in 0..MAX_CONFLICTS {
            if store.storage.create(&name, content.clone()).await? {
                return Ok(true);
            }
            let Some(held) = store.storage.read(&name, u64::MAX).await? else { continue };
            if first_if_ending_in(&store, held.clone(), &tip).await? <= first {
                return Ok(false);
            }
            if store.storage.swap(&name, held, content.clone()).await? {
                return Ok(true);
            }
        }
        Err(store.storage.error(&name, &io::Error::other("it keeps changing while it is written")).into())
    }

    /// Gives the blocks back.
    pub(in crate::store) async fn unpack(self) -> Result<StoreStream<Block>> {
        let file = self.store.describe(self.first);
        Ok(dbin::decode(file, stream::iter([Ok(self.compress().await?)]).boxed()))
    }

    async fn send(&mut self, block: Block) {
        let bytes = block.encoded_len();
        self.bytes += bytes;
        let room = self.room.clone().acquire_many_owned(bytes.min(WAITING_BYTES) as u32).await.ok();
        // If compression has failed, finishing says why.
        _ = self.blocks.send((block, room));
    }

    async fn compress(self) -> Result<Bytes> {
        drop(self.blocks);
        Ok(self.compressed.await?.map_err(|error| self.store.storage.error(&file_name(self.first), &error))?)
    }
}

/// The number of the first block in the bundle `held`, which must be of the chain that ends in `tip`.
async fn first_if_ending_in(store: &MergedStore, held: Bytes, tip: &Tip) -> Result<u64> {
    let mut blocks = store.decode(tip.number, stream::iter([Ok(held)]).boxed(), Tip::check_child);
    let mut first = tip.number;
    while let Some(block) = blocks.try_next().await? {
        first = first.min(block.number);
        if block.number == tip.number && block.id != tip.id {
            let cause = format!("its block {} is {:?}, but ours is {:?}", tip.number, block.id, tip.id);
            return Err(StoreError::OtherChain { place: store.describe(first), cause });
        }
    }
    Ok(first)
}
