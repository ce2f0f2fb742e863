//! What the tables of one ledger share. Each part is worked out when a table first asks for it.

use std::cell::OnceCell;

use stellar_xdr::LedgerEntryType;

use super::asset::Assets;
use super::error::Result;
use super::operation::Operation;
use super::state::{State, Touched};
use super::token::Tokens;
use super::transaction::Transaction;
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
    pub(super) tokens: Tokens<'a>,
    transactions: OnceCell<Vec<Transaction<'a>>>,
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
            tokens: Tokens::default(),
            transactions: OnceCell::new(),
            state: OnceCell::new(),
        })
    }

    /// Visits the transactions in apply order. An error will name the one at fault.
    #[inline]
    pub(super) fn each_transaction(&self, mut visit: impl FnMut(&Transaction<'a>) -> Result) -> Result {
        let new = |meta| Transaction::new(self.sequence, meta);
        for transaction in self.transactions.get_or_init(|| self.ledger.transactions().map(new).collect()) {
            visit(transaction).map_err(|fault| fault.in_transaction(transaction.meta.hash()))?;
        }
        Ok(())
    }

    /// Visits the operations that took effect.
    #[inline]
    pub(super) fn each_applied(&self, mut visit: impl FnMut(&Transaction<'a>, &Operation<'a>) -> Result) -> Result {
        self.each_transaction(|transaction| {
            transaction.applied()?.iter().try_for_each(|operation| visit(transaction, operation))
        })
    }

    pub(super) fn state(&self) -> Result<&State<'a>> {
        once(&self.state, || State::new(self.ledger))
    }

    /// The entries of one type that the ledger touched, in key order.
    pub(super) fn touched(&self, entry_type: LedgerEntryType) -> Result<&[Touched<'a>]> {
        self.state()?.touched(entry_type)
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
