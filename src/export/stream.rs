//! One table as a stream of lines.

use std::io::Write;
use std::num::NonZeroU32;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use super::format::{Csv, JsonLines, TextFormat};
use super::jobs::{Piece, Urgency, with_pieces};
use super::plan::Plan;
use super::{ExportError, ExportOptions, Format, LedgerDone};
use crate::extract::Table;
use crate::source::{self, LedgerRange, Source};

/// Writes the one table of `options` to `out`, and flushes each ledger's rows without waiting for the next ledger.
///
/// It keeps no record, so each call writes the whole range. The number of rows is returned.
pub async fn stream(
    source: &dyn Source,
    range: LedgerRange,
    out: impl Write + Send + 'static,
    options: &ExportOptions,
    stop: &CancellationToken,
    progress: impl FnMut(LedgerDone),
) -> Result<u64, ExportError> {
    let [table] = options.tables.iter().collect::<Vec<_>>()[..] else {
        return Err(ExportError::Impossible("a stream holds one table: choose it"));
    };
    if options.shard.is_some() {
        return Err(ExportError::Impossible("shards need a folder to share: give a stream a range of its own"));
    }
    let plan = Plan::new(Some(range.first..=u32::MAX), &[(table, Vec::new())], NonZeroU32::MAX);
    let (ledgers, rows) = (|| source::read(source, range, None), &options.rows);
    match options.format {
        Format::Parquet => Err(ExportError::Impossible("Parquet cannot be streamed: choose jsonl or csv")),
        Format::JsonLines => {
            let consume = |pieces| write::<JsonLines>(pieces, table, out, progress);
            with_pieces(ledgers(), plan, Urgency::AtOnce, rows, stop, consume).await
        }
        Format::Csv => {
            let consume = |pieces| write::<Csv>(pieces, table, out, progress);
            with_pieces(ledgers(), plan, Urgency::AtOnce, rows, stop, consume).await
        }
    }
}

async fn write<F: TextFormat>(
    mut pieces: BoxStream<'static, Piece<F>>,
    table: Table,
    mut out: impl Write + Send + 'static,
    mut progress: impl FnMut(LedgerDone),
) -> Result<u64, ExportError> {
    let (mut header, mut total) = (Some(F::header(table).into_bytes()), 0);
    while let Some(Piece { ledgers, tables, failure, .. }) = pieces.next().await {
        if let Some(&LedgerDone { sequence, .. }) = ledgers.first() {
            total += tables.iter().map(|(_, count, _)| count).sum::<u64>();
            let mut texts =
                header.take().into_iter().chain(tables.into_iter().filter_map(|(.., rows)| rows).map(F::into_bytes));
            let written = tokio::task::spawn_blocking(move || {
                texts.try_for_each(|text| out.write_all(&text))?;
                out.flush().map(|()| out)
            });
            let written = written.await.unwrap_or_else(|error| Err(error.into()));
            out = written.map_err(|cause| ExportError::Stream { sequence, cause })?;
        }
        ledgers.into_iter().for_each(&mut progress);
        if let Some(failure) = failure {
            return Err(failure);
        }
    }
    Ok(total)
}
