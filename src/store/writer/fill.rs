//! Feeds a writer from a source.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;

use super::{StoreWriter, guard};
use crate::block::Block;
use crate::ledger::Ledger;
use crate::source::{self, LedgerRange, Ledgers, Source};
use crate::store::{Result, StoreError};

/// A source that is silent for this long has reached the tip or is in trouble, so what it gave is stored.
const PAUSE: Duration = Duration::from_secs(1);

/// A source that is dear to start, such as stellar-core, reads through this many stored ledgers instead.
const READ_THROUGH: u32 = 2000;

impl StoreWriter {
    /// Writes what is [missing](Self::missing) from `source`, until that ends or `stop` is cancelled, and finishes.
    /// `taken` sees each block once the writer has accepted it, which is before it is stored.
    ///
    /// If the source fails, the blocks before the failure are still stored.
    pub async fn fill(
        mut self,
        source: &dyn Source,
        stop: &CancellationToken,
        mut taken: impl FnMut(&Ledger<'_>, &Block) + Send,
    ) -> Result<()> {
        source.network().into_iter().try_for_each(|network| self.check_network(network))?;
        let pause = if source.can_be_live() { PAUSE } else { Duration::MAX };
        for range in self.reads(source) {
            // stellar-core reuses the ledgers kept from its last run only if they link to this.
            let is_dear = !source.is_seekable() && !source.is_finite();
            let parent = if is_dear { self.stored_hash(range.first.saturating_sub(1)).await? } else { None };
            match self.drain(source::read(source, range, parent), pause, stop, &mut taken).await {
                Ok(()) if stop.is_cancelled() => break,
                Err(error @ StoreError::Source(_)) => return self.finish().await.and(Err(error)),
                outcome => outcome?,
            }
        }
        self.finish().await
    }

    async fn stored_hash(&mut self, sequence: u32) -> Result<Option<[u8; 32]>> {
        let block = self.stores.read(sequence.into(), sequence.into()).try_next().await?;
        Ok(block.and_then(|block| const_hex::decode_to_array(block.id).ok()))
    }

    /// The ranges to ask `source` for.
    fn reads(&self, source: &dyn Source) -> Vec<LedgerRange> {
        if source.is_finite() {
            // It is read from its start anyway, and may end before the stores do.
            return vec![self.range];
        }
        let mut reads = self.missing();
        reads.dedup_by(|next, read| {
            let joins = !source.is_seekable() && read.last.is_some_and(|last| next.first - last <= READ_THROUGH);
            if joins {
                read.last = next.last;
            }
            joins
        });
        reads
    }

    async fn drain(
        &mut self,
        mut ledgers: Ledgers,
        pause: Duration,
        stop: &CancellationToken,
        taken: &mut (impl FnMut(&Ledger<'_>, &Block) + Send),
    ) -> Result<()> {
        let mut is_first = true;
        while let Some(ledger) = self.next(&mut ledgers, pause, stop).await? {
            ledger.proven_network().into_iter().try_for_each(|network| self.check_network(network))?;
            if self.plan.gap_of(ledger.sequence().into()).is_some() {
                let block = Block::from(&ledger);
                self.push(block.clone()).await?;
                taken(&ledger, &block);
            } else if is_first {
                guard::check_start(&self.stores, &Block::from(&ledger)).await?;
            }
            is_first = false;
        }
        Ok(())
    }

    async fn next(
        &mut self,
        ledgers: &mut Ledgers,
        pause: Duration,
        stop: &CancellationToken,
    ) -> Result<Option<Ledger<'static>>> {
        let mut next = std::pin::pin!(stop.run_until_cancelled(ledgers.next()));
        let next = match tokio::time::timeout(pause, &mut next).await {
            Ok(next) => next,
            Err(_silent) => {
                self.pause().await?;
                // A write that fails must not go unseen for as long as the source is silent.
                tokio::select! {
                    next = next => next,
                    Err(error) = self.settle() => return Err(error),
                }
            }
        };
        Ok(next.flatten().transpose()?)
    }
}
