//! Folds a ledger's changes into each touched entry as it stands at the ledger's end.

use std::cell::OnceCell;

use foldhash::{HashMap, HashMapExt};
use stellar_xdr::{LedgerEntryChange, LedgerEntryChangeType, LedgerEntryType, TransactionResultCode};

use super::context::once;
use super::error::{Fault, Result};
use super::render::{Base64, Label, Render};
use crate::ledger::change::{Change, Entry, Key};
use crate::ledger::{Ledger, List};

const ENTRY_TYPES: usize = LedgerEntryType::VARIANTS.len();
/// Up to this protocol, the meta of a transaction that hit an internal error lists changes that were rolled back.
const LAST_PROTOCOL_WITH_STALE_META: u32 = 12;

/// What a ledger did to an entry, all told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Created,
    Updated,
    Restored,
    Removed,
    Evicted,
}

impl Fate {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Restored => "restored",
            Self::Removed => "removed",
            Self::Evicted => "evicted",
        }
    }
}

/// An entry that the ledger wrote, removed or evicted.
#[derive(Clone, Copy)]
pub(super) struct Touched<'a> {
    pub(super) key: Key<'a>,
    pub(super) fate: Fate,
    /// Its last value, which an eviction does not tell.
    pub(super) value: Option<Entry<'a>>,
    /// Its last change, as a position among those of its type.
    last_change: Option<u32>,
}

impl<'a> Touched<'a> {
    /// A part of the entry that has a fate of its own, as a signer does.
    pub(super) fn part(&self, fate: Fate, value: Entry<'a>) -> Self {
        Self { fate, value: Some(value), ..*self }
    }

    pub(super) fn deleted(&self) -> bool {
        matches!(self.fate, Fate::Removed | Fate::Evicted)
    }

    pub(super) fn last_modified(&self) -> Result<Option<u32>> {
        Ok(self.value.map(Entry::last_modified).transpose()?)
    }

    /// The value of a classic entry, which is never evicted.
    pub(super) fn entry(&self) -> Result<Entry<'a>> {
        self.value.ok_or_else(|| {
            let (entry_type, key) = (self.key.entry_type.label(), Base64(&self.key.to_xdr()).to_text());
            Fault::new(format!("the {entry_type} entry {key} is gone, and the meta does not say what it held"))
        })
    }
}

/// The ledger's changes by entry type, each in the order that they took effect.
pub(super) struct State<'a> {
    ledger: &'a Ledger<'a>,
    changes: [Vec<Change<'a>>; ENTRY_TYPES],
    folded: [OnceCell<Folded<'a>>; ENTRY_TYPES],
}

struct Folded<'a> {
    touched: Vec<Touched<'a>>,
    /// For each change, the entry that it shows and the change before it to the same key.
    history: Vec<(Option<Entry<'a>>, Option<u32>)>,
}

impl<'a> State<'a> {
    pub(super) fn new(ledger: &'a Ledger<'a>) -> Result<Self> {
        let mut changes: [Vec<_>; ENTRY_TYPES] = Default::default();
        in_effective_order(ledger, |list| {
            for change in list.iter() {
                let change = Change::read(change)?;
                changes[change.entry_type as usize].push(change);
            }
            Ok(())
        })?;
        Ok(Self { ledger, changes, folded: Default::default() })
    }

    pub(super) fn touched(&self, entry_type: LedgerEntryType) -> Result<&[Touched<'a>]> {
        Ok(&once(&self.folded[entry_type as usize], || self.fold(entry_type))?.touched)
    }

    /// Every version of `entry` that the ledger shows, newest first.
    pub(super) fn versions(&self, entry: &Touched<'a>) -> impl Iterator<Item = Entry<'a>> {
        let history = self.folded[entry.key.entry_type as usize].get().map_or(&[][..], |folded| &folded.history);
        let step = |position: Option<u32>| history.get(position? as usize);
        std::iter::successors(step(entry.last_change), move |(_, earlier)| step(*earlier))
            .filter_map(|(entry, _)| *entry)
    }

    fn fold(&self, entry_type: LedgerEntryType) -> Result<Folded<'a>> {
        let changes = &self.changes[entry_type as usize];
        let mut folds = Folds::with_capacity(changes.len() / 2);
        let mut history = Vec::with_capacity(changes.len());
        for (&change, position) in changes.iter().zip(0..) {
            let fold = folds.of(change.key()?);
            fold.apply(change)?;
            history.push((change.entry(), fold.last_change.replace(position)));
        }
        for key in self.ledger.evicted_keys().into_iter().flat_map(List::iter) {
            let key = Key::read(key)?;
            if key.entry_type == entry_type {
                *folds.of(key) = Fold { fate: Some(Fate::Evicted), ..Fold::new(key) };
            }
        }

        // Sorting on a number first spares most comparisons of bytes.
        let mut order: Vec<_> = folds.all.iter().map(|fold| (leading_bytes(fold.key.fields), fold)).collect();
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.key.fields.cmp(b.1.key.fields)));
        let mut touched = Vec::with_capacity(order.len());
        touched.extend(order.iter().filter_map(|&(_, &Fold { key, fate, value, last_change, .. })| {
            Some(Touched { key, fate: fate?, value, last_change })
        }));
        Ok(Folded { touched, history })
    }
}

fn leading_bytes(fields: &[u8]) -> u128 {
    fields.first_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes))
}

fn in_effective_order<'a>(
    ledger: &'a Ledger<'a>,
    mut take: impl FnMut(List<'a, LedgerEntryChange>) -> Result,
) -> Result {
    ledger.transactions().try_for_each(|transaction| take(transaction.fee_changes()))?;
    let stale_meta = ledger.header().ledger_version <= LAST_PROTOCOL_WITH_STALE_META;
    let mut parallel_phase_began = false;
    for transaction in ledger.transactions() {
        if !transaction.in_parallel_phase() {
            take(transaction.changes_before())?;
        } else if !std::mem::replace(&mut parallel_phase_began, true) {
            // Core prepares every transaction of a parallel phase before it applies any.
            let mut phase = ledger.transactions().filter(|other| other.in_parallel_phase());
            phase.try_for_each(|other| take(other.changes_before()))?;
        }
        if !(stale_meta && transaction.ended_in(TransactionResultCode::TxInternalError)) {
            transaction.operations().try_for_each(|operation| take(operation.changes))?;
            take(transaction.changes_after())?;
        }
    }
    ledger.transactions().try_for_each(|transaction| take(transaction.post_apply_fee_changes()))?;
    ledger.upgrades().try_for_each(|upgrade| take(upgrade.changes))
}

struct Folds<'a> {
    all: Vec<Fold<'a>>,
    by_key: HashMap<&'a [u8], usize>,
    latest: usize,
}

impl<'a> Folds<'a> {
    fn with_capacity(entries: usize) -> Self {
        Self { all: Vec::with_capacity(entries), by_key: HashMap::with_capacity(entries), latest: 0 }
    }

    #[inline]
    fn of(&mut self, key: Key<'a>) -> &mut Fold<'a> {
        // An update usually follows its own `STATE`.
        if self.all.get(self.latest).is_none_or(|fold| fold.key.fields != key.fields) {
            self.latest = *self.by_key.entry(key.fields).or_insert_with(|| {
                self.all.push(Fold::new(key));
                self.all.len() - 1
            });
        }
        &mut self.all[self.latest]
    }
}

struct Fold<'a> {
    key: Key<'a>,
    /// The fate that the first change implies, should the entry be there at the end.
    first: Option<Fate>,
    /// `None` while the entry has only been read.
    fate: Option<Fate>,
    value: Option<Entry<'a>>,
    last_change: Option<u32>,
}

impl<'a> Fold<'a> {
    fn new(key: Key<'a>) -> Self {
        Self { key, first: None, fate: None, value: None, last_change: None }
    }

    #[inline]
    fn apply(&mut self, change: Change<'a>) -> Result {
        let implied = match change.kind {
            LedgerEntryChangeType::State => {
                self.value = self.value.or(change.entry());
                return Ok(());
            }
            LedgerEntryChangeType::Removed => {
                self.first.get_or_insert(Fate::Updated);
                self.fate = Some(Fate::Removed);
                return Ok(());
            }
            LedgerEntryChangeType::Created => Fate::Created,
            LedgerEntryChangeType::Updated => Fate::Updated,
            LedgerEntryChangeType::Restored => Fate::Restored,
        };
        // Parallel transactions each report their own extension of a TTL, and the longest holds.
        let outlived = self.key.entry_type == LedgerEntryType::Ttl
            && implied == Fate::Updated
            && self.fate.is_some_and(|fate| fate != Fate::Removed)
            && self.value.map(live_until).transpose()? > change.entry().map(live_until).transpose()?;
        if !outlived {
            self.value = change.entry();
        }
        self.fate = Some(*self.first.get_or_insert(implied));
        Ok(())
    }
}

/// The `liveUntilLedgerSeq` of a TTL entry.
pub(super) fn live_until(ttl: Entry<'_>) -> Result<u32> {
    let mut body = ttl.body();
    body.array::<32>()?;
    Ok(body.u32()?)
}
