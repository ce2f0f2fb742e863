//! A ledger becomes *rows* of 21 [tables](Table). A row is a struct that owns its data, and also a run of
//! [cells](Cell) under [columns](Column), for code that handles every table alike.
//!
//! | To get | Call |
//! |---|---|
//! | every table from XDR | [`all`] |
//! | every table from a decoded `LedgerCloseMeta` | [`all_from_meta`] |
//! | some tables, with [`Options`] | [`tables`] |
//! | one table | [`transactions`], [`token_transfers`] and so on |
//! | many ledgers on all cores, in order | [`in_parallel`] |
//!
//! ```
//! use firestellar::extract;
//! use firestellar::network::KnownNetwork;
//!
//! fn print_balances(xdr: &[u8]) -> Result<(), extract::Error> {
//!     let tables = extract::all(xdr, KnownNetwork::Mainnet.passphrase())?;
//!     for account in tables.accounts.iter().filter(|account| !account.deleted) {
//!         println!("{} holds {} stroops", account.account_id, account.balance);
//!     }
//!     Ok(())
//! }
//! # assert!(print_balances(&[]).is_err());
//! ```

#[macro_use]
mod declare;

mod asset;
mod column;
mod context;
mod entries;
mod error;
mod movement;
mod operation;
mod options;
mod parallel;
mod pool;
mod render;
mod scval;
mod stack;
mod state;
mod table_set;
mod tables;
mod text;
mod timestamp;
mod token;
mod transaction;
mod transition;

use stellar_xdr::{LedgerCloseMeta, Limits, WriteXdr};

pub use self::asset::Asset;
pub use self::column::{Cell, Column, ColumnType, Row, Visitor};
use self::context::Context;
pub use self::error::Error;
pub use self::options::Options;
pub use self::parallel::in_parallel;
pub use self::scval::scval_to_json;
pub use self::table_set::{TableSet, UnknownTable};
pub use self::tables::*;
pub use self::text::Text;
use self::text::Writer;
pub use self::timestamp::Timestamp;
use crate::ledger::Ledger;
use crate::network::Network;

/// The version of the tables' columns and of the rules that fill them. Rows of two versions must not be mixed.
pub const SCHEMA_VERSION: u32 = 1;

/// Every table of the `LedgerCloseMeta` in `xdr`, after checking its hashes.
pub fn all(xdr: &[u8], passphrase: &str) -> Result<Tables, Error> {
    tables(&Ledger::parse(xdr, &Network::new(passphrase))?, TableSet::ALL, &Options::default())
}

/// Every table of a ledger that is already decoded. It is encoded again, so [`all`] is faster if you have the bytes.
pub fn all_from_meta(meta: &LedgerCloseMeta, passphrase: &str) -> Result<Tables, Error> {
    all(&meta.to_xdr(Limits::none()).map_err(Error::encoding)?, passphrase)
}

/// The `wanted` tables of a ledger. The others stay empty and cost nothing.
///
/// ```
/// use firestellar::extract::{self, Options, Table, TableSet, Tables};
/// use firestellar::ledger::Ledger;
///
/// fn balances(ledger: &Ledger) -> Result<Tables, extract::Error> {
///     let options = Options { era_id: Some("backfill".into()), ..Options::default() };
///     extract::tables(ledger, TableSet::from([Table::Accounts, Table::Trustlines]), &options)
/// }
/// ```
pub fn tables(ledger: &Ledger<'_>, wanted: TableSet, options: &Options) -> Result<Tables, Error> {
    fill(ledger, wanted, options, |_, _, _| {})
}

/// Lends `take` each table that has rows, while those are still in the processor's cache.
/// An error may come after some tables.
#[cfg(feature = "full")]
pub(crate) fn each_table(
    ledger: &Ledger<'_>,
    wanted: TableSet,
    options: &Options,
    mut take: impl FnMut(Table, &Tables) + Send,
) -> Result<(), Error> {
    let lend = |table, tables: &mut Tables, writer: &mut Writer| {
        if tables.row_count(table) > 0 {
            writer.next_chunk();
            take(table, &std::mem::take(tables));
        }
    };
    fill(ledger, wanted, options, lend).map(drop)
}

fn fill(
    ledger: &Ledger<'_>,
    wanted: TableSet,
    options: &Options,
    mut after_table: impl FnMut(Table, &mut Tables, &mut Writer) + Send,
) -> Result<Tables, Error> {
    stack::with_room_for(ledger.nesting(), || {
        let context = Context::new(ledger, options)?;
        let mut writer = Writer::new();
        let mut tables = Tables::default();
        for table in wanted.iter() {
            tables.fill(table, &context, &mut writer).map_err(|fault| fault.locate(ledger.sequence(), table))?;
            after_table(table, &mut tables, &mut writer);
        }
        writer.finish();
        Ok(tables)
    })?
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
