//! CSV in which null is nothing, empty text is `""`, and text from the chain never starts a formula.

use super::json::push_json;
use super::text::{TextBuffer, has_any};
use super::{Rows, TextFormat};
use crate::extract::{Cell, Column, Table, Visitor};

/// Spreadsheets in East Asian locales also take the full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub(in crate::export) struct Csv {
    columns: &'static [Column],
    out: TextBuffer,
}

impl Csv {
    fn text(&mut self, column: usize, text: &str) {
        match text.chars().next() {
            Some(first) if self.columns[column].kind.is_free_text() && could_be_formula(text) => {
                let (start, rest) = text.split_at(first.len_utf8());
                let escaped: String = start.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
                self.field((escaped + rest).as_str());
            }
            _ => self.field(text),
        }
    }

    fn field(&mut self, text: &str) {
        // Some spreadsheets split at semicolons and tabs too, unless they are quoted.
        if !text.is_empty() && !has_any(text, |byte| byte < b' ' || byte == b'"' || byte == b',' || byte == b';') {
            return self.out.put(text);
        }
        self.quoted(text.as_bytes());
    }

    fn quoted(&mut self, text: &[u8]) {
        self.out.put("\"");
        for part in text.split_inclusive(|&byte| byte == b'"') {
            self.out.bytes.extend_from_slice(part);
            if part.ends_with(b"\"") {
                self.out.put("\"");
            }
        }
        self.out.put("\"");
    }
}

/// Spreadsheets may drop leading blanks first.
fn could_be_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n'])
        || text
            .trim_start_matches(|first: char| first.is_whitespace() || first.is_control())
            .starts_with(FORMULA_STARTS)
}

impl Visitor for Csv {
    #[inline]
    fn cell(&mut self, column: usize, cell: Cell<'_>) {
        if column > 0 {
            self.out.put(",");
        }
        match cell {
            Cell::Null => {}
            Cell::Bool(value) => self.out.put(if value { "true" } else { "false" }),
            Cell::I32(value) => self.out.number(value),
            Cell::U32(value) => self.out.number(value),
            Cell::I64(value) => self.out.number(value),
            Cell::U64(value) => self.out.number(value),
            Cell::Decimal(value) => self.out.number(value),
            Cell::Time(time) => self.out.time(time),
            Cell::Text(text) => self.text(column, text),
            Cell::List(texts) => {
                let mut json = Vec::new();
                push_json(&mut json, texts);
                self.quoted(&json);
            }
        }
    }

    fn end_row(&mut self) {
        self.out.put("\n");
    }
}

impl Rows for Csv {
    fn new(table: Table, expected: usize) -> Self {
        Self { columns: table.columns(), out: TextBuffer::for_rows(expected) }
    }
}

impl TextFormat for Csv {
    fn header(table: Table) -> String {
        table.columns().iter().map(|column| column.name).collect::<Vec<_>>().join(",") + "\n"
    }

    fn into_bytes(self) -> Vec<u8> {
        self.out.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extract::ColumnType;

    fn field(kind: ColumnType, text: &str) -> String {
        let columns = Table::ALL.into_iter().flat_map(Table::columns);
        let column = columns.into_iter().find(|column| column.kind == kind).unwrap();
        let mut csv = Csv { columns: std::slice::from_ref(column), out: TextBuffer::for_rows(1) };
        csv.cell(0, Cell::Text(text));
        String::from_utf8(csv.into_bytes()).unwrap()
    }

    #[test]
    fn free_text_cannot_start_a_formula() {
        for (text, expected) in [
            ("=1+1", r"\x3d1+1"),
            ("+1", r"\x2b1"),
            ("-1", r"\x2d1"),
            ("@SUM(1,2)", r#""\x40SUM(1,2)""#),
            ("\t=1", r"\x09=1"),
            ("\rx", r"\x0dx"),
            ("  =1", r"\x20 =1"),
            ("＝1", r"\xef\xbc\x9d1"),
            ("a;=1", "\"a;=1\""),
            ("a\n\"b\"", "\"a\n\"\"b\"\"\""),
            (" a=1", " a=1"),
            ("", "\"\""),
        ] {
            assert_eq!(field(ColumnType::Text, text), expected);
        }
    }

    #[test]
    fn numbers_stay_numbers() {
        assert_eq!(field(ColumnType::Digits, "-5"), "-5");
    }
}
