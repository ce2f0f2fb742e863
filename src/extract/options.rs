//! The settings that change rows.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// Everything besides the ledger and its network that rows depend on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// `ledger_range` is the ledger's number rounded down to a multiple of this. The default is 10,000.
    pub ledger_range_size: NonZeroU32,
    /// A fixed value for `ledger_range` instead.
    pub ledger_range: Option<u32>,
    /// A label that is copied into `era_id`.
    pub era_id: Option<String>,
    /// Fills the columns of `transactions` that hold its XDR. They are null by default.
    pub raw_xdr: bool,
    /// Gives diagnostic events rows in `contract_events`. On by default.
    pub diagnostic_events: bool,
    /// Derives `token_transfers` from operations and results even where the ledger has unified events.
    pub transfers_from_operations: bool,
}

const DEFAULT_RANGE_SIZE: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

impl Default for Options {
    fn default() -> Self {
        Self {
            ledger_range_size: DEFAULT_RANGE_SIZE,
            ledger_range: None,
            era_id: None,
            raw_xdr: false,
            diagnostic_events: true,
            transfers_from_operations: false,
        }
    }
}

impl Options {
    pub(super) fn ledger_range_of(&self, sequence: u32) -> u32 {
        self.ledger_range.unwrap_or(sequence - sequence % self.ledger_range_size)
    }
}
