//! A transaction as the tables see it: envelope, result and meta together, each read at most once.

use std::cell::OnceCell;

use stellar_xdr::{LedgerEntryChange, LedgerEntryChangeType, LedgerEntryType};

use super::Text;
use super::context::once;
use super::error::{Fault, Result};
use super::operation::Operation;
use super::render::Hex;
use super::text::Writer;
use crate::ledger::account::Account;
use crate::ledger::address::Address;
use crate::ledger::change::Change;
use crate::ledger::envelope::Envelope;
use crate::ledger::outcome::Outcome;
use crate::ledger::{self, List};

pub(super) struct Transaction<'a> {
    pub(super) meta: ledger::Transaction<'a>,
    /// The total order id of SEP-35.
    pub(super) id: i64,
    pub(super) successful: bool,
    hash: OnceCell<Text>,
    envelope: OnceCell<Envelope<'a>>,
    operations: OnceCell<Vec<Operation<'a>>>,
    fee: OnceCell<Fee>,
}

/// What the fee account paid and got back, by its balance: the figure in the result is wrong in protocol 20.
#[derive(Clone, Copy)]
pub(super) struct Fee {
    pub(super) charge: i64,
    /// The refund made right after the transaction, before protocol 23.
    pub(super) early_refund: i64,
    /// The refund made after all transactions.
    pub(super) late_refund: i64,
}

impl Fee {
    pub(super) fn refund(self) -> i64 {
        self.early_refund.saturating_add(self.late_refund)
    }

    pub(super) fn net(self) -> i64 {
        self.charge.saturating_sub(self.refund())
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn new(sequence: u32, meta: ledger::Transaction<'a>) -> Self {
        Self {
            meta,
            id: i64::from(sequence) << 32 | i64::from(meta.application_order()) << 12,
            successful: meta.successful(),
            hash: OnceCell::new(),
            envelope: OnceCell::new(),
            operations: OnceCell::new(),
            fee: OnceCell::new(),
        }
    }

    #[inline]
    pub(super) fn operation_id(&self, index: u32) -> i64 {
        self.id | i64::from(index + 1)
    }

    #[inline]
    pub(super) fn hash(&self, writer: &mut Writer) -> Text {
        self.hash.get_or_init(|| writer.text(Hex(self.meta.hash()))).clone()
    }

    #[inline]
    pub(super) fn envelope(&self) -> Result<&Envelope<'a>> {
        once(&self.envelope, || Ok(Envelope::read(self.meta.envelope())?))
    }

    pub(super) fn outcome(&self) -> Result<Outcome<'a>> {
        Ok(Outcome::read(self.meta.result())?)
    }

    /// The operations of the envelope, whether or not they took effect.
    pub(super) fn operations(&self) -> Result<&[Operation<'a>]> {
        Ok(once(&self.operations, || {
            let requests = self.envelope()?.operations();
            let (mut results, mut metas) = (self.outcome()?.operations, self.meta.operations());
            let (wanted, found) = (requests.len(), (results.len(), metas.len()));
            if self.successful && found != (wanted, wanted) {
                let (results, metas) = found;
                let cause =
                    format!("it succeeded with {wanted} operations, but has {results} results and {metas} metas");
                return Err(Fault::new(cause));
            }
            let mut operations = Vec::with_capacity(wanted);
            for (request, index) in requests.zip(0..) {
                let meta = metas.next().filter(|_| self.successful);
                operations.push(Operation::new(self.operation_id(index), index, request?, results.next(), meta));
            }
            Ok(operations)
        })?)
    }

    /// The operations that took effect.
    pub(super) fn applied(&self) -> Result<&[Operation<'a>]> {
        if self.successful { self.operations() } else { Ok(&[]) }
    }

    pub(super) fn fee(&self) -> Result<Fee> {
        once(&self.fee, || {
            let payer = self.envelope()?.fee_source().base();
            Ok(Fee {
                charge: gain(payer, self.meta.fee_changes())?.saturating_neg(),
                early_refund: gain(payer, self.meta.changes_after())?,
                late_refund: gain(payer, self.meta.post_apply_fee_changes())?,
            })
        })
        .copied()
    }

    /// The number of events that its operations emitted.
    pub(super) fn operation_event_count(&self) -> u32 {
        self.meta.operations().map(|operation| operation.events.len() as u32).sum()
    }
}

/// How much `account`'s XLM rose over `changes`.
fn gain(account: Address, changes: List<'_, LedgerEntryChange>) -> Result<i64> {
    let (mut before, mut after) = (None, None);
    for change in changes.iter() {
        let change = Change::read(change)?;
        let Some(entry) = change.entry().filter(|_| change.entry_type == LedgerEntryType::Account) else { continue };
        let (owner, balance) = Account::balance_of(entry)?;
        if owner == account {
            if change.kind == LedgerEntryChangeType::State {
                before = before.or(Some(balance));
            } else {
                after = Some(balance);
            }
        }
    }
    match (before, after) {
        (Some(before), Some(after)) => Ok(after.saturating_sub(before)),
        (_, None) => Ok(0),
        (None, Some(_)) => Err(Fault::new("the meta does not say what the fee account held before")),
    }
}
