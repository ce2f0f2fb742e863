//! `fetch`: FIRE lines on stdout, and the cursor that resumes them.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, bail};
use clap::Args;
use firestellar::block::{Cursor, CursorFile, FireWriter};
use firestellar::source::{self, LedgerRange, Source, SourceError, SourceFault};
use futures::StreamExt;
use tokio_util::sync::CancellationToken;

use super::progress::Progress;
use super::source::{Opened, RangeArgs, SourceCommand};

/// A source may trail the cursor this far (over an hour) and still be waited for.
const MAX_SOURCE_LAG: u32 = 1000;

const START_OVER: &str = "use another --state-dir, or start over with --ignore-cursor";

const OTHER_STATE_DIR: &str = "name another with --state-dir, or keep no cursor with --state-dir=";

#[derive(Args)]
pub(super) struct FetchArgs {
    #[command(subcommand)]
    source: SourceCommand,

    /// Where cursor.json is kept; empty for no cursor [default: /data/work for captive-core and rpc, else none]
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<OsString>,

    /// Start at the first ledger, whatever the cursor says, and overwrite the cursor
    #[arg(long, global = true)]
    ignore_cursor: bool,

    #[command(flatten)]
    range: RangeArgs,
}

pub(super) async fn run(args: FetchArgs, stop: &CancellationToken) -> anyhow::Result<()> {
    // Each line is written without yielding, so a stop can only fall between lines.
    stop.run_until_cancelled(fetch(args, stop)).await.unwrap_or(Ok(()))
}

async fn fetch(args: FetchArgs, stop: &CancellationToken) -> anyhow::Result<()> {
    let state_dir = args.state_dir.as_deref().map_or_else(|| default_state_dir(&args.source), Path::new);
    let cursor_file = (!state_dir.as_os_str().is_empty()).then(|| CursorFile::open(state_dir)).transpose();
    let cursor_file = cursor_file.map_err(|error| anyhow::anyhow!("{error}; {OTHER_STATE_DIR}"))?;
    let cursor = match &cursor_file {
        Some(file) if !args.ignore_cursor => file.load().map_err(|error| anyhow::anyhow!("{error}; {START_OVER}"))?,
        _ => None,
    };
    let Opened { source, mut range, from_latest } = args.source.open(&args.range).await?;
    if from_latest && let Some(cursor) = &cursor {
        range.first = cursor.sequence;
    }
    let (range, parent) = resume(&*source, range, cursor).await?;

    let stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned().context("cannot use stdout")?);
    // The largest that Linux allows by default saves most context switches. It fails if stdout is no pipe.
    #[cfg(target_os = "linux")]
    rustix::pipe::fcntl_setpipe_size(&stdout, 1 << 20).ok();
    let sync_stdout = cursor_file.is_some() && stdout.metadata().is_ok_and(|metadata| metadata.is_file());
    let mut lines = FireWriter::start(stdout).context("cannot write to stdout")?;
    let mut progress = Progress::start(range.last.map(|last| (u64::from(last) + 1).saturating_sub(range.first.into())));
    let mut ledgers = source::read(&*source, range, parent);
    while !stop.is_cancelled()
        && let Some(ledger) = ledgers.next().await
    {
        let ledger = ledger.map_err(|error| blame_cursor(error, parent.map(|_| range.first)))?;
        // A file must hold the line before the cursor says so, even if the power fails.
        lines
            .write(&ledger)
            .and_then(|()| if sync_stdout { lines.get_ref().sync_data() } else { Ok(()) })
            .with_context(|| format!("ledger {}: cannot write its block to stdout", ledger.sequence()))?;
        if let Some(file) = &cursor_file {
            file.save(&ledger)?;
        }
        progress.advance(ledger.sequence(), ledger.close_time());
    }
    progress.finish();
    Ok(())
}

/// The Go tool documents `/data/work`, but its `rpc` really kept its cursor in `/data/poller`.
fn default_state_dir(source: &SourceCommand) -> &'static Path {
    let (documented, poller) = (Path::new("/data/work"), Path::new("/data/poller"));
    match source {
        SourceCommand::Rpc(_) if poller.join("cursor.json").exists() => poller,
        SourceCommand::Rpc(_) | SourceCommand::CaptiveCore(_) => documented,
        SourceCommand::Datalake(_) | SourceCommand::File { .. } | SourceCommand::Sample(_) => Path::new(""),
    }
}

/// What is left of `range` after `cursor`, and the hash that it must link to.
async fn resume(
    source: &dyn Source,
    range: LedgerRange,
    cursor: Option<Cursor>,
) -> anyhow::Result<(LedgerRange, Option<[u8; 32]>)> {
    let Some(Cursor { sequence, hash }) = cursor else {
        tracing::info!("starting at ledger {}, from {source}", range.first);
        return Ok((range, None));
    };
    let next = sequence.saturating_add(1);
    if next < range.first {
        tracing::info!("starting at ledger {}, from {source}: the cursor's ledger {sequence} is earlier", range.first);
        return Ok((range, None));
    }
    if let Some(newest) = source.available().await?.map(|available| *available.end())
        && newest < sequence.saturating_sub(MAX_SOURCE_LAG)
    {
        bail!(
            "the cursor is at ledger {sequence}, but {source} has only reached {newest}: unless it is catching up, \
             the cursor is from another network or from before a reset; {START_OVER}"
        );
    }
    tracing::info!("resuming after the cursor at ledger {next}, from {source}");
    Ok((LedgerRange { first: next, ..range }, Some(hash)))
}

/// Adds the likely cause when the very ledger that should follow the cursor does not.
fn blame_cursor(error: SourceError, after_cursor: Option<u32>) -> anyhow::Error {
    match *error.fault {
        SourceFault::Link { .. } if error.sequence == after_cursor => anyhow::anyhow!(
            "{error}. The cursor was written for another network, or before this one was reset; {START_OVER}"
        ),
        SourceFault::Missing(_) | SourceFault::Order { .. } if error.sequence == after_cursor => {
            anyhow::anyhow!("{error}. It is the ledger after the cursor; if that is from another chain, {START_OVER}")
        }
        _ => error.into(),
    }
}
