//! Why bytes are not an acceptable ledger.

use std::fmt;

use super::xdr::XdrError;
use super::{MAX_LEDGER_BYTES, MAX_PROTOCOL};
use crate::network::Network;

/// A ledger that was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct LedgerError {
    /// The ledger's number, unless its header is unreadable.
    pub sequence: Option<u32>,
    /// What is wrong with it.
    pub fault: LedgerFault,
}

impl fmt::Display for LedgerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sequence {
            Some(sequence) => write!(f, "ledger {sequence}: {}", self.fault),
            None => write!(f, "ledger with an unreadable header: {}", self.fault),
        }
    }
}

/// What is wrong with a ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum LedgerFault {
    #[error("its {0} bytes exceed the limit of {MAX_LEDGER_BYTES}")]
    TooLarge(usize),
    #[error("its results repeat envelopes, to {0} bytes, which exceeds the limit of {MAX_LEDGER_BYTES}")]
    RepeatedEnvelopes(usize),
    #[error("invalid XDR: {0}")]
    Xdr(XdrError),
    #[error("invalid header: {0}")]
    Header(String),
    #[error("protocol {0} is newer than {MAX_PROTOCOL}, the newest that this build knows: upgrade firestellar")]
    NewerProtocol(u32),
    #[error("the header does not match the ledger's hash")]
    HeaderHash,
    #[error("the transaction set does not match the hash in the header")]
    TransactionSetHash,
    #[error("the transaction results do not match the hash in the header")]
    ResultSetHash,
    #[error("its transactions are from {found}, not from {stated}")]
    OtherNetwork { stated: Network, found: Network },
    #[error("transaction {transaction} has no envelope under the passphrase of {stated}: is that the right network?")]
    NoEnvelope { transaction: String, stated: Network },
    #[error("its transactions are from none of the known networks: state the network passphrase")]
    UnknownNetwork,
}

impl From<Box<XdrError>> for LedgerFault {
    fn from(error: Box<XdrError>) -> Self {
        Self::Xdr(*error)
    }
}
