//! Naming tables, and choosing some.

use std::fmt;
use std::str::FromStr;

use super::Table;

/// A name that no table has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no table {0:?}; the tables are {tables}", tables = Table::ALL.map(Table::name).join(", "))]
pub struct UnknownTable(pub String);

impl FromStr for Table {
    type Err = UnknownTable;

    /// Finds a table by its name or its bronze name, in any letter case.
    fn from_str(name: &str) -> Result<Self, UnknownTable> {
        let matches = |known: &str| known.eq_ignore_ascii_case(name.trim());
        let found = Self::ALL.into_iter().find(|table| matches(table.name()) || matches(table.bronze_name()));
        found.ok_or_else(|| UnknownTable(name.to_owned()))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A choice of tables.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TableSet(u32);

impl TableSet {
    /// Every table.
    pub const ALL: Self = Self((1 << Table::ALL.len()) - 1);

    /// Whether `table` is chosen.
    pub fn contains(self, table: Table) -> bool {
        self.0 & Self::from(table).0 != 0
    }

    /// Whether no table is chosen.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The chosen tables, in the order of [`Table::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Table> + Clone {
        Table::ALL.into_iter().filter(move |table| self.contains(*table))
    }
}

impl From<Table> for TableSet {
    fn from(table: Table) -> Self {
        Self(1 << table as u32)
    }
}

impl<const N: usize> From<[Table; N]> for TableSet {
    fn from(tables: [Table; N]) -> Self {
        tables.into_iter().collect()
    }
}

impl FromIterator<Table> for TableSet {
    fn from_iter<I: IntoIterator<Item = Table>>(tables: I) -> Self {
        Self(tables.into_iter().fold(0, |bits, table| bits | Self::from(table).0))
    }
}

impl fmt::Debug for TableSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
