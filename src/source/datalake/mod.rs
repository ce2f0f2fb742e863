//! Ledgers from a SEP-54 data lake. Its *manifest* gives the *layout*, which names the object of each *batch*.

pub(super) mod batch;
mod download;
mod extent;
mod layout;
mod manifest;
mod public;

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use tokio::time::{Instant, sleep, timeout};

use self::layout::Layout;
pub use self::public::public_lake;
use super::{Expectations, LedgerRange, Ledgers, Source, SourceError, SourceFault};
use crate::ledger::Checks;
use crate::network::Network;
use crate::storage::{Storage, StorageOptions};

/// While the next object is awaited, the whole lake is looked at once in this many polls, to tell a hole from the tip.
const POLLS_PER_SURVEY: u32 = 20;

const REPORT_DELAY_AFTER: Duration = Duration::from_secs(10);

/// What a [`DataLakeSource`] is told about its lake, and how it paces itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataLakeOptions {
    /// For a lake without a manifest. One that says otherwise is an error.
    pub ledgers_per_batch: Option<NonZeroU32>,
    /// For a lake without a manifest. One that says otherwise is an error.
    pub batches_per_partition: Option<NonZeroU32>,
    /// Where to look for the ends of a lake on a web server, which cannot be listed, if it lacks ledger 2.
    pub expected_ledger: Option<u32>,
    /// The most objects to request at once. By default 64, and fewer for large batches.
    pub requests: Option<NonZeroUsize>,
    /// The pause between asking for a new ledger.
    pub poll_interval: Duration,
    /// How long an object at the tip may trail later ones before it counts as a hole.
    pub upload_lag: Duration,
    /// How long to keep asking for an object whose replies break off.
    pub patience: Duration,
}

impl Default for DataLakeOptions {
    fn default() -> Self {
        Self {
            ledgers_per_batch: None,
            batches_per_partition: None,
            expected_ledger: None,
            requests: None,
            poll_interval: Duration::from_millis(500),
            upload_lag: Duration::from_secs(60),
            patience: StorageOptions::default().retry_for,
        }
    }
}

/// A data lake, as Galexie writes it. A range with an end is read as the lake is; one without follows its tip.
pub struct DataLakeSource(Arc<Lake>);

struct Lake {
    storage: Storage,
    layout: Layout,
    network: Network,
    checks: Checks,
    options: DataLakeOptions,
    /// Which suffix the last object had.
    suffix: AtomicUsize,
    /// The oldest ledger when it was last looked for, or 0.
    oldest: AtomicU32,
}

impl DataLakeSource {
    /// Reads the manifest of the lake in `storage`, which may be a [`public_lake`].
    pub async fn open(
        storage: Storage,
        options: DataLakeOptions,
        expectations: Expectations,
    ) -> Result<Self, SourceError> {
        let Expectations { network, checks } = expectations;
        let (layout, network) = reporting_delay(&storage, manifest::settle(&storage, &options, network)).await?;
        Ok(Self(Arc::new(Lake { storage, layout, network, checks, options, suffix: 0.into(), oldest: 0.into() })))
    }
}

#[async_trait]
impl Source for DataLakeSource {
    fn network(&self) -> Option<&Network> {
        Some(&self.0.network)
    }

    fn is_seekable(&self) -> bool {
        true
    }

    async fn available(&self) -> Result<Option<RangeInclusive<u32>>, SourceError> {
        let Some(newest) = self.0.newest(None).await? else { return Ok(None) };
        Ok(Some(self.0.oldest(newest).await?..=newest))
    }

    fn stream(&self, range: LedgerRange, _parent: Option<[u8; 32]>) -> Ledgers {
        let lake = self.0.clone();
        Box::pin(async_stream::try_stream! {
            let (mut due, mut at_tip, mut absent_since) = (range.first, false, None);
            loop {
                let last = match range.last {
                    Some(last) => last,
                    None => lake.wait_for(due, &mut at_tip).await?,
                };
                let mut ledgers = pin!(lake.clone().ledgers(due..=last));
                while let Some(ledger) = ledgers.try_next().await? {
                    yield ledger;
                    let Some(next) = due.checked_add(1) else { return };
                    (due, absent_since) = (next, None);
                }
                if range.ends_before(due) {
                    return;
                } else if due > last {
                    at_tip = true;
                } else if at_tip && absent_since.get_or_insert_with(Instant::now).elapsed() < lake.options.upload_lag {
                    sleep(lake.options.poll_interval).await;
                } else {
                    Err(lake.absence(due).await?)?;
                }
            }
        })
    }
}

impl Lake {
    /// Waits until the lake has reached `sequence`, and returns its newest ledger. Waiting sets `at_tip`.
    async fn wait_for(&self, sequence: u32, at_tip: &mut bool) -> Result<u32, SourceError> {
        let batch_end = *self.layout.batch(sequence).end();
        if self.holds(sequence).await? {
            return Ok(self.newest(Some(sequence)).await?.unwrap_or_default().max(batch_end));
        }
        let mut polls = u32::from(*at_tip);
        loop {
            if polls == 0 {
                match self.newest(Some(sequence)).await? {
                    Some(newest) if newest >= sequence => return Ok(newest),
                    Some(newest) if !*at_tip && newest + 1 < *self.layout.batch(sequence).start() => {
                        tracing::warn!(
                            "ledger {sequence} is wanted, but the newest of {} is {newest}: waiting",
                            self.storage
                        );
                    }
                    None if !*at_tip => {
                        tracing::warn!("no ledger was found in {}: waiting for {sequence}", self.storage)
                    }
                    Some(_) | None => {}
                }
            }
            (*at_tip, polls) = (true, (polls + 1) % POLLS_PER_SURVEY);
            sleep(self.options.poll_interval).await;
            if self.holds(sequence).await? {
                return Ok(batch_end);
            }
        }
    }

    /// Why the object of `sequence` is not there.
    async fn absence(self: &Arc<Self>, sequence: u32) -> Result<SourceError, SourceError> {
        let reason = match self.newest(Some(sequence)).await? {
            None if self.can_list() => "the lake is empty".to_owned(),
            None => "no later one was found".to_owned(),
            Some(newest) if newest <= *self.layout.batch(sequence).end() => format!("the lake ends at ledger {newest}"),
            Some(newest) => match self.oldest(newest).await? {
                oldest if sequence < oldest => format!("the lake starts at ledger {oldest}"),
                _ => format!("the lake goes on to ledger {newest}, so it has a hole"),
            },
        };
        let [(_, name), _] = self.names(sequence);
        let fault = SourceFault::Missing(format!("{name} is missing: {reason}"));
        Ok(SourceError::new(&self.storage, fault).at(sequence))
    }
}

/// The client retries in silence, which would look like a hang.
async fn reporting_delay<T>(storage: &Storage, work: impl Future<Output = T>) -> T {
    let (mut work, started) = (pin!(work), Instant::now());
    loop {
        match timeout(REPORT_DELAY_AFTER, &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => tracing::warn!("{storage} has not delivered for {:.0?}; still trying", started.elapsed()),
        }
    }
}

impl fmt::Display for DataLakeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.storage.fmt(f)
    }
}
