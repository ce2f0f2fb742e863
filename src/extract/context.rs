//! What the tables of one ledger share. Each part is worked out when a table first asks for it.

use std::cell::OnceCell;

use stellar_xdr::LedgerEntryType;

use super::asset::Assets;
use super::error::Result;
use super::state::{State, Touched};
use super::{Error, Options, Text, Timestamp};
use crate::ledger::Ledger;

pub(super) struct Context<'a> {
    pub(super) ledger: &'a Ledger<'a>,
    pub(super) options: &'a Options,
    pub(super) sequence: u32,
    pub(super) closed_at: Timestamp,
    pub(super) ledger_range: u32,
    pub(super) era_id: Option<Text>,
    pub(super) assets: Assets,
    state: OnceCell<State<'a>>,
}

impl<'a> Context<'a> {
    pub(super) fn new(ledger: &'a Ledger<'a>, options: &'a Options) -> std::result::Result<Self, Error> {
        let sequence = ledger.sequence();
        Ok(Self {
            ledger,
            options,
            sequence,
            closed_at: Timestamp::from_millis(ledger.close_time_millis()).ok_or(Error::CloseTime(sequence))?,
            ledger_range: options.ledger_range_of(sequence),
            era_id: options.era_id.as_deref().map(Text::from),
            assets: Assets::default(),
            state: OnceCell::new(),
        })
    }

    /// The entries of one type that the ledger touched, in key order.
    pub(super) fn touched(&self, entry_type: LedgerEntryType) -> Result<&[Touched<'a>]> {
        once(&self.state, || State::new(self.ledger))?.touched(entry_type)
    }

    /// One row for each touched entry of a type.
    pub(super) fn state_rows<R>(
        &self,
        entry_type: LedgerEntryType,
        mut row: impl FnMut(&Touched<'a>) -> Result<R>,
    ) -> Result<Vec<R>> {
        let touched = self.touched(entry_type)?;
        let mut rows = Vec::with_capacity(touched.len());
        for entry in touched {
            rows.push(row(entry)?);
        }
        Ok(rows)
    }
}

/// `OnceCell::get_or_try_init`, which is not stable.
#[inline]
pub(super) fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
