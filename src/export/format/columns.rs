//! Rows turned into Arrow's columns.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Decimal128Builder, Int32Builder, Int64Builder, LargeStringBuilder, ListBuilder,
    TimestampMillisecondBuilder, UInt32Builder, UInt64Builder,
};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};

use super::Rows;
use crate::extract::{Cell, ColumnType, Table, Visitor};

pub(in crate::export) struct Columns(Vec<Values>);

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
    List(Box<ListBuilder<LargeStringBuilder>>),
}

pub(super) fn schema(table: Table) -> Schema {
    let fields = table
        .columns()
        .iter()
        .map(|column| Field::new(column.name, Values::new(column.kind).finish().data_type().clone(), column.nullable));
    Schema::new(fields.collect::<Vec<_>>())
}

impl Columns {
    pub(super) fn finish(self) -> Vec<ArrayRef> {
        self.0.into_iter().map(Values::finish).collect()
    }
}

impl Rows for Columns {
    fn new(table: Table) -> Self {
        Self(table.columns().iter().map(|column| Values::new(column.kind)).collect())
    }
}

impl Visitor for Columns {
    #[inline]
    fn cell(&mut self, column: usize, cell: Cell<'_>) {
        match (cell, &mut self.0[column]) {
            (Cell::Bool(value), Values::Bool(values)) => values.append_value(value),
            (Cell::I32(value), Values::I32(values)) => values.append_value(value),
            (Cell::U32(value), Values::U32(values)) => values.append_value(value),
            (Cell::I64(value), Values::I64(values)) => values.append_value(value),
            (Cell::U64(value), Values::U64(values)) => values.append_value(value),
            (Cell::Decimal(value), Values::Decimal(values)) => values.append_value(value),
            (Cell::Time(time), Values::Time(values)) => values.append_value(time.millis()),
            (Cell::Text(text), Values::Text(values)) => values.append_value(text),
            (Cell::List(texts), Values::List(values)) => values.append_value(texts.iter().map(Some)),
            // A column's type decides the kind of its cells, so only nulls are left.
            (_, values) => values.append_null(),
        }
    }
}

impl Values {
    fn new(kind: ColumnType) -> Self {
        let texts = || LargeStringBuilder::with_capacity(0, 0);
        match kind {
            ColumnType::Bool => Self::Bool(BooleanBuilder::with_capacity(0)),
            ColumnType::I32 => Self::I32(Int32Builder::with_capacity(0)),
            ColumnType::U32 => Self::U32(UInt32Builder::with_capacity(0)),
            ColumnType::I64 | ColumnType::Amount => Self::I64(Int64Builder::with_capacity(0)),
            ColumnType::U64 => Self::U64(UInt64Builder::with_capacity(0)),
            ColumnType::Decimal => {
                Self::Decimal(Decimal128Builder::with_capacity(0).with_data_type(DataType::Decimal128(38, 0)))
            }
            ColumnType::Time => {
                let utc = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
                Self::Time(TimestampMillisecondBuilder::with_capacity(0).with_data_type(utc))
            }
            ColumnType::Digits
            | ColumnType::Address
            | ColumnType::Hex
            | ColumnType::Base64
            | ColumnType::Enum
            | ColumnType::String
            | ColumnType::Text
            | ColumnType::Json => Self::Text(texts()),
            ColumnType::List => {
                let element: FieldRef = Arc::new(Field::new("element", DataType::LargeUtf8, false));
                Self::List(Box::new(ListBuilder::with_capacity(texts(), 0).with_field(element)))
            }
        }
    }

    fn append_null(&mut self) {
        match self {
            Self::Bool(values) => values.append_null(),
            Self::I32(values) => values.append_null(),
            Self::U32(values) => values.append_null(),
            Self::I64(values) => values.append_null(),
            Self::U64(values) => values.append_null(),
            Self::Decimal(values) => values.append_null(),
            Self::Time(values) => values.append_null(),
            Self::Text(values) => values.append_null(),
            Self::List(values) => values.append_null(),
        }
    }

    fn finish(mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match &mut self {
            Self::Bool(values) => values,
            Self::I32(values) => values,
            Self::U32(values) => values,
            Self::I64(values) => values,
            Self::U64(values) => values,
            Self::Decimal(values) => values,
            Self::Time(values) => values,
            Self::Text(values) => values,
            Self::List(values) => &mut **values,
        };
        builder.finish()
    }
}
