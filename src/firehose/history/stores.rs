//! History from firecore's block stores.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::{History, HistoryError, HistoryStream, RecentBlock};
use crate::block::Block;
use crate::store::{BUNDLE_BLOCKS, BlockStores, bundle_base};

/// More bundles than this are bisected, not listed. It is under one page of a listing.
const LISTED_BUNDLES: usize = 900;

#[async_trait]
impl History for BlockStores {
    async fn lowest(&self, from: u64) -> Result<Option<u64>, HistoryError> {
        Ok(Self::lowest(self, from).await?)
    }

    async fn highest(&self, from: u64) -> Result<Option<u64>, HistoryError> {
        // All of mainnet has 600,000 bundles, which an object store takes minutes to list.
        let (mut low, mut high) = (from, u64::from(u32::MAX));
        if from == 0
            && self.one_blocks.files(from, u64::MAX).try_next().await?.is_none()
            && self.merged.bases(from).skip(LISTED_BUNDLES).next().await.is_some()
        {
            while high.saturating_sub(low) > LISTED_BUNDLES as u64 * BUNDLE_BLOCKS {
                let middle = bundle_base(low.midpoint(high));
                match self.merged.bases(middle).try_next().await? {
                    Some(base) => low = base,
                    None => high = middle,
                }
            }
        }
        Ok(Self::highest(self, low).await?)
    }

    fn read(&self, first: u64, last: u64) -> HistoryStream<Block> {
        Self::read(self, first, last).err_into().boxed()
    }

    fn recent(&self, first: u64, last: u64) -> HistoryStream<RecentBlock> {
        let stores = self.clone();
        Box::pin(async_stream::try_stream! {
            // A short bundle may begin above `first`.
            let Some(mut due) = Self::lowest(&stores, first).await? else { return };
            let mut bundled = stores.merged.read(due, last);
            while let Some(block) = bundled.try_next().await? {
                due = block.number + 1;
                yield RecentBlock { block, is_final: true };
            }
            let mut files: Vec<_> = stores.one_blocks.files(due, last).try_collect().await?;
            files.dedup_by(|file, copy| (file.number, &file.id) == (copy.number, &copy.id));
            for file in files {
                if let Some(block) = stores.one_blocks.read(&file).await? {
                    yield RecentBlock { block, is_final: false };
                }
            }
        })
    }

    async fn forked(&self, number: u64, id: &str) -> Result<Option<Block>, HistoryError> {
        // A file's name has only the end of an id.
        Ok(self.find_unmerged(number, id).await?.filter(|block| block.id == id))
    }
}
