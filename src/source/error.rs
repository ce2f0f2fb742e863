//! Why a source could not go on.

use std::fmt;

use crate::ledger::{LedgerError, LedgerFault};
use crate::network::Network;
use crate::storage::StorageError;

/// A failure, with the file, endpoint or program where it happened and the ledger that was due.
#[derive(Debug, thiserror::Error)]
pub struct SourceError {
    /// The file, endpoint or program.
    pub origin: String,
    /// The ledger at fault, or the one that was due.
    pub sequence: Option<u32>,
    /// The cause.
    pub fault: Box<SourceFault>,
}

/// The cause of a [`SourceError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum SourceFault {
    #[error("{0}")]
    Ledger(LedgerFault),
    #[error("it was due, but ledger {found} came")]
    Order { found: u32 },
    #[error(
        "its parent is {}, but the ledger before it is {}: they are not from one chain",
        const_hex::display(.found),
        const_hex::display(.expected)
    )]
    Link { expected: [u8; 32], found: [u8; 32] },
    #[error("it is on {found}, not on {stated}")]
    OtherNetwork { stated: Network, found: Network },
    /// The source does not hold the ledger, and waiting will not help.
    #[error("{0}")]
    Missing(String),
    #[error("{0}")]
    Failed(String),
}

impl SourceError {
    pub(crate) fn new(origin: impl fmt::Display, fault: SourceFault) -> Self {
        Self { origin: origin.to_string(), sequence: None, fault: Box::new(fault) }
    }

    pub(crate) fn failed(origin: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(origin, SourceFault::Failed(cause.to_string()))
    }

    pub(crate) fn bad_ledger(origin: impl fmt::Display, error: LedgerError) -> Self {
        Self { sequence: error.sequence, ..Self::new(origin, SourceFault::Ledger(error.fault)) }
    }

    /// Names the ledger, unless the error names one already.
    pub(crate) fn at(mut self, sequence: u32) -> Self {
        self.sequence.get_or_insert(sequence);
        self
    }
}

impl From<StorageError> for SourceError {
    fn from(error: StorageError) -> Self {
        Self::failed(error.location, error.cause)
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sequence {
            Some(sequence) => write!(f, "{}: ledger {sequence}: {}", self.origin, self.fault),
            None => write!(f, "{}: {}", self.origin, self.fault),
        }
    }
}
