//! The one walk over a `LedgerCloseMeta`: it validates every byte and notes where the parts are.
//!
//! This is the only code that knows the versions of ledger and transaction meta.

use stellar_xdr::{
    ContractEvent, DecoratedSignature, DiagnosticEvent, EnvelopeType, ExtensionPoint, FeeBumpTransaction,
    LedgerCloseMetaExt, LedgerEntry, LedgerEntryChange, LedgerHeader, LedgerHeaderHistoryEntryExt, LedgerKey,
    LedgerUpgrade, ScVal, ScpHistoryEntry, SorobanTransactionMetaExt, Transaction, TransactionEvent, TransactionResult,
    TransactionV0, VecM,
};

use super::xdr::{ListSpan, Reader, Schema, Span, Walked};

/// Where the parts of a ledger are.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub(super) ext: Option<Span>,
    pub(super) hash: [u8; 32],
    pub(super) header: Span,
    pub(super) set: SetLayout,
    pub(super) transactions: Vec<TransactionLayout>,
    pub(super) operations: Vec<OperationLayout>,
    pub(super) upgrades: Vec<UpgradeLayout>,
    pub(super) soroban_state_size: Option<u64>,
    pub(super) evicted_keys: Option<ListSpan>,
    /// The elements of every array that a `ListSpan` names.
    pub(super) elements: Vec<Span>,
    pub(super) nesting: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SetLayout {
    pub(super) parent: [u8; 32],
    /// The set's hash covers these two spans in turn: a legacy set leaves out the count between them.
    pub(super) hashed: [Span; 2],
    pub(super) envelopes: Vec<EnvelopeLayout>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EnvelopeLayout {
    pub(super) whole: Span,
    /// The transaction's hash covers the network id, this tag and `signed`.
    pub(super) signed_tag: &'static [u8],
    pub(super) signed: Span,
    pub(super) parallel: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TransactionLayout {
    pub(super) hash: [u8; 32],
    /// Filled in by pairing, which needs the network.
    pub(super) envelope: EnvelopeLayout,
    pub(super) result: Span,
    pub(super) meta: Span,
    pub(super) fee_changes: ListSpan,
    pub(super) changes_before: ListSpan,
    /// A range of `Layout::operations`.
    pub(super) operations: Span,
    pub(super) changes_after: ListSpan,
    pub(super) post_apply_fee_changes: ListSpan,
    pub(super) soroban_ext: Option<Span>,
    pub(super) return_value: Option<Span>,
    pub(super) events: ListSpan,
    pub(super) diagnostic_events: ListSpan,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OperationLayout {
    pub(super) changes: ListSpan,
    pub(super) events: ListSpan,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct UpgradeLayout {
    pub(super) upgrade: Span,
    pub(super) changes: ListSpan,
}

/// Walks one ledger in three steps, so that an error in the body can name the ledger.
pub(super) struct Surveyor<'a> {
    reader: Reader<'a>,
    pub(super) layout: Layout,
}

const TRANSACTION_TAG: &[u8] = &(EnvelopeType::Tx as i32).to_be_bytes();
const FEE_BUMP_TAG: &[u8] = &(EnvelopeType::TxFeeBump as i32).to_be_bytes();
/// A V0 transaction is hashed as a V1 one, whose source account starts with the ed25519 tag.
const V0_TAG: &[u8] = &[0, 0, 0, EnvelopeType::Tx as u8, 0, 0, 0, 0];

impl<'a> Surveyor<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { reader: Reader::new(bytes), layout: Layout::default() }
    }

    /// Reads up to the header and returns the meta version, and the protocol that the header starts with.
    pub(super) fn preamble(&mut self) -> Walked<(i32, u32)> {
        let version = self.version("LedgerCloseMeta", 0..=2)?;
        if version > 0 {
            self.layout.ext = Some(self.span::<LedgerCloseMetaExt>()?);
        }
        self.layout.hash = *self.reader.array()?;
        Ok((version, u32::from_be_bytes(*self.reader.clone().array()?)))
    }

    pub(super) fn header(&mut self) -> Walked<Span> {
        self.layout.header = self.span::<LedgerHeader>()?;
        Ok(self.layout.header)
    }

    /// Reads everything after the header.
    pub(super) fn body(&mut self, version: i32) -> Walked {
        self.skip::<LedgerHeaderHistoryEntryExt>()?;
        if version == 0 { self.legacy_set() } else { self.generalized_set() }?;
        self.each(|this| this.transaction(version))?;
        self.each(Self::upgrade)?;
        self.skip::<VecM<ScpHistoryEntry>>()?;
        if version > 0 {
            self.layout.soroban_state_size = Some(u64::from_be_bytes(*self.reader.array()?));
            self.layout.evicted_keys = Some(self.list::<LedgerKey>()?);
        }
        if version == 1 {
            self.skip::<VecM<LedgerEntry>>()?;
        }
        self.layout.nesting = self.reader.deepest();
        self.reader.finish()
    }

    fn legacy_set(&mut self) -> Walked {
        let start = self.reader.offset();
        self.layout.set.parent = *self.reader.array()?;
        let count = self.reader.offset();
        self.envelopes(false)?;
        self.layout.set.hashed = [Span::new(start, count), self.since(count + 4)];
        Ok(())
    }

    fn generalized_set(&mut self) -> Walked {
        let start = self.reader.offset();
        self.version("GeneralizedTransactionSet", 1..=1)?;
        self.layout.set.parent = *self.reader.array()?;
        self.each(Self::phase)?;
        self.layout.set.hashed = [self.since(start), Span::default()];
        Ok(())
    }

    fn phase(&mut self) -> Walked {
        if self.version("TransactionPhase", 0..=1)? == 0 {
            self.each(|component| {
                component.version("TxSetComponent", 0..=0)?;
                component.skip::<Option<i64>>()?;
                component.envelopes(false)
            })
        } else {
            self.skip::<Option<i64>>()?;
            self.each(|stage| stage.each(|cluster| cluster.envelopes(true)))
        }
    }

    fn envelopes(&mut self, parallel: bool) -> Walked {
        const V0: i32 = EnvelopeType::TxV0 as i32;
        const V1: i32 = EnvelopeType::Tx as i32;
        const FEE_BUMP: i32 = EnvelopeType::TxFeeBump as i32;
        self.each(|this| {
            let start = this.reader.offset();
            let (signed_tag, signed) = match this.reader.tag()? {
                V0 => (V0_TAG, this.span::<TransactionV0>()?),
                V1 => (TRANSACTION_TAG, this.span::<Transaction>()?),
                FEE_BUMP => (FEE_BUMP_TAG, this.span::<FeeBumpTransaction>()?),
                tag => return Err(this.reader.unknown_arm("TransactionEnvelope", tag)),
            };
            this.skip::<VecM<DecoratedSignature, 20>>()?;
            this.layout.set.envelopes.push(EnvelopeLayout { whole: this.since(start), signed_tag, signed, parallel });
            Ok(())
        })
    }

    fn transaction(&mut self, ledger_version: i32) -> Walked {
        if ledger_version == 2 {
            self.skip::<ExtensionPoint>()?;
        }
        let mut transaction = TransactionLayout {
            hash: *self.reader.array()?,
            result: self.span::<TransactionResult>()?,
            fee_changes: self.list::<LedgerEntryChange>()?,
            ..TransactionLayout::default()
        };
        self.transaction_meta(&mut transaction)?;
        if ledger_version == 2 {
            transaction.post_apply_fee_changes = self.list::<LedgerEntryChange>()?;
        }
        self.layout.transactions.push(transaction);
        Ok(())
    }

    fn transaction_meta(&mut self, transaction: &mut TransactionLayout) -> Walked {
        let start = self.reader.offset();
        let first_operation = self.layout.operations.len();
        let version = self.version("TransactionMeta", 0..=4)?;
        if version >= 3 {
            self.skip::<ExtensionPoint>()?;
        }
        if version >= 1 {
            transaction.changes_before = self.list::<LedgerEntryChange>()?;
        }
        self.each(|this| this.operation(version))?;
        if version >= 2 {
            transaction.changes_after = self.list::<LedgerEntryChange>()?;
        }
        if version >= 3 && self.reader.present()? {
            transaction.soroban_ext = Some(self.span::<SorobanTransactionMetaExt>()?);
            if version == 3 {
                self.v3_events(first_operation)?;
            }
            if version == 3 || self.reader.present()? {
                transaction.return_value = Some(self.span::<ScVal>()?);
            }
        }
        if version == 4 {
            transaction.events = self.list::<TransactionEvent>()?;
        }
        if version == 4 || transaction.soroban_ext.is_some() {
            transaction.diagnostic_events = self.list::<DiagnosticEvent>()?;
        }
        transaction.operations = Span::new(first_operation, self.layout.operations.len());
        transaction.meta = self.since(start);
        Ok(())
    }

    /// Meta V3 keeps a Soroban transaction's events apart. They belong to its only operation.
    fn v3_events(&mut self, operation: usize) -> Walked {
        let events = self.list::<ContractEvent>()?;
        match self.layout.operations.get_mut(operation) {
            Some(operation) => operation.events = events,
            None if events.0.of(&self.layout.elements).is_empty() => {}
            None => self.layout.operations.push(OperationLayout { events, ..OperationLayout::default() }),
        }
        Ok(())
    }

    fn operation(&mut self, meta_version: i32) -> Walked {
        if meta_version == 4 {
            self.skip::<ExtensionPoint>()?;
        }
        let changes = self.list::<LedgerEntryChange>()?;
        let events = if meta_version == 4 { self.list::<ContractEvent>()? } else { ListSpan::default() };
        self.layout.operations.push(OperationLayout { changes, events });
        Ok(())
    }

    fn upgrade(&mut self) -> Walked {
        let upgrade =
            UpgradeLayout { upgrade: self.span::<LedgerUpgrade>()?, changes: self.list::<LedgerEntryChange>()? };
        self.layout.upgrades.push(upgrade);
        Ok(())
    }

    fn version(&mut self, name: &'static str, known: std::ops::RangeInclusive<i32>) -> Walked<i32> {
        let tag = self.reader.tag()?;
        if known.contains(&tag) { Ok(tag) } else { Err(self.reader.unknown_arm(name, tag)) }
    }

    fn each(&mut self, mut element: impl FnMut(&mut Self) -> Walked) -> Walked {
        (0..self.reader.length(u32::MAX)?).try_for_each(|_| element(self))
    }

    fn list<T: Schema>(&mut self) -> Walked<ListSpan> {
        let first = self.layout.elements.len();
        self.each(|this| this.span::<T>().map(|span| this.layout.elements.push(span)))?;
        Ok(ListSpan(Span::new(first, self.layout.elements.len())))
    }

    fn span<T: Schema>(&mut self) -> Walked<Span> {
        let start = self.reader.offset();
        self.skip::<T>()?;
        Ok(self.since(start))
    }

    fn skip<T: Schema>(&mut self) -> Walked {
        T::walk(&mut self.reader)
    }

    fn since(&self, start: usize) -> Span {
        Span::new(start, self.reader.offset())
    }
}
