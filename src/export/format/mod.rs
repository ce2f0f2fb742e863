//! The formats. Each collects *rows* on any thread, and appends them to a *file* in ledger order.

mod columns;
mod csv;
mod json;
mod parquet;
mod text;

use std::str::FromStr;
use std::{fmt, io};

pub(super) use self::csv::Csv;
pub(super) use self::json::JsonLines;
pub(super) use self::parquet::Parquet;
pub(super) use self::text::{Lines, TextFormat};
use crate::extract::{Table, Visitor};
use crate::storage::Draft;

/// How rows are written. It displays as the files' extension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Parquet, compressed with zstd.
    #[default]
    Parquet,
    /// One JSON object a line.
    JsonLines,
    /// RFC 4180 with a header line, and LF for a line's end.
    Csv,
}

/// A name that no [`Format`] has.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("expected parquet, jsonl or csv")]
pub struct UnknownFormat;

impl Format {
    /// Every format.
    pub const ALL: [Self; 3] = [Self::Parquet, Self::JsonLines, Self::Csv];
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parquet => "parquet",
            Self::JsonLines => "jsonl",
            Self::Csv => "csv",
        })
    }
}

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        Self::ALL.into_iter().find(|format| format.to_string().eq_ignore_ascii_case(name.trim())).ok_or(UnknownFormat)
    }
}

/// Some rows of one table, on their way to a file.
pub(super) trait Rows: Visitor + Send + 'static {
    /// With room for about `expected` rows.
    fn new(table: Table, expected: usize) -> Self;
}

/// An open file of one table. Its methods block.
pub(super) trait TableFile: Send + Sized + 'static {
    type Rows: Rows;

    fn create(table: Table, draft: Draft) -> io::Result<Self>;

    fn append(&mut self, rows: Self::Rows) -> io::Result<()>;

    fn finish(self) -> io::Result<Draft>;
}
