//! Why a ledger gave no rows.

use super::Table;
use crate::ledger::LedgerError;
use crate::ledger::xdr::XdrError;

/// A failed extraction. No table is ever returned in part.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not a valid ledger of the network.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// The ledger contradicts itself, so a row cannot be made.
    #[error("ledger {ledger}, {}table {table}: {cause}", mention(.transaction))]
    Table {
        /// The ledger's number.
        ledger: u32,
        /// The hash of the transaction at fault, if one is.
        transaction: Option<String>,
        /// The table that was being filled.
        table: Table,
        /// What is wrong.
        cause: String,
    },
    /// The ledger closed after the year 9999.
    #[error("ledger {0}: its close time is after the year 9999")]
    CloseTime(u32),
    /// A decoded value could not be turned into valid XDR.
    #[error("cannot encode the value as XDR: {0}")]
    Encoding(String),
    /// The system refused the thread that deeply nested values are read on.
    #[error("cannot start a thread for deeply nested values: {0}")]
    Stack(String),
}

fn mention(transaction: &Option<String>) -> String {
    transaction.iter().map(|hash| format!("transaction {hash}, ")).collect()
}

impl Error {
    pub(super) fn encoding(cause: impl ToString) -> Self {
        Self::Encoding(cause.to_string())
    }
}

pub(super) type Result<T = ()> = std::result::Result<T, Fault>;

/// An error that does not know its ledger and table yet. It is boxed so that results stay small.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.0)]
pub(super) struct Fault(Box<(String, Option<[u8; 32]>)>);

impl Fault {
    #[cold]
    pub(super) fn new(cause: impl ToString) -> Self {
        Self(Box::new((cause.to_string(), None)))
    }

    #[cold]
    pub(super) fn in_transaction(mut self, hash: &[u8; 32]) -> Self {
        self.0.1 = Some(*hash);
        self
    }

    pub(super) fn locate(self, ledger: u32, table: Table) -> Error {
        let (cause, transaction) = *self.0;
        Error::Table { ledger, transaction: transaction.map(const_hex::encode), table, cause }
    }
}

impl From<Box<XdrError>> for Fault {
    fn from(error: Box<XdrError>) -> Self {
        Self::new(error)
    }
}

impl From<stellar_xdr::Error> for Fault {
    fn from(error: stellar_xdr::Error) -> Self {
        Self::new(error)
    }
}
