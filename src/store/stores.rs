//! The three stores together, read as one chain.

use std::fmt;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, future, stream};

use super::merged::bundle_end;
use super::one_block::pick;
use super::tip::Tip;
use super::{FILES_AT_ONCE, MergedStore, OneBlockFile, OneBlockStore, Result, StoreStream};
use crate::block::Block;
use crate::storage::Storage;

/// A chain's stores. It is cheap to clone, and displays as the merged store's location.
#[derive(Clone, Debug)]
pub struct BlockStores {
    /// Final blocks, in bundles.
    pub merged: MergedStore,
    /// The newest blocks, and those that do not fill a bundle yet.
    pub one_blocks: OneBlockStore,
    /// Blocks that the chain left behind.
    pub forked: OneBlockStore,
}

impl BlockStores {
    /// The stores in firecore's data directory `data_dir`, which need not exist yet.
    pub fn in_folder(data_dir: &Path) -> Result<Self> {
        let part = |name: &str| Storage::local(&data_dir.join("storage").join(name));
        Ok(Self {
            merged: MergedStore::new(part("merged-blocks")?),
            one_blocks: OneBlockStore::new(part("one-blocks")?),
            forked: OneBlockStore::new(part("forked-blocks")?),
        })
    }

    /// Whether each store has a place of its own, as it must.
    pub fn are_apart(&self) -> bool {
        let place = |storage: &Storage| storage.folder().map_or_else(|| storage.to_string().into(), Path::to_owned);
        let [merged, one_blocks, forked] = self.storages().map(place);
        merged != one_blocks && merged != forked && one_blocks != forked
    }

    pub(super) fn storages(&self) -> [&Storage; 3] {
        [&self.merged.storage, &self.one_blocks.storage, &self.forked.storage]
    }

    /// The lowest block held at or above `from`.
    pub async fn lowest(&self, from: u64) -> Result<Option<u64>> {
        // One-block files come first here and below, since blocks move from them into bundles.
        let loose = self.one_blocks.files(from, u64::MAX).try_next().await?.map(|file| file.number);
        let bundled = match self.merged.bases(from).try_next().await? {
            Some(base) => self.merged.first_of_bundle(base).await?.map(|block| block.number.max(from)),
            None => None,
        };
        Ok(loose.into_iter().chain(bundled).min())
    }

    /// The highest block held, if that is at or above `from`.
    pub async fn highest(&self, from: u64) -> Result<Option<u64>> {
        let loose = self.one_blocks.files(from, u64::MAX).try_fold(None, |_, file| future::ok(Some(file.number)));
        let loose = loose.await?;
        let bases = self.merged.bases(loose.unwrap_or(from));
        Ok(loose.max(bases.try_fold(None, |_, base| future::ok(Some(bundle_end(base)))).await?))
    }

    /// The chain's blocks from `first` to `last`, from bundles or else from one-block files, up to the first that
    /// both lack. Each links to the one before.
    pub fn read(&self, first: u64, last: u64) -> StoreStream<Block> {
        let stores = self.clone();
        Box::pin(async_stream::try_stream! {
            let (mut due, mut tip) = (first, None::<Tip>);
            // Bundles are tried again after one-block files, which may have been merged and removed meanwhile.
            let mut fruitless = 0;
            for from_bundles in [true, false].into_iter().cycle() {
                if due > last || fruitless == 3 {
                    return;
                }
                let mut blocks = match from_bundles {
                    true => stores.merged.read(due, last),
                    false => stores.loose_run(due, last.min(bundle_end(due)), tip.as_ref()).await?,
                };
                fruitless += 1;
                while let Some(block) = blocks.try_next().await? {
                    tip.iter().try_for_each(|tip| tip.check_child(&block, &stores))?;
                    (due, tip, fruitless) = (due + 1, Some(Tip::of(&block)), 0);
                    yield block;
                }
            }
        })
    }

    /// Block `number` with the id `id`, from the forked or the one-block store.
    pub async fn find_unmerged(&self, number: u64, id: &str) -> Result<Option<Block>> {
        match self.one_blocks.find(number, id).await? {
            Some(block) => Ok(Some(block)),
            None => self.forked.find(number, id).await,
        }
    }

    async fn loose_run(&self, first: u64, last: u64, tip: Option<&Tip>) -> Result<StoreStream<Block>> {
        let files: Vec<_> = self.one_blocks.files(first, last.saturating_add(1)).try_collect().await?;
        let start = pick(&files, first, tip.map(|tip| tip.id.as_str()));
        let run = std::iter::successors(start, |file| pick(&files, file.number + 1, Some(&file.id)));
        let blocks = self.read_files(run.take_while(|file| file.number <= last).cloned().collect());
        Ok(blocks.try_take_while(|block| future::ok(block.is_some())).try_filter_map(future::ok).boxed())
    }

    /// The block of each one-block file, or `None` for one that is gone.
    pub(super) fn read_files(&self, files: Vec<OneBlockFile>) -> StoreStream<Option<Block>> {
        let store = self.one_blocks.clone();
        let read = move |file| {
            let store = store.clone();
            async move { store.read(&file).await }
        };
        stream::iter(files).map(read).buffered(FILES_AT_ONCE).boxed()
    }
}

impl fmt::Display for BlockStores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.merged.fmt(f)
    }
}
