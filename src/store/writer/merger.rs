//! Tidies the one-block store: merges what fills a bundle, moves forks aside, and removes what is old.
//! It goes by what the stores hold now, so it may be cut off at any point, or run beside another.

use std::sync::Arc;

use futures::TryStreamExt;

use super::guard;
use super::plan::Plan;
use crate::store::merged::bundle_end;
use crate::store::one_block::{at, pick};
use crate::store::tip::Tip;
use crate::store::{BUNDLE_BLOCKS, BlockStores, BundleWriter, OneBlockFile, Result, bundle_base};

pub(super) struct Merger {
    pub(super) stores: BlockStores,
    pub(super) plan: Arc<Plan>,
    /// The last block that the writer has taken.
    pub(super) tip: Option<Tip>,
    pub(super) keep_forks_for: u64,
}

impl Merger {
    pub(super) async fn tidy(self) -> Result<()> {
        let files = loop {
            let files: Vec<_> = self.stores.one_blocks.files(0, u64::MAX).try_collect().await?;
            let mut completed_short = false;
            for group in by_bundle(&files) {
                completed_short |= self.merge(bundle_base(group[0].number), &files).await?;
            }
            // The bundle below a short one has been waiting for it.
            if !completed_short {
                break files;
            }
        };
        for group in by_bundle(&files) {
            self.clear(group).await?;
        }
        self.prune_forks().await
    }

    /// Merges the bundle at `base`, if `files` hold all that it lacks. Says whether a short bundle was made longer.
    async fn merge(&self, base: u64, files: &[OneBlockFile]) -> Result<bool> {
        let merged = &self.stores.merged;
        let (held, end) = (merged.first_of_bundle(base).await?, bundle_end(base));
        let top = match &held {
            Some(first) if first.number == base => None,
            Some(first) => Some(Tip::before(first)),
            None => self.last_of_new_bundle(end, files).await?,
        };
        let Some(top) = top else { return Ok(false) };
        let find = |number: u64, id: &str| at(files, number).iter().find(|file| number >= base && file.is(id));
        let mut chain: Vec<_> =
            std::iter::successors(find(top.number, &top.id), |file| find(file.number.checked_sub(1)?, &file.parent_id))
                .cloned()
                .collect();
        chain.reverse();
        let Some(start) = chain.first().cloned() else { return Ok(false) };
        if start.number > base && !starts_store(&self.stores, start.number).await? {
            return Ok(false);
        }

        let mut blocks = self.stores.read_files(chain);
        // A file is gone only if another writer has merged it.
        let Some(Some(first)) = blocks.try_next().await? else { return Ok(false) };
        if base > 0 && !at(files, start.number - 1).iter().any(|file| start.follows(&file.id)) {
            guard::check_bundled(&self.stores, &Tip::before(&first)).await?;
        }
        let mut bundle = BundleWriter::start(merged, first).await?;
        while let Some(block) = blocks.try_next().await? {
            let Some(block) = block else { return Ok(false) };
            bundle.push(block).await?;
        }
        let mut rest = merged.read(top.number + 1, end);
        while let Some(block) = rest.try_next().await? {
            bundle.push(block).await?;
        }
        super::publish(bundle).await?;
        Ok(held.is_some())
    }

    /// The block that a missing bundle must end in, if that bundle may be written.
    async fn last_of_new_bundle(&self, end: u64, files: &[OneBlockFile]) -> Result<Option<Tip>> {
        let is_to_come = self.plan.gap_of(end).is_some() && self.tip.as_ref().is_none_or(|tip| tip.number < end);
        if is_to_come || at(files, end).is_empty() {
            return Ok(None);
        }
        Ok(match self.stores.merged.first_of_bundle(end + 1).await? {
            // Below a short bundle there must stay a hole, or no listing would show that blocks are missing.
            Some(next) => (next.number == end + 1).then(|| Tip::before(&next)),
            None => (self.tip.clone().filter(|tip| tip.number == end))
                .or_else(|| pick(files, end, None).map(|file| Tip { number: end, id: file.id.clone() })),
        })
    }

    /// Deals with the files of one bundle's blocks, once the bundle exists and has been read back whole.
    async fn clear(&self, files: &[OneBlockFile]) -> Result<()> {
        let BlockStores { merged, one_blocks, forked } = &self.stores;
        let number = files[0].number;
        // Servers pass from bundles to the live feed through the files of the last bundle.
        let are_old = merged.has_bundle(number + BUNDLE_BLOCKS).await?;
        let is_one_chain = files.is_sorted_by(|a, b| b.id == a.id || b.follows(&a.id));
        let ends_at_tip = files.last().zip(self.tip.as_ref()).is_some_and(|(file, tip)| file.is(&tip.id));
        if !are_old && is_one_chain && ends_at_tip {
            return Ok(());
        }
        let Some(mut blocks) = merged.bundle(number).await? else { return Ok(()) };
        let (mut copies, mut forks) = (Vec::new(), Vec::new());
        while let Some(block) = blocks.try_next().await? {
            for file in at(files, block.number) {
                if file.is(&block.id) { copies.push(file) } else { forks.push(file) }
            }
        }
        for file in forks {
            tracing::info!("block {} in {} is off the chain: moving it to {forked}", file.number, file.name);
            one_blocks.move_to(file, forked).await?;
        }
        if are_old { one_blocks.remove(copies).await } else { Ok(()) }
    }

    async fn prune_forks(&self) -> Result<()> {
        let open_base = self.tip.as_ref().map(|tip| bundle_base(tip.number + 1));
        let Some(last) = open_base.and_then(|base| base.checked_sub(self.keep_forks_for)) else { return Ok(()) };
        let old: Vec<_> = self.stores.forked.files(0, last).try_collect().await?;
        self.stores.forked.remove(&old).await
    }
}

/// Whether the stores hold nothing below block `number`, so that its bundle may start there.
pub(super) async fn starts_store(stores: &BlockStores, number: u64) -> Result<bool> {
    Ok(stores.lowest(0).await?.is_none_or(|lowest| lowest >= number))
}

fn by_bundle(files: &[OneBlockFile]) -> Vec<&[OneBlockFile]> {
    files.chunk_by(|a, b| bundle_base(a.number) == bundle_base(b.number)).collect()
}
