//! Block ranges as firecore's tools write them, and the stored blocks within one.

use std::str::FromStr;

use firestellar::block::Block;
use firestellar::store::{MergedStore, OneBlockStore, StoreStream};
use futures::{TryStreamExt, future};

pub(super) const RANGE_HELP: &str = "A:B for the blocks from A to just before B, A:+COUNT, or A for one block";

/// At least one block.
#[derive(Clone, Copy)]
pub(super) struct BlockRange {
    pub(super) first: u64,
    pub(super) last: u64,
}

impl FromStr for BlockRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| {
            let number = text.trim().replace('_', "").parse::<u32>();
            number.map(u64::from).map_err(|_| format!("expected {RANGE_HELP}"))
        };
        let (first, end) = text.trim().split_once(':').unwrap_or((text, ""));
        let first = if first.is_empty() && !end.is_empty() { 0 } else { number(first)? };
        let end = match end.trim().strip_prefix('+') {
            Some(count) => first + number(count)?,
            None if end.is_empty() => first + 1,
            None => number(end)?,
        };
        if end <= first {
            return Err(format!("it holds no block, since its end is left out: expected {RANGE_HELP}"));
        }
        Ok(Self { first, last: end - 1 })
    }
}

impl BlockRange {
    pub(super) fn contains(self, number: u64) -> bool {
        (self.first..=self.last).contains(&number)
    }

    /// Those of its blocks that `store` holds, in order, whether or not they link.
    pub(super) fn in_bundles(self, store: MergedStore) -> StoreStream<Block> {
        let bases = store.bases(self.first).try_take_while(move |base| future::ok(*base <= self.last));
        let bundles = bases.try_filter_map(move |base| {
            let store = store.clone();
            async move { store.bundle_as_stored(base).await }
        });
        let blocks = bundles.try_flatten().try_take_while(move |block| future::ok(block.number <= self.last));
        Box::pin(blocks.try_filter(move |block| future::ready(self.contains(block.number))))
    }

    /// The same for one-block files. Of several files for a number, the first counts.
    pub(super) fn in_files(self, store: OneBlockStore) -> StoreStream<Block> {
        let mut previous = None;
        let files = store.files(self.first, self.last);
        let firsts = files.try_filter(move |file| future::ready(previous.replace(file.number) != Some(file.number)));
        Box::pin(firsts.try_filter_map(move |file| {
            let store = store.clone();
            async move { store.read(&file).await }
        }))
    }
}
