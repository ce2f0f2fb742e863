//! firecore's reader and merger in one. Behind the tip, blocks go straight into bundles. At the tip, and wherever a
//! range does not fill a bundle, they are *loose*: one-block files, which are merged once they fill one.

mod fill;
mod guard;
mod merger;
mod plan;
mod tasks;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use prost::Message;
use tokio::sync::Semaphore;

use self::guard::Witness;
use self::merger::Merger;
use self::plan::{ENDLESS, Plan};
use self::tasks::Tasks;
use super::merged::bundle_end;
use super::tip::Tip;
use super::{BUNDLE_BLOCKS, BlockStores, BundleWriter, FILES_AT_ONCE, Result, Suffix, bundle_base};
use crate::block::Block;
use crate::network::Network;
use crate::source::LedgerRange;

/// A block this young is at the tip. It spans the two bundles whose one-block files firecore's servers start from.
const TIP_AGE: Duration = Duration::from_secs(20 * 60);

const BUNDLES_AT_ONCE: usize = 8;
/// Counted before compression, which leaves about a tenth.
const BUNDLE_BYTES_AT_ONCE: usize = 400 << 20;
const FILE_BYTES_AT_ONCE: usize = 64 << 20;

/// The settings of a [`StoreWriter`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriterOptions {
    /// Ends the names of this writer's one-block files.
    pub suffix: Suffix,
    /// Forked blocks are removed once they are this many blocks below the open bundle.
    pub keep_forks_for: u64,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self { suffix: Suffix::default(), keep_forks_for: 50_000 }
    }
}

/// Writes the blocks of a range that the stores lack. Let it [`fill`](Self::fill) them from a source, or
/// [`push`](Self::push) blocks and [`finish`](Self::finish). After an error, drop it.
///
/// Dropping or killing it at any moment leaves stores that the next writer carries on from.
pub struct StoreWriter {
    stores: BlockStores,
    options: WriterOptions,
    range: LedgerRange,
    plan: Arc<Plan>,
    witnesses: Vec<Witness>,
    /// The last block taken.
    tip: Option<Tip>,
    /// The bundle that blocks go straight into.
    bundle: Option<BundleWriter>,
    /// Whether the source has paused since the last block, as it does at the tip.
    paused: bool,
    writes_started: u64,
    waiting_room: Arc<Semaphore>,
    bundles: Tasks,
    files: Tasks,
    merger: Tasks,
}

impl StoreWriter {
    /// Finds what `stores` lack of `range`, and checks the files where writing will resume.
    pub async fn open(stores: BlockStores, range: LedgerRange, options: WriterOptions) -> Result<Self> {
        for storage in stores.storages() {
            storage.sweep().await?;
        }
        let files: Vec<_> = stores.one_blocks.entries(0).try_collect().await?;
        let plan = Plan::survey(&stores, range, &files).await?;
        let witnesses = Witness::gather(&stores, plan.nearest_bundle, &files).await?;
        Ok(Self {
            stores,
            options,
            range,
            plan: Arc::new(plan),
            witnesses,
            tip: None,
            bundle: None,
            paused: false,
            writes_started: 0,
            waiting_room: BundleWriter::room(),
            bundles: Tasks::new(BUNDLES_AT_ONCE, BUNDLE_BYTES_AT_ONCE),
            files: Tasks::new(FILES_AT_ONCE, FILE_BYTES_AT_ONCE),
            merger: Tasks::new(1, 1),
        })
    }

    /// Where a range should start to carry on from the newest blocks of `stores`, if they hold any.
    /// It is a little below those, since a writer that was killed may have left holes there.
    pub async fn latest_start(stores: &BlockStores) -> Result<Option<u32>> {
        let Some(highest) = stores.highest(0).await? else { return Ok(None) };
        let unsettled = (BUNDLES_AT_ONCE as u64 + 2) * BUNDLE_BLOCKS;
        Ok(stores.lowest(highest.saturating_sub(unsettled)).await?.and_then(|first| first.try_into().ok()))
    }

    /// The parts of the range that the stores lacked when the writer was opened, in order.
    pub fn missing(&self) -> Vec<LedgerRange> {
        let last = |end: u64| (end < ENDLESS).then_some(end as u32);
        self.plan.gaps.iter().map(|gap| LedgerRange { first: *gap.start() as u32, last: last(*gap.end()) }).collect()
    }

    /// Refuses stores whose transactions are from another network than `network`.
    pub fn check_network(&mut self, network: &Network) -> Result<()> {
        self.witnesses.drain(..).try_for_each(|witness| witness.check(network))
    }

    /// Takes the next block, which must be final. One that is not [missing](Self::missing) is passed over.
    /// It waits only while too much is on its way; a write that fails is reported by a later call.
    pub async fn push(&mut self, block: Block) -> Result<()> {
        let Some(gap_end) = self.plan.gap_of(block.number).map(|gap| *gap.end()) else { return Ok(()) };
        for tasks in [&mut self.bundles, &mut self.files, &mut self.merger] {
            tasks.check().await?;
        }
        let tip = Tip::of(&block);
        let continues = self.tip.as_ref().filter(|last| last.number + 1 == block.number);
        let starts_run = continues.is_none();
        match continues {
            Some(last) => last.check_child(&block, &self.stores)?,
            None => {
                self.loosen().await?;
                guard::check_start(&self.stores, &block).await?;
            }
        }
        if block.number == gap_end {
            guard::check_end(&self.stores, &tip).await?;
        }
        let is_first = self.tip.replace(tip).is_none();

        let (number, end) = (block.number, bundle_end(block.number));
        let at_tip = std::mem::take(&mut self.paused) || is_young(&block);
        if at_tip {
            self.loosen().await?;
        }
        if let Some(bundle) = &mut self.bundle {
            bundle.push(block).await?;
        } else if !at_tip && self.may_start_bundle(number, starts_run, gap_end).await? {
            self.bundle =
                Some(BundleWriter::start_within(&self.stores.merged, block, self.waiting_room.clone()).await?);
        } else {
            self.write_loose(block).await?;
        }

        let ends_loose_run = self.bundle.is_none() && (number == end || number == gap_end);
        if let Some(bundle) = self.bundle.take_if(|bundle| bundle.is_complete()) {
            // Bundles must not run ahead of a one-block file that is stuck, or `latest_start` would miss its hole.
            self.merger.join().await?;
            self.after_first_write().await?;
            self.bundles.spawn(bundle.bytes(), publish(bundle)).await?;
        }
        if is_first {
            // The merger would take this write over, and the next write must not wait for all its work.
            self.files.join().await?;
        }
        if is_first || ends_loose_run { self.tidy().await } else { Ok(()) }
    }

    /// Stores every block taken so far. Call it when the source pauses: the rest of the bundle is then loose.
    pub async fn flush(&mut self) -> Result<()> {
        self.pause().await?;
        self.settle().await
    }

    /// Stores every block taken, and merges and removes one-block files where that is due.
    pub async fn finish(mut self) -> Result<()> {
        if let Some(tip) = self.tip.as_ref().filter(|tip| self.plan.gap_of(tip.number + 1).is_some()) {
            guard::check_end(&self.stores, tip).await?;
        }
        self.flush().await?;
        self.tidy().await?;
        self.merger.join().await
    }

    /// Whether blocks from `number` on can go straight into a bundle, in a gap that ends at `gap_end`.
    async fn may_start_bundle(&mut self, number: u64, starts_run: bool, gap_end: u64) -> Result<bool> {
        let end = bundle_end(number);
        if gap_end < end
            || number > bundle_base(number) && !(starts_run && merger::starts_store(&self.stores, number).await?)
        {
            return Ok(false);
        }
        // Below a short bundle there must stay a hole. Another writer may have made one since this was opened.
        let is_near_gap_end = gap_end < end + BUNDLE_BLOCKS;
        let next = if is_near_gap_end { self.stores.merged.first_of_bundle(end + 1).await? } else { None };
        Ok(next.is_none_or(|next| next.number == end + 1))
    }

    async fn pause(&mut self) -> Result<()> {
        self.paused = self.tip.is_some();
        self.loosen().await
    }

    /// Waits for the writes that are on their way. They go on if this is cancelled.
    async fn settle(&mut self) -> Result<()> {
        tokio::try_join!(self.files.join(), self.bundles.join(), self.merger.join()).map(drop)
    }

    /// Turns the unfinished bundle into one-block files.
    async fn loosen(&mut self) -> Result<()> {
        let Some(bundle) = self.bundle.take() else { return Ok(()) };
        let mut blocks = bundle.unpack().await?;
        while let Some(block) = blocks.try_next().await? {
            self.write_loose(block).await?;
        }
        Ok(())
    }

    async fn write_loose(&mut self, block: Block) -> Result<()> {
        let (store, suffix) = (self.stores.one_blocks.clone(), self.options.suffix.clone());
        let bytes = block.encoded_len();
        let write = async move {
            store.write(block, &suffix).await?;
            metrics::counter!("firestellar_store_one_block_files_total").increment(1);
            Ok(())
        };
        self.after_first_write().await?;
        self.files.spawn(bytes, write).await
    }

    /// Comes before each write. None may overtake the first, as a server takes the lowest block for the chain's start.
    async fn after_first_write(&mut self) -> Result<()> {
        self.writes_started += 1;
        if self.writes_started == 2 {
            tokio::try_join!(self.files.join(), self.bundles.join())?;
        }
        Ok(())
    }

    /// Runs the merger in the background, after the one-block files that are on their way.
    async fn tidy(&mut self) -> Result<()> {
        let (stores, plan, tip) = (self.stores.clone(), self.plan.clone(), self.tip.clone());
        let merger = Merger { stores, plan, tip, keep_forks_for: self.options.keep_forks_for };
        let mut files = self.files.split_off();
        let tidy = async move {
            files.join().await?;
            merger.tidy().await
        };
        self.merger.spawn(1, tidy).await
    }
}

async fn publish(bundle: BundleWriter) -> Result<()> {
    if bundle.finish().await? {
        metrics::counter!("firestellar_store_bundles_total").increment(1);
    }
    Ok(())
}

fn is_young(block: &Block) -> bool {
    let closed = block.timestamp.and_then(|timestamp| SystemTime::try_from(timestamp).ok());
    let distance = closed.map(|closed| closed.elapsed().unwrap_or_else(|ahead| ahead.duration()));
    distance.is_some_and(|distance| distance < TIP_AGE)
}
