//! What one operation did to each entry, in key order: stellar-core lists them in an order that varies.

use stellar_xdr::{LedgerEntryChange, LedgerEntryChangeType, LedgerEntryType};

use super::error::{Fault, Result};
use super::render::Label;
use crate::ledger::List;
use crate::ledger::change::{Change, Entry, Key};

/// An entry before and after an operation. `before` is `None` for a new entry, and `after` for a removed one.
#[derive(Clone, Copy)]
pub(super) struct Transition<'a> {
    pub(super) key: Key<'a>,
    pub(super) before: Option<Entry<'a>>,
    pub(super) after: Option<Entry<'a>>,
    /// Whether it came back from the archive, with the value `before`.
    pub(super) restored: bool,
    first: LedgerEntryChangeType,
    written: bool,
}

impl<'a> Transition<'a> {
    pub(super) fn is(&self, entry_type: LedgerEntryType) -> bool {
        self.key.entry_type == entry_type
    }

    /// The entry, if the operation created it.
    pub(super) fn created(&self) -> Option<Entry<'a>> {
        self.after.filter(|_| self.before.is_none())
    }

    /// The entry after the operation, or before it if it was removed.
    pub(super) fn latest(&self) -> Result<Entry<'a>> {
        self.after.or(self.before).ok_or_else(|| self.lacks_prior_value())
    }

    fn of(change: Change<'a>) -> Result<Self> {
        let (entry, kind) = (change.entry(), change.kind);
        let (before, after) = match kind {
            LedgerEntryChangeType::State | LedgerEntryChangeType::Restored => (entry, entry),
            LedgerEntryChangeType::Created | LedgerEntryChangeType::Updated => (None, entry),
            LedgerEntryChangeType::Removed => (None, None),
        };
        let (restored, written) = (kind == LedgerEntryChangeType::Restored, kind != LedgerEntryChangeType::State);
        Ok(Self { key: change.key()?, before, after, restored, first: kind, written })
    }

    /// Takes in `later`, if it is about the same entry.
    fn absorb(&mut self, later: &Self) -> bool {
        let same = self.key == later.key;
        if same && later.written {
            (self.after, self.written) = (later.after, true);
            self.restored |= later.restored;
        }
        same
    }

    #[cold]
    fn lacks_prior_value(&self) -> Fault {
        let entry_type = self.key.entry_type.label();
        Fault::new(format!("an operation changed an entry of type {entry_type}, and the meta does not say from what"))
    }
}

pub(super) fn transitions(changes: List<'_, LedgerEntryChange>) -> Result<Vec<Transition<'_>>> {
    let mut all: Vec<Transition<'_>> = Vec::with_capacity(changes.len().div_ceil(2));
    for change in changes.iter() {
        let step = Transition::of(Change::read(change)?)?;
        if !all.last_mut().is_some_and(|last| last.absorb(&step)) {
            all.push(step);
        }
    }
    all.sort_by(|a, b| a.key.cmp(&b.key));
    all.dedup_by(|later, earlier| earlier.absorb(later));
    all.retain(|transition| transition.written);
    match all.iter().find(|step| matches!(step.first, LedgerEntryChangeType::Updated | LedgerEntryChangeType::Removed))
    {
        Some(step) => Err(step.lacks_prior_value()),
        None => Ok(all),
    }
}
