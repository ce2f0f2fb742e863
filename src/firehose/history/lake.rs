//! History with no block storage: each block is made from its ledger when it is asked for.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::{History, HistoryError, HistoryStream, RecentBlock};
use crate::block::Block;
use crate::source::{self, LedgerRange, Source, SourceFault};

/// The history of a seekable source, such as a data lake.
#[derive(Clone)]
pub struct LakeHistory {
    source: Arc<dyn Source>,
    /// What the source was last seen to hold. Asking it again would double the wait for a first block.
    seen: Arc<Mutex<Option<RangeInclusive<u64>>>>,
}

impl LakeHistory {
    /// The history of `source`, which must be [seekable](Source::is_seekable) and know what is
    /// [available](Source::available).
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, seen: Arc::default() }
    }

    async fn available(&self) -> Result<Option<RangeInclusive<u64>>, HistoryError> {
        let range = self.source.available().await?.map(|range| (*range.start()).into()..=(*range.end()).into());
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&range);
        Ok(range)
    }

    /// The part of a range that can be read without waiting, if it begins with `first`.
    async fn readable(&self, first: u64, last: u64) -> Result<Option<LedgerRange>, HistoryError> {
        let holds_first = |range: &RangeInclusive<u64>| range.contains(&first);
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner).clone().filter(holds_first);
        let held = if seen.is_some() { seen } else { self.available().await?.filter(holds_first) };
        let Some(held) = held else { return Ok(None) };
        Ok(Some(LedgerRange { first: first.try_into()?, last: Some(last.min(*held.end()).try_into()?) }))
    }
}

#[async_trait]
impl History for LakeHistory {
    async fn lowest(&self, from: u64) -> Result<Option<u64>, HistoryError> {
        Ok(self.available().await?.filter(|range| from <= *range.end()).map(|range| from.max(*range.start())))
    }

    async fn highest(&self, from: u64) -> Result<Option<u64>, HistoryError> {
        Ok(self.available().await?.map(|range| *range.end()).filter(|highest| from <= *highest))
    }

    fn read(&self, first: u64, last: u64) -> HistoryStream<Block> {
        let lake = self.clone();
        Box::pin(async_stream::try_stream! {
            let Some(range) = lake.readable(first, last).await? else { return };
            let mut ledgers = source::read(&*lake.source, range, None);
            while let Some(ledger) = ledgers.next().await {
                if ledger.as_ref().is_err_and(|error| matches!(*error.fault, SourceFault::Missing(_))) {
                    return;
                }
                yield Block::from(&ledger?);
            }
        })
    }

    fn recent(&self, first: u64, last: u64) -> HistoryStream<RecentBlock> {
        let lake = self.clone();
        let blocks = futures::stream::once(async move {
            let oldest = lake.seen.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(|range| *range.start());
            lake.read(first.max(oldest.unwrap_or_default()), last)
        });
        blocks.flatten().map_ok(|block| RecentBlock { block, is_final: true }).boxed()
    }

    async fn forked(&self, _number: u64, _id: &str) -> Result<Option<Block>, HistoryError> {
        Ok(None)
    }
}

impl fmt::Display for LakeHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
