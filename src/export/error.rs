//! Why an export stopped.

use std::io;

use crate::extract;
use crate::source::SourceError;
use crate::storage::StorageError;

/// A failed export. Whatever it published is whole, and the same export can be run again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// A ledger could not be had.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// A ledger gave no rows.
    #[error(transparent)]
    Rows(#[from] extract::Error),
    /// The output could not be read or prepared.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// Rows could not be written to a file.
    #[error("cannot write the rows from ledger {first} on: {cause}")]
    File {
        /// The file's first ledger.
        first: u32,
        /// The file, and what went wrong.
        cause: StorageError,
    },
    /// Rows could not be written to a stream.
    #[error("ledger {sequence}: cannot write its rows: {cause}")]
    Stream {
        /// The first ledger whose rows may be lost.
        sequence: u32,
        /// What went wrong.
        cause: io::Error,
    },
    /// The output holds something that this export's rows must not be mixed with.
    #[error("{location}: {cause}")]
    Conflict {
        /// The file or folder.
        location: String,
        /// What it holds.
        cause: String,
    },
    /// The export cannot be done as it was asked for.
    #[error("{0}")]
    Impossible(&'static str),
}
