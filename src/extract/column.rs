//! Rows as cells under columns, for writers that know a format but no table.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Table, Text, Timestamp};

/// The name, type and meaning of a column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name, in snake case.
    pub name: &'static str,
    /// What it holds.
    pub kind: ColumnType,
    /// Whether a cell can be [`Cell::Null`].
    pub nullable: bool,
    /// What it means, in a sentence or two of Markdown.
    pub description: &'static str,
}

/// What a column holds. Each names the [`Cell`] that it comes as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// [`Cell::Bool`].
    Bool,
    /// [`Cell::I32`].
    I32,
    /// [`Cell::U32`].
    U32,
    /// [`Cell::I64`].
    I64,
    /// [`Cell::U64`].
    U64,
    /// Stroops, as [`Cell::I64`].
    Amount,
    /// [`Cell::Decimal`]. It is null from 10^38 up, and a [`Digits`](Self::Digits) column follows that never is.
    Decimal,
    /// Any `i128` in decimal digits, as [`Cell::Text`].
    Digits,
    /// [`Cell::Time`].
    Time,
    /// A strkey, as [`Cell::Text`].
    Address,
    /// Lower-case hex, as [`Cell::Text`].
    Hex,
    /// Padded standard base64, as [`Cell::Text`].
    Base64,
    /// One of a fixed set of names, as [`Cell::Text`].
    Enum,
    /// A string made up by this library or its caller, as [`Cell::Text`].
    String,
    /// Free text that anyone can put on chain, as [`Cell::Text`]. A backslash is doubled, and each NUL or byte that is
    /// not UTF-8 is `\xNN`.
    Text,
    /// Compact JSON, as [`Cell::Text`].
    Json,
    /// [`Cell::List`].
    List,
}

impl ColumnType {
    /// The name that the table reference uses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U64 => "u64",
            Self::Amount => "amount",
            Self::Decimal => "decimal",
            Self::Digits => "digits",
            Self::Time => "time",
            Self::Address => "address",
            Self::Hex => "hex",
            Self::Base64 => "base64",
            Self::Enum => "enum",
            Self::String => "string",
            Self::Text => "text",
            Self::Json => "json",
            Self::List => "list",
        }
    }

    /// Whether whoever wrote to the chain chose how a value starts, so that a spreadsheet could take it for a formula.
    pub const fn is_free_text(self) -> bool {
        matches!(self, Self::Text)
    }
}

/// One value of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`ColumnType` describes the variants")]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    /// A whole number of at most 38 digits. It serializes as a string.
    Decimal(i128),
    Time(Timestamp),
    Text(&'a str),
    List(&'a [Text]),
}

impl Serialize for Cell<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::I32(value) => serializer.serialize_i32(value),
            Self::U32(value) => serializer.serialize_u32(value),
            Self::I64(value) => serializer.serialize_i64(value),
            Self::U64(value) => serializer.serialize_u64(value),
            Self::Decimal(value) => serializer.serialize_str(itoa::Buffer::new().format(value)),
            Self::Time(value) => value.serialize(serializer),
            Self::Text(value) => serializer.serialize_str(value),
            Self::List(values) => values.serialize(serializer),
        }
    }
}

/// Receives rows cell by cell. A closure that takes a column's position and a cell is one.
///
/// Mark [`cell`](Self::cell) `#[inline]`: each call site knows its variant, so the `match` in it costs nothing.
pub trait Visitor {
    /// Called once for every column of a row, nulls too, in the order of [`Table::columns`].
    fn cell(&mut self, column: usize, cell: Cell<'_>);

    /// Called after a row's last cell.
    fn end_row(&mut self) {}
}

impl<F: FnMut(usize, Cell<'_>)> Visitor for F {
    #[inline]
    fn cell(&mut self, column: usize, cell: Cell<'_>) {
        self(column, cell);
    }
}

/// A row of any table. It serializes as one flat struct of its columns.
pub trait Row: Clone + Eq + Send + Sync + Serialize + std::fmt::Debug + 'static {
    /// The table that it belongs to.
    const TABLE: Table;

    /// Hands each of its cells to `visitor`.
    fn visit(&self, visitor: &mut impl Visitor);
}

pub(super) fn serialize_row<R: Row, S: Serializer>(row: &R, serializer: S) -> Result<S::Ok, S::Error> {
    let columns = R::TABLE.columns();
    let mut fields = serializer.serialize_struct(R::TABLE.name(), columns.len())?;
    let mut outcome = Ok(());
    row.visit(&mut |column: usize, cell: Cell<'_>| {
        if outcome.is_ok() {
            outcome = fields.serialize_field(columns[column].name, &cell);
        }
    });
    outcome.and_then(|()| fields.end())
}
