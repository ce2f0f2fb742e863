//! What the two text formats share: a row is a line, and a file is its lines after a header.

use std::io::{self, Write};
use std::marker::PhantomData;

use super::{Rows, TableFile};
use crate::extract::{Table, Timestamp};
use crate::storage::Draft;

/// Rows as lines of text.
pub(in crate::export) trait TextFormat: Rows {
    fn header(table: Table) -> String;

    fn into_bytes(self) -> Vec<u8>;
}

/// A file in the format `F`.
pub(in crate::export) struct Lines<F>(Draft, PhantomData<F>);

impl<F: TextFormat> TableFile for Lines<F> {
    type Rows = F;

    fn create(table: Table, mut draft: Draft) -> io::Result<Self> {
        draft.write_all(F::header(table).as_bytes())?;
        Ok(Self(draft, PhantomData))
    }

    fn append(&mut self, rows: F) -> io::Result<()> {
        self.0.write_all(&rows.into_bytes())
    }

    fn finish(self) -> io::Result<Draft> {
        Ok(self.0)
    }
}

pub(super) struct TextBuffer {
    pub(super) bytes: Vec<u8>,
    /// All rows of a ledger have the same time, which is dear to format.
    last_time: Option<(Timestamp, String)>,
}

impl TextBuffer {
    /// Growing would copy, while room that is never used costs nothing.
    pub(super) fn for_rows(expected: usize) -> Self {
        Self { bytes: Vec::with_capacity(expected * 1500), last_time: None }
    }

    #[inline]
    pub(super) fn put(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    #[inline]
    pub(super) fn number(&mut self, value: impl itoa::Integer) {
        self.put(itoa::Buffer::new().format(value));
    }

    pub(super) fn time(&mut self, time: Timestamp) {
        self.last_time.take_if(|(last, _)| *last != time);
        let (_, text) = self.last_time.get_or_insert_with(|| (time, time.to_string()));
        self.bytes.extend_from_slice(text.as_bytes());
    }
}

/// Whether any byte of `text` is `special`. It has no early exit, so it compiles to vector instructions.
#[inline]
pub(super) fn has_any(text: &str, special: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(false, |found, byte| found | special(byte))
}
