//! The merged store. A *bundle* holds the blocks from its *base*, a multiple of 100, to the next base.
//! A *short* one lacks blocks at its start, as a store's first may.

mod write;

use std::fmt;

use futures::{StreamExt, TryStreamExt};

pub use self::write::BundleWriter;
use super::listing::{self, EXTENSION};
use super::tip::Tip;
use super::{Result, StoreError, StoreStream, dbin};
use crate::block::Block;
use crate::storage::{Download, Storage};

/// The blocks in a whole bundle.
pub const BUNDLE_BLOCKS: u64 = 100;

/// The base of the bundle that block `number` belongs in.
pub fn bundle_base(number: u64) -> u64 {
    number - number % BUNDLE_BLOCKS
}

/// The last block of the bundle that block `number` belongs in.
pub(super) fn bundle_end(number: u64) -> u64 {
    bundle_base(number).saturating_add(BUNDLE_BLOCKS - 1)
}

/// A folder of bundles. It is cheap to clone, and displays as its location without secrets.
#[derive(Clone, Debug)]
pub struct MergedStore {
    pub(super) storage: Storage,
}

impl MergedStore {
    /// The bundles in `storage`.
    pub fn new(storage: Storage) -> Self {
        Self { storage }
    }

    /// The bases of the bundles, in order, from that of block `from` on.
    pub fn bases(&self, from: u64) -> StoreStream<u64> {
        listing::without_strays(self.entries(from))
    }

    /// Like [`bases`](Self::bases), with a [`StoreError::Stray`] for each other file, after which it goes on.
    pub fn entries(&self, from: u64) -> StoreStream<u64> {
        listing::entries(&self.storage, bundle_base(from), |name| {
            listing::parse_number(name.strip_suffix(EXTENSION)?).filter(|base| bundle_base(*base) == *base)
        })
    }

    /// How messages name the bundle of block `number`.
    pub fn describe(&self, number: u64) -> String {
        self.storage.describe(&file_name(number))
    }

    /// Whether the bundle of block `number` exists.
    pub async fn has_bundle(&self, number: u64) -> Result<bool> {
        Ok(self.storage.contains(&file_name(number)).await?)
    }

    /// All of the bundle that block `number` belongs in, if it exists. Its order, links and end are checked.
    pub async fn bundle(&self, number: u64) -> Result<Option<StoreStream<Block>>> {
        let content = self.storage.download(&file_name(number)).await?;
        Ok(content.map(|content| self.decode(number, content, Tip::check_child)))
    }

    /// Like [`bundle`](Self::bundle), but its blocks need not link.
    pub async fn bundle_as_stored(&self, number: u64) -> Result<Option<StoreStream<Block>>> {
        let content = self.storage.download(&file_name(number)).await?;
        Ok(content.map(|content| self.decode(number, content, Tip::check_order)))
    }

    /// The first block of the bundle that block `number` belongs in.
    pub async fn first_of_bundle(&self, number: u64) -> Result<Option<Block>> {
        match self.bundle(number).await? {
            Some(mut blocks) => blocks.try_next().await,
            None => Ok(None),
        }
    }

    /// Block `number`.
    pub async fn block(&self, number: u64) -> Result<Option<Block>> {
        self.read(number, number).try_next().await
    }

    /// The blocks from `first` to `last`, up to the first that the store lacks. Each links to the one before.
    pub fn read(&self, first: u64, last: u64) -> StoreStream<Block> {
        let store = self.clone();
        Box::pin(async_stream::try_stream! {
            let (mut due, mut tip) = (first, None::<Tip>);
            while due <= last {
                let Some(mut blocks) = store.bundle(due).await? else { return };
                while let Some(block) = blocks.try_next().await? {
                    if block.number > due {
                        return;
                    }
                    if block.number == due {
                        tip.iter().try_for_each(|tip| tip.check_child(&block, &store.describe(due)))?;
                        tip = Some(Tip::of(&block));
                        yield block;
                        if due == last {
                            return;
                        }
                        due += 1;
                    }
                }
            }
        })
    }

    fn decode(
        &self,
        number: u64,
        content: Download,
        check: fn(&Tip, &Block, &dyn fmt::Display) -> Result<()>,
    ) -> StoreStream<Block> {
        let (file, base, end) = (self.describe(number), bundle_base(number), bundle_end(number));
        let mut blocks = dbin::decode(file.clone(), content);
        let checked = async_stream::try_stream! {
            let damaged = |cause: String| StoreError::Damaged { file: file.clone(), cause };
            let mut tip = None::<Tip>;
            while let Some(block) = blocks.try_next().await? {
                if !(base..=end).contains(&block.number) {
                    Err(damaged(format!("it holds block {}, but is the bundle of {base} to {end}", block.number)))?;
                }
                tip.iter().try_for_each(|tip| check(tip, &block, &file))?;
                // The checksum follows the last block, and a reader that has that one asks for no more.
                if block.number == end && blocks.try_next().await?.is_some() {
                    Err(damaged(format!("it goes on after its last block, {end}")))?;
                }
                let number = tip.insert(Tip::of(&block)).number;
                yield block;
                if number == end {
                    return;
                }
            }
            Err(damaged(tip.map_or("it holds no block".into(), |tip| format!("it ends at block {}", tip.number))))?;
        };
        checked.boxed()
    }
}

impl fmt::Display for MergedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.fmt(f)
    }
}

fn file_name(number: u64) -> String {
    format!("{:010}{EXTENSION}", bundle_base(number))
}
