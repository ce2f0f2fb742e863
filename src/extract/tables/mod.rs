//! The list of tables. Each has a file that declares its row and a function `rows` that fills it.

use std::sync::LazyLock;

use super::context::Context;
use super::error::Result;
use super::text::Writer;
use super::{Column, Error, Options, Row, Visitor};
use crate::ledger::Ledger;

macro_rules! tables {
    ($($name:ident: $variant:ident, $row:ident, $bronze:literal, [$($key:ident),+];)+) => {
        $(pub use self::$name::$row;)+

        /// One of the tables.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Table {
            $(#[doc = concat!("Rows of [`", stringify!($row), "`].")] $variant,)+
        }

        impl Table {
            /// Every table. A table's place here is `table as usize`.
            pub const ALL: [Self; [$($bronze),+].len()] = [$(Self::$variant),+];

            /// Its name, such as `ledgers`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($name),)+ }
            }

            /// Its name in the bronze layer of a stellar-extract lake, such as `ledgers_row_v2`.
            pub const fn bronze_name(self) -> &'static str {
                match self { $(Self::$variant => $bronze,)+ }
            }

            /// What a row stands for.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$variant => $row::DESCRIPTION,)+ }
            }

            /// The columns that together tell any two of its rows apart.
            pub const fn key(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$(stringify!($key)),+],)+ }
            }

            /// Its columns, which are the same under all [`Options`].
            pub fn columns(self) -> &'static [Column] {
                static COLUMNS: LazyLock<[Vec<Column>; Table::ALL.len()]> = LazyLock::new(|| [$($row::columns()),+]);
                &COLUMNS[self as usize]
            }
        }

        /// The rows of one ledger.
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
        #[non_exhaustive]
        pub struct Tables {
            $(#[doc = concat!("The `", stringify!($name), "` table.")] pub $name: Vec<$row>,)+
        }

        impl Tables {
            /// The number of rows in `table`.
            pub fn row_count(&self, table: Table) -> usize {
                match table { $(Table::$variant => self.$name.len(),)+ }
            }

            /// Hands every cell of `table` to `visitor`, row by row.
            pub fn visit(&self, table: Table, visitor: &mut impl Visitor) {
                match table { $(Table::$variant => self.$name.iter().for_each(|row| row.visit(visitor)),)+ }
            }

            pub(super) fn fill(&mut self, table: Table, context: &Context<'_>, writer: &mut Writer) -> Result {
                match table { $(Table::$variant => self.$name = $name::rows(context, writer)?,)+ }
                Ok(())
            }
        }

        $(
            #[doc = concat!("The `", stringify!($name), "` table of a ledger, alone.")]
            pub fn $name(ledger: &Ledger<'_>, options: &Options) -> std::result::Result<Vec<$row>, Error> {
                Ok(super::tables(ledger, Table::$variant.into(), options)?.$name)
            }
        )+
    };
}

mod trustlines;
mod ttl;

tables! {
    trustlines: Trustlines, TrustlineRow, "trustlines_snapshot_v1", [ledger_sequence, account_id, asset];
    ttl: Ttl, TtlRow, "ttl_snapshot_v1", [ledger_sequence, key_hash];
}
