//! Tables as files, with each row written exactly once however often an export is killed, repeated or widened.
//!
//! The *plan* is what the *output* still lacks. Its ledgers become *pieces* of rows on every core, which are appended
//! in order to one open file a table. Finished files are *published* while the next are written.
//!
//! ```
//! use firestellar::export::{Export, ExportOptions};
//! use firestellar::source::{FileSource, LedgerRange};
//! use firestellar::storage::Storage;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let (sample, output) = (FileSource::sample(Default::default())?, Storage::local(folder.path())?);
//! let range = LedgerRange { first: 100, last: Some(120) };
//! let export = Export::plan(&sample, range, output, ExportOptions::default()).await?;
//! for (table, rows) in export.run(&Default::default(), |_| {}).await? {
//!     println!("{rows} rows of {table}");
//! }
//! # Ok(()) }
//! ```

mod error;
mod files;
mod format;
mod jobs;
mod manifest;
mod output;
mod plan;
mod stream;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::error::ExportError;
use self::files::OpenFiles;
use self::format::{Csv, JsonLines, Lines, Parquet, TableFile};
pub use self::format::{Format, UnknownFormat};
use self::jobs::{FILE_THREADS, Urgency, with_pieces};
use self::manifest::Manifest;
use self::output::Output;
use self::plan::Plan;
pub use self::stream::stream;
use crate::extract::{self, Table, TableSet};
use crate::network::Network;
use crate::source::{self, LedgerRange, Ledgers, Shard, Source};
use crate::storage::Storage;

/// How far a file is read for a transaction that shows its network. Ledgers without any are tiny.
const MAX_EMPTY_LEDGERS: usize = 100_000;

/// What to export, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The format of the files.
    pub format: Format,
    /// The tables to write.
    pub tables: TableSet,
    /// The settings that change rows. They must be those of the output's earlier exports.
    pub rows: extract::Options,
    /// Files start and end at multiples of this. By default what the output has, or 1,000.
    pub ledgers_per_file: Option<NonZeroU32>,
    /// In a range without an end, the longest that a ledger's rows wait for their file to fill.
    pub publish_every: Duration,
    /// Do only this share of the range, which must have an end.
    pub shard: Option<Shard>,
    /// Start at the output's newest files if they are earlier than the range, so that no gap is left.
    pub continue_output: bool,
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self {
            format: Format::default(),
            tables: TableSet::ALL,
            rows: extract::Options::default(),
            ledgers_per_file: None,
            publish_every: Duration::from_secs(60),
            shard: None,
            continue_output: false,
        }
    }
}

/// A ledger whose rows are written, though not yet published.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LedgerDone {
    /// Its number.
    pub sequence: u32,
    /// When it closed, in Unix seconds.
    pub close_time: u64,
}

/// An export that is planned, and has written nothing yet.
pub struct Export<'a> {
    source: &'a dyn Source,
    /// The whole range, if it had to be started to learn the network.
    started: Option<Ledgers>,
    range: LedgerRange,
    network: Network,
    /// Unless the output has it.
    manifest: Option<Manifest>,
    output: Output,
    plan: Plan,
    options: ExportOptions,
}

impl<'a> Export<'a> {
    /// Finds what `storage` lacks of `range`, and refuses an output that this export's rows do not belong in.
    pub async fn plan(
        source: &'a dyn Source,
        mut range: LedgerRange,
        storage: Storage,
        options: ExportOptions,
    ) -> Result<Self, ExportError> {
        if options.shard.is_some() && range.last.is_none() {
            return Err(ExportError::Impossible("shards need a range with a last ledger"));
        }
        let (network, started) = network_of(source, range).await?;
        let (manifest, is_established) = Manifest::settle(&storage, &network, &options).await?;
        let output = Output { storage, format: options.format, ledgers_per_file: manifest.ledgers_per_file };
        let listed = |table| output.published(table).map_ok(move |files| (table, files));
        let published = try_join_all(options.tables.iter().map(listed)).await?;
        if !is_established && published.iter().any(|(_, files)| !files.is_empty()) {
            // A shard that started at the same time may have written both since.
            if !Manifest::settle(&output.storage, &network, &options).await?.1 {
                let cause = "it is missing, so nothing says how the tables there were written".into();
                return Err(ExportError::Conflict { location: output.storage.describe(manifest::NAME), cause });
            }
        }

        if options.continue_output {
            // A kill may have left the newest files published for some tables only.
            let newest_files = published.iter().filter_map(|(_, files)| files.last());
            if let Some(first) = newest_files.map(|file| *file.start()).min().filter(|first| *first < range.first) {
                tracing::info!("going on after the files in {}, so that no gap is left", output.storage);
                range.first = first;
            }
        }
        let whole = range.first..=range.last.unwrap_or(u32::MAX);
        let wanted = options.shard.map_or(Some(whole.clone()), |shard| shard.share(whole, output.ledgers_per_file));
        let plan = Plan::new(wanted, &published, output.ledgers_per_file);
        let manifest = (!is_established).then_some(manifest);
        Ok(Self { source, started, range, network, manifest, output, plan, options })
    }

    /// The network of its ledgers.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The ledgers that some table lacks, in order.
    pub fn missing(&self) -> Vec<LedgerRange> {
        let bounded = |span: RangeInclusive<u32>| LedgerRange {
            first: *span.start(),
            last: Some(*span.end()).filter(|last| *last < u32::MAX).or(self.range.last),
        };
        self.plan.spans().into_iter().map(bounded).collect()
    }

    /// Writes what is missing, and returns the number of rows that each table gained.
    ///
    /// After `stop`, or a ledger that cannot be had, the ledgers before it are published in shorter files.
    pub async fn run(
        self,
        stop: &CancellationToken,
        progress: impl FnMut(LedgerDone),
    ) -> Result<BTreeMap<Table, u64>, ExportError> {
        match self.options.format {
            Format::Parquet => self.write::<Parquet>(stop, progress).await,
            Format::JsonLines => self.write::<Lines<JsonLines>>(stop, progress).await,
            Format::Csv => self.write::<Lines<Csv>>(stop, progress).await,
        }
    }

    async fn write<F: TableFile>(
        mut self,
        stop: &CancellationToken,
        mut progress: impl FnMut(LedgerDone),
    ) -> Result<BTreeMap<Table, u64>, ExportError> {
        if let Some(manifest) = &self.manifest {
            manifest.establish(&self.output.storage).await?;
        }
        self.output.sweep().await?;
        let ledgers = self.ledgers();
        let Self { range, output, plan, options, .. } = self;
        let urgency = if range.last.is_none() { Urgency::After(options.publish_every) } else { Urgency::Never };

        let mut files = OpenFiles::<F>::new(output.clone());
        let (finished, mut to_publish) = mpsc::channel(1);
        let writing = with_pieces(ledgers, plan, urgency, &options.rows, stop, |pieces| async move {
            let mut pieces = pin!(pieces.take_until(finished.closed()));
            let mut counts: BTreeMap<_, _> = options.tables.iter().map(|table| (table, 0)).collect();
            while let Some(mut piece) = pieces.next().await {
                let ended;
                (ended, files, piece) = FILE_THREADS.run(move || (files.append(&mut piece), files, piece)).await;
                piece.tables.iter().for_each(|(table, count, _)| *counts.entry(*table).or_default() += count);
                piece.ledgers.into_iter().for_each(&mut progress);
                let ended = ended?;
                if !ended.is_empty() {
                    // It fails only with the publishing, whose error is the one to report.
                    _ = finished.send(ended).await;
                }
                piece.failure.map_or(Ok(()), Err)?;
            }
            Ok(counts)
        });
        let publishing = async move {
            while let Some(files) = to_publish.recv().await {
                output.publish(files).await?;
            }
            Ok::<_, ExportError>(())
        };
        // After a failure of either, the other ends in order: finished files are published, and open ones removed.
        let (counts, published) = futures::join!(writing, publishing);
        published.and(counts)
    }

    /// At least the missing ledgers.
    fn ledgers(&mut self) -> Ledgers {
        let mut ranges = self.missing();
        if let [first, .., last] | [first @ last] = ranges[..]
            && !self.source.is_seekable()
        {
            if let Some(started) = self.started.take() {
                return started;
            }
            // A file may end before the first missing ledger, which is no fault.
            let first = if self.source.is_finite() { self.range.first } else { first.first };
            ranges = vec![LedgerRange { first, last: last.last }];
        }
        let streams: Vec<_> = ranges.into_iter().map(|range| source::read(self.source, range, None)).collect();
        futures::stream::iter(streams).flatten().boxed()
    }
}

/// A file's network shows only in its transactions. The ledgers that were read to find one are not lost.
async fn network_of(source: &dyn Source, range: LedgerRange) -> Result<(Network, Option<Ledgers>), ExportError> {
    if let Some(network) = source.network() {
        return Ok((network.clone(), None));
    }
    let (mut ledgers, mut seen) = (source::read(source, range, None), Vec::new());
    while seen.len() < MAX_EMPTY_LEDGERS
        && let Some(ledger) = ledgers.try_next().await?
    {
        let network = ledger.proven_network().cloned();
        seen.push(Ok(ledger));
        if let Some(network) = network {
            return Ok((network, Some(futures::stream::iter(seen).chain(ledgers).boxed())));
        }
    }
    Err(ExportError::Impossible(
        "no transaction shows which network the ledgers are from: state --network or --network-passphrase",
    ))
}
