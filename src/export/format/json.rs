//! JSON Lines: each row as it serializes, but without serde's search for what to escape in names and identifiers.

use std::sync::LazyLock;

use super::text::{TextBuffer, has_any};
use super::{Rows, TextFormat};
use crate::extract::{Cell, Table, Visitor};

/// For each table, what comes before each of its values.
static LEADS: LazyLock<[Vec<String>; Table::ALL.len()]> = LazyLock::new(|| {
    Table::ALL.map(|table| {
        let separators = std::iter::once('{').chain(std::iter::repeat(','));
        separators.zip(table.columns()).map(|(separator, column)| format!("{separator}\"{}\":", column.name)).collect()
    })
});

pub(in crate::export) struct JsonLines {
    leads: &'static [String],
    out: TextBuffer,
}

impl JsonLines {
    #[inline]
    fn quoted(&mut self, write: impl FnOnce(&mut TextBuffer)) {
        self.out.put("\"");
        write(&mut self.out);
        self.out.put("\"");
    }

    fn string(&mut self, text: &str) {
        match has_any(text, |byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            true => push_json(&mut self.out.bytes, text),
            false => self.quoted(|out| out.put(text)),
        }
    }
}

/// Only for strings and lists of them, which cannot fail to serialize.
pub(super) fn push_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    _ = serde_json::to_writer(out, value);
}

impl Visitor for JsonLines {
    #[inline]
    fn cell(&mut self, column: usize, cell: Cell<'_>) {
        self.out.put(&self.leads[column]);
        match cell {
            Cell::Null => self.out.put("null"),
            Cell::Bool(value) => self.out.put(if value { "true" } else { "false" }),
            Cell::I32(value) => self.out.number(value),
            Cell::U32(value) => self.out.number(value),
            Cell::I64(value) => self.out.number(value),
            Cell::U64(value) => self.out.number(value),
            Cell::Decimal(value) => self.quoted(|out| out.number(value)),
            Cell::Time(time) => self.quoted(|out| out.time(time)),
            Cell::Text(text) => self.string(text),
            Cell::List(texts) => push_json(&mut self.out.bytes, texts),
        }
    }

    fn end_row(&mut self) {
        self.out.put("}\n");
    }
}

impl Rows for JsonLines {
    fn new(table: Table, expected: usize) -> Self {
        Self { leads: &LEADS[table as usize], out: TextBuffer::for_rows(expected) }
    }
}

impl TextFormat for JsonLines {
    fn header(_table: Table) -> String {
        String::new()
    }

    fn into_bytes(self) -> Vec<u8> {
        self.out.bytes
    }
}
