//! One declaration of a table yields its row struct, its columns and the way to visit its cells.

use super::{Asset, Cell, Column, ColumnType, Text, Timestamp, Visitor};

/// Declares a row. A field is `name: kind`, with `?` after a nullable one, and its doc comment is its description.
/// Every table gets the ledger's columns, and a `state` table also those that say what became of the entry.
macro_rules! table {
    ($(#[doc = $doc:literal])+ state $row:ident in $table:ident { $($fields:tt)+ }) => {
        table! {
            $(#[doc = $doc])+
            $row in $table {
                $($fields)+
                /// Whether the entry is absent at the ledger's end. A removed entry shows its last value.
                deleted: bool,
                /// `created`, `updated`, `restored`, `removed` or `evicted`.
                ledger_entry_change: name,
                /// The ledger that last changed the value shown. Null for an evicted entry.
                last_modified_ledger: u32?,
            }
        }
    };
    ($(#[doc = $doc:literal])+ $row:ident in $table:ident { $($fields:tt)+ }) => {
        table! { $(#[doc = $doc])+ $row in $table by ledger_sequence { $($fields)+ } }
    };
    ($(#[doc = $doc:literal])+ $row:ident in $table:ident by $sequence:ident { $($fields:tt)+ }) => {
        table! {
            @row $(#[doc = $doc])+
            $row in $table {
                /// The ledger's number.
                $sequence: u32,
                $($fields)+
                /// When the ledger closed.
                closed_at: time,
                /// The ledger's number rounded down to a multiple of 10,000, unless the options say otherwise.
                ledger_range: u32,
                /// The label given in the options.
                era_id: string?,
            }
        }
    };
    (@row $(#[doc = $doc:literal])+ $row:ident in $table:ident {
        $($(#[doc = $about:literal])+ $field:ident: $kind:tt $(? $(@$nullable:tt)?)?,)+
    }) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $row {
            $($(#[doc = $about])+ pub $field: field_type!($kind $(? $($nullable)?)?),)+
        }

        impl $row {
            pub(super) const DESCRIPTION: &str = concat!($($doc),+).trim_ascii();

            pub(super) fn columns() -> Vec<$crate::extract::Column> {
                let mut columns = Vec::new();
                $(<field_type!($kind $(? $($nullable)?)?) as $crate::extract::declare::Field>::describe(
                    $crate::extract::Column {
                        name: stringify!($field),
                        kind: column_type!($kind),
                        // A custom token has no name.
                        nullable: stringify!($kind) == "token",
                        description: concat!($($about),+).trim_ascii(),
                    },
                    &mut columns,
                );)+
                columns
            }
        }

        impl $crate::extract::Row for $row {
            const TABLE: $crate::extract::Table = $crate::extract::Table::$table;

            #[inline]
            fn visit(&self, visitor: &mut impl $crate::extract::Visitor) {
                let mut cells = $crate::extract::declare::Cells { visitor, column: 0 };
                $($crate::extract::declare::Field::visit(&self.$field, &mut cells);)+
                cells.visitor.end_row();
            }
        }

        impl serde::Serialize for $row {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                $crate::extract::column::serialize_row(self, serializer)
            }
        }
    };
}

/// Builds a row, filling in the columns that `table!` added.
macro_rules! row {
    ($context:ident, $entry:ident => $row:ident { $($fields:tt)* }) => {
        row!($context, $row {
            deleted: $entry.deleted(),
            ledger_entry_change: $entry.fate.name(),
            last_modified_ledger: $entry.last_modified()?,
            $($fields)*
        })
    };
    ($context:ident, $row:ident { $($fields:tt)* }) => {
        $row {
            ledger_sequence: $context.sequence,
            closed_at: $context.closed_at,
            ledger_range: $context.ledger_range,
            era_id: $context.era_id.clone(),
            $($fields)*
        }
    };
}

/// Each kind of field, with its Rust type and its column type.
macro_rules! kinds {
    ($dollar:tt $($kind:ident: $rust:ty => $column:ident,)+) => {
        macro_rules! field_type {
            ($dollar kind:tt ?) => { Option<field_type!($dollar kind)> };
            $(($kind) => { $rust };)+
        }
        macro_rules! column_type {
            $(($kind) => { $crate::extract::ColumnType::$column };)+
        }
    };
}

kinds! { $
    bool: bool => Bool,
    i32: i32 => I32,
    u32: u32 => U32,
    i64: i64 => I64,
    u64: u64 => U64,
    amount: i64 => Amount,
    big: i128 => Decimal,
    time: crate::extract::Timestamp => Time,
    address: crate::extract::Text => Address,
    hex: crate::extract::Text => Hex,
    base64: crate::extract::Text => Base64,
    name: &'static str => Enum,
    string: crate::extract::Text => String,
    text: crate::extract::Text => Text,
    json: crate::extract::Text => Json,
    list: Vec<crate::extract::Text> => List,
    asset: crate::extract::Asset => Text,
    token: crate::extract::Asset => Text,
}

/// Numbers the cells of a row on their way to a visitor.
pub(super) struct Cells<'v, V> {
    pub(super) visitor: &'v mut V,
    pub(super) column: usize,
}

impl<V: Visitor> Cells<'_, V> {
    #[inline(always)]
    fn put(&mut self, cell: Cell<'_>) {
        self.visitor.cell(self.column, cell);
        self.column += 1;
    }

    #[inline(always)]
    fn put_text(&mut self, text: Option<&str>) {
        self.put(text.map_or(Cell::Null, Cell::Text));
    }
}

/// A field of a row, which fills one column or a group of them.
pub(super) trait Field {
    const WIDTH: usize = 1;

    fn describe(column: Column, columns: &mut Vec<Column>) {
        columns.push(column);
    }

    fn visit(&self, cells: &mut Cells<'_, impl Visitor>);
}

macro_rules! single_columns {
    ($($rust:ty: $value:pat => $cell:expr,)+) => {$(
        impl Field for $rust {
            #[inline(always)]
            fn visit(&self, cells: &mut Cells<'_, impl Visitor>) {
                let $value = self;
                cells.put($cell);
            }
        }
    )+};
}

single_columns! {
    bool: &value => Cell::Bool(value),
    i32: &value => Cell::I32(value),
    u32: &value => Cell::U32(value),
    i64: &value => Cell::I64(value),
    u64: &value => Cell::U64(value),
    Timestamp: &value => Cell::Time(value),
    &'static str: value => Cell::Text(value),
    Text: value => Cell::Text(value),
    Vec<Text>: values => Cell::List(values),
}

impl<T: Field> Field for Option<T> {
    const WIDTH: usize = T::WIDTH;

    fn describe(column: Column, columns: &mut Vec<Column>) {
        let first = columns.len();
        T::describe(column, columns);
        columns[first..].iter_mut().for_each(|column| column.nullable = true);
    }

    #[inline(always)]
    fn visit(&self, cells: &mut Cells<'_, impl Visitor>) {
        match self {
            Some(value) => value.visit(cells),
            None => (0..T::WIDTH).for_each(|_| cells.put(Cell::Null)),
        }
    }
}

impl Field for i128 {
    const WIDTH: usize = 2;

    fn describe(column: Column, columns: &mut Vec<Column>) {
        let raw = companion(&column, "raw", ColumnType::Digits, "in decimal digits, also when it has 39.");
        columns.extend([Column { nullable: true, ..column }, raw]);
    }

    #[inline]
    fn visit(&self, cells: &mut Cells<'_, impl Visitor>) {
        cells.put(if self.unsigned_abs() < 10u128.pow(38) { Cell::Decimal(*self) } else { Cell::Null });
        cells.put(Cell::Text(itoa::Buffer::new().format(*self)));
    }
}

impl Field for Asset {
    const WIDTH: usize = 4;

    fn describe(column: Column, columns: &mut Vec<Column>) {
        let kind = companion(&column, "type", ColumnType::Enum, "by its type.");
        let code = companion(&column, "code", ColumnType::Text, "by its code, if it is issued.");
        let issuer = companion(&column, "issuer", ColumnType::Address, "by its issuer, if it is issued.");
        columns.extend([column, kind, Column { nullable: true, ..code }, Column { nullable: true, ..issuer }]);
    }

    #[inline]
    fn visit(&self, cells: &mut Cells<'_, impl Visitor>) {
        cells.put_text(self.name());
        cells.put(Cell::Text(self.kind()));
        cells.put_text(self.code());
        cells.put_text(self.issuer());
    }
}

/// Another column of the same field. Columns are described once, so the strings may live for good.
fn companion(column: &Column, suffix: &str, kind: ColumnType, description: &str) -> Column {
    Column {
        name: format!("{}_{suffix}", column.name).leak(),
        kind,
        nullable: false,
        description: format!("`{}` {description}", column.name).leak(),
    }
}
