//! `extract`: tables as files, or one table on stdout.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::time::Duration;

use clap::Args;
use firestellar::export::{self, Export, ExportError, ExportOptions, Format};
use firestellar::extract::{Table, TableSet};
use firestellar::source::{LedgerRange, Shard};
use firestellar::storage::Storage;
use indicatif::HumanCount;
use tokio_util::sync::CancellationToken;

use super::arguments::duration;
use super::progress::Progress;
use super::source::{Opened, RangeArgs, SourceCommand};
use super::tables::{duckdb_table, parse_tables};
use super::{print, usage};

const SHARD_NEEDS_FIXED_RANGE: &str =
    "--shard needs the same range in every shard: give --stop-block, and not `latest`";

#[derive(Args)]
pub(super) struct ExtractArgs {
    #[command(subcommand)]
    source: SourceCommand,

    /// A folder, an s3://, gs:// or az:// URL, or - for one table on stdout
    #[arg(long, global = true, value_name = "DIR|URL|-", default_value = "./data")]
    out: String,

    /// parquet, jsonl or csv [default: parquet; jsonl on stdout]
    #[arg(long, global = true)]
    format: Option<Format>,

    /// The tables to write, separated by commas; `firestellar tables` lists them [default: all]
    #[arg(long, global = true, value_name = "NAMES")]
    tables: Vec<String>,

    /// Do only share I, counted from 0, of N. Give every shard the same range and output
    #[arg(long, global = true, value_name = "I/N")]
    pub(super) shard: Option<Shard>,

    /// Files start and end at multiples of this [default: as in the output, or 1000]
    #[arg(long, global = true, value_name = "LEDGERS")]
    ledgers_per_file: Option<NonZeroU32>,

    /// Without --stop-block, the longest that rows wait for their file to fill [default: 1m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    publish_every: Option<Duration>,

    /// Say what would be done, and write nothing
    #[arg(long, global = true)]
    dry_run: bool,

    #[command(flatten)]
    rows: RowArgs,

    #[command(flatten)]
    range: RangeArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Rows (the same in every run on one output)")]
struct RowArgs {
    /// A label to copy into the era_id column
    #[arg(long, global = true, value_name = "LABEL")]
    era_id: Option<String>,

    /// The ledger_range column is the ledger's number rounded down to a multiple of this [default: 10000]
    #[arg(long, global = true, value_name = "LEDGERS")]
    ledger_range_size: Option<NonZeroU32>,

    /// A fixed value for the ledger_range column instead
    #[arg(long, global = true, value_name = "VALUE", conflicts_with = "ledger_range_size")]
    ledger_range: Option<u32>,

    /// Fill the columns of transactions that hold its XDR
    #[arg(long, global = true)]
    raw_xdr: bool,

    /// Leave diagnostic events out of contract_events
    #[arg(long, global = true)]
    no_diagnostic_events: bool,

    /// Derive token_transfers from operations even where a ledger has unified events
    #[arg(long, global = true)]
    transfers_from_operations: bool,
}

pub(super) async fn run(args: ExtractArgs, stop: &CancellationToken) -> anyhow::Result<()> {
    let mut options = args.options()?;
    let storage = (args.out != "-").then(|| Storage::open(&args.out)).transpose();
    let storage = storage.map_err(|error| usage(format!("--out {error}")))?;
    let Some(opened) = stop.run_until_cancelled(args.source.open(&args.range)).await else { return Ok(()) };
    let Opened { source, range, from_latest } = opened?;
    if from_latest && options.shard.is_some() {
        return Err(usage(SHARD_NEEDS_FIXED_RANGE));
    }
    options.continue_output = from_latest;

    let Some(storage) = storage else {
        if args.dry_run {
            return print(&dry_run(&source.to_string(), "stdout", &options, &[range]));
        }
        let mut progress = Progress::beside_stdout(count(&[range]));
        let advance = |done: export::LedgerDone| progress.advance(done.sequence, done.close_time);
        return match export::stream(&*source, range, io::stdout(), &options, stop, advance).await {
            // The reader has what it wanted, as `head` has.
            Err(ExportError::Stream { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome.map(|_| progress.finish())?),
        };
    };

    let planning = Export::plan(&*source, range, storage.clone(), options.clone());
    let Some(export) = stop.run_until_cancelled(planning).await.transpose()? else { return Ok(()) };
    let missing = export.missing();
    if args.dry_run {
        return print(&dry_run(
            &format!("{source}, on {}", export.network()),
            &storage.to_string(),
            &options,
            &missing,
        ));
    }
    tracing::info!("ledgers to do: {}, from {source}", describe(&missing));
    let is_endless = range.last.is_none() && !source.is_finite();
    if is_endless {
        let interval = options.publish_every;
        tracing::info!("with no --stop-block this runs until it is stopped, and publishes at least every {interval:?}");
    }
    let mut progress = Progress::start(count(&missing));
    let counts = export.run(stop, |done| progress.advance(done.sequence, done.close_time)).await?;
    progress.finish();
    let mut summary = summary(&storage, options.format, &counts);
    if stop.is_cancelled() && !is_endless {
        summary += "\nStopped before the end of the range: run the same command again to do the rest.\n";
    }
    _ = io::stderr().write_all(summary.as_bytes());
    Ok(())
}

impl ExtractArgs {
    fn options(&self) -> anyhow::Result<ExportOptions> {
        let (mut options, streams) = (ExportOptions::default(), self.out == "-");
        options.format = self.format.unwrap_or(if streams { Format::JsonLines } else { Format::Parquet });
        options.tables = parse_tables(&self.tables)?.unwrap_or(TableSet::ALL);
        options.ledgers_per_file = self.ledgers_per_file;
        options.publish_every = self.publish_every.unwrap_or(options.publish_every);
        options.shard = self.shard;
        options.rows.era_id.clone_from(&self.rows.era_id);
        options.rows.ledger_range_size = self.rows.ledger_range_size.unwrap_or(options.rows.ledger_range_size);
        options.rows.ledger_range = self.rows.ledger_range;
        options.rows.raw_xdr = self.rows.raw_xdr;
        options.rows.diagnostic_events = !self.rows.no_diagnostic_events;
        options.rows.transfers_from_operations = self.rows.transfers_from_operations;

        let mistake = if streams && options.tables.iter().count() != 1 {
            "--out - streams one table: choose it with --tables"
        } else if streams && options.format == Format::Parquet {
            "--out - streams jsonl or csv, not parquet"
        } else if streams && self.shard.is_some() {
            "--shard needs a folder or URL for --out"
        } else if self.shard.is_some() && (self.range.stop_block.is_none() || self.range.stops_at_latest()) {
            SHARD_NEEDS_FIXED_RANGE
        } else {
            return Ok(options);
        };
        Err(usage(mistake))
    }
}

fn count(ranges: &[LedgerRange]) -> Option<u64> {
    ranges.iter().map(|range| Some(u64::from(range.last? - range.first) + 1)).sum()
}

fn describe(ranges: &[LedgerRange]) -> String {
    const SHOWN: usize = 5;
    let text = |&LedgerRange { first, last }| last.map_or(format!("{first} on"), |last| format!("{first} to {last}"));
    let shown = ranges.iter().take(SHOWN).map(text).collect::<Vec<_>>().join(", ");
    match ranges.len() {
        0 => "none".into(),
        1..=SHOWN => shown,
        all => format!("{shown} and {} more ranges", all - SHOWN),
    }
}

fn dry_run(source: &str, out: &str, options: &ExportOptions, missing: &[LedgerRange]) -> String {
    let tables = options.tables.iter().map(Table::name).collect::<Vec<_>>().join(", ");
    let total = count(missing).map(|count| format!(" ({} in all)", HumanCount(count))).unwrap_or_default();
    let (format, ledgers) = (options.format, describe(missing));
    format!("Source:  {source}\nOutput:  {out}, as {format}\nTables:  {tables}\nLedgers: {ledgers}{total}\n")
}

fn summary(storage: &Storage, format: Format, counts: &BTreeMap<Table, u64>) -> String {
    let lines: String =
        counts.iter().map(|(table, rows)| format!("  {table:<20}{:>15}\n", HumanCount(*rows).to_string())).collect();
    let example = counts.keys().find(|table| table.name() == "transactions").or(counts.keys().next());
    let query = example.map(|table| duckdb_table(storage, *table, format)).unwrap_or_default();
    format!("\nRows added to {storage}:\n{lines}\nQuery them in DuckDB:\n  SELECT * FROM {query} LIMIT 10;\n")
}
