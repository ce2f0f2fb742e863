//! Rows turned into Arrow's columns.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Decimal128Builder, Int32Builder, Int64Builder, LargeStringBuilder, ListBuilder,
    TimestampMillisecondBuilder, UInt32Builder, UInt64Builder,
};
use arrow_array::{Array, ArrayRef, DictionaryArray};
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};

use super::Rows;
use crate::extract::{Cell, ColumnType, Table, Visitor};

/// Most columns are mostly null, so nulls are added in runs, when the next value comes.
pub(in crate::export) struct Columns {
    values: Vec<Values>,
    rows: usize,
}

/// Strings have 64-bit offsets, which no ledger can overflow.
enum Values {
    Bool(BooleanBuilder),
    I32(Int32Builder),
    U32(UInt32Builder),
    I64(Int64Builder),
    U64(UInt64Builder),
    Decimal(Decimal128Builder),
    Time(TimestampMillisecondBuilder),
    Text(LargeStringBuilder),
    Repeating(Box<Repeating>),
    List(Box<ListBuilder<LargeStringBuilder>>),
}

/// Short strings that often equal a recent one. Those are then copied, hashed and compared for statistics only once.
struct Repeating {
    keys: UInt32Builder,
    texts: LargeStringBuilder,
    /// The key of the last text in each of a few classes.
    recent: [u32; 256],
}

/// Fills `$builder` with nulls up to `$rows`, and yields it.
macro_rules! padded {
    ($builder:expr, $rows:expr) => {{
        let builder = $builder;
        if builder.len() < $rows {
            builder.append_nulls($rows - builder.len());
        }
        builder
    }};
}

pub(super) fn schema(table: Table) -> Result<Schema, ArrowError> {
    let arrays = table.columns().iter().zip(Columns::new(table, 0).finish()?);
    let fields = arrays.map(|(column, array)| Field::new(column.name, array.data_type().clone(), column.nullable));
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

impl Columns {
    pub(super) fn finish(self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.values.into_iter().map(|values| values.finish(self.rows)).collect()
    }

    fn text(&mut self, column: usize, text: &str) {
        match &mut self.values[column] {
            Values::Text(values) => padded!(values, self.rows).append_value(text),
            Values::Repeating(values) => {
                let key = values.key_of(text);
                padded!(&mut values.keys, self.rows).append_value(key);
            }
            _ => {}
        }
    }
}

impl Rows for Columns {
    fn new(table: Table, expected: usize) -> Self {
        Self { values: table.columns().iter().map(|column| Values::new(column.kind, expected)).collect(), rows: 0 }
    }
}

impl Visitor for Columns {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cell(&mut self, column: usize, cell: Cell<'_>) {
        let rows = self.rows;
        match (cell, &mut self.values[column]) {
            (Cell::Text(text), _) => self.text(column, text),
            (Cell::Bool(value), Values::Bool(values)) => padded!(values, rows).append_value(value),
            (Cell::I32(value), Values::I32(values)) => padded!(values, rows).append_value(value),
            (Cell::U32(value), Values::U32(values)) => padded!(values, rows).append_value(value),
            (Cell::I64(value), Values::I64(values)) => padded!(values, rows).append_value(value),
            (Cell::U64(value), Values::U64(values)) => padded!(values, rows).append_value(value),
            (Cell::Decimal(value), Values::Decimal(values)) => padded!(values, rows).append_value(value),
            (Cell::Time(time), Values::Time(values)) => padded!(values, rows).append_value(time.millis()),
            (Cell::List(texts), Values::List(values)) => padded!(values, rows).append_value(texts.iter().map(Some)),
            // A column's type decides the kind of its cells, so only nulls are left.
            _ => {}
        }
    }

    #[inline]
    fn end_row(&mut self) {
        self.rows += 1;
    }
}

impl Values {
    fn new(kind: ColumnType, rows: usize) -> Self {
        match kind {
            ColumnType::Bool => Self::Bool(BooleanBuilder::with_capacity(rows)),
            ColumnType::I32 => Self::I32(Int32Builder::with_capacity(rows)),
            ColumnType::U32 => Self::U32(UInt32Builder::with_capacity(rows)),
            ColumnType::I64 | ColumnType::Amount => Self::I64(Int64Builder::with_capacity(rows)),
            ColumnType::U64 => Self::U64(UInt64Builder::with_capacity(rows)),
            ColumnType::Decimal => {
                Self::Decimal(Decimal128Builder::with_capacity(rows).with_data_type(DataType::Decimal128(38, 0)))
            }
            ColumnType::Time => {
                let utc = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
                Self::Time(TimestampMillisecondBuilder::with_capacity(rows).with_data_type(utc))
            }
            ColumnType::Base64 | ColumnType::Json => Self::Text(LargeStringBuilder::with_capacity(rows, rows * 256)),
            ColumnType::String => Self::Text(LargeStringBuilder::with_capacity(rows, 0)),
            ColumnType::Digits | ColumnType::Address | ColumnType::Hex | ColumnType::Enum | ColumnType::Text => {
                let (keys, texts) =
                    (UInt32Builder::with_capacity(rows), LargeStringBuilder::with_capacity(rows / 2, rows * 16));
                Self::Repeating(Box::new(Repeating { keys, texts, recent: [0; 256] }))
            }
            ColumnType::List => {
                let element = Field::new("element", DataType::LargeUtf8, false);
                Self::List(Box::new(ListBuilder::with_capacity(LargeStringBuilder::new(), rows).with_field(element)))
            }
        }
    }

    fn finish(mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        let builder: &mut dyn ArrayBuilder = match &mut self {
            Self::Bool(values) => padded!(values, rows),
            Self::I32(values) => padded!(values, rows),
            Self::U32(values) => padded!(values, rows),
            Self::I64(values) => padded!(values, rows),
            Self::U64(values) => padded!(values, rows),
            Self::Decimal(values) => padded!(values, rows),
            Self::Time(values) => padded!(values, rows),
            Self::Text(values) => padded!(values, rows),
            Self::List(values) => padded!(&mut **values, rows),
            Self::Repeating(values) => {
                let keys = padded!(&mut values.keys, rows).finish();
                return Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(values.texts.finish()))?));
            }
        };
        Ok(builder.finish())
    }
}

impl Repeating {
    #[inline]
    fn key_of(&mut self, text: &str) -> u32 {
        let bytes = text.as_bytes();
        let ends = match (bytes.first_chunk(), bytes.last_chunk()) {
            (Some(&head), Some(&tail)) => u64::from_le_bytes(head).rotate_left(29) ^ u64::from_le_bytes(tail),
            _ => bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let recent = &mut self.recent[(ends.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        match self.texts.offsets_slice().get(*recent as usize..) {
            Some(&[start, end, ..]) if self.texts.values_slice()[start as usize..end as usize] == *bytes => {}
            _ => {
                *recent = self.texts.len() as u32;
                self.texts.append_value(text);
            }
        }
        *recent
    }
}
