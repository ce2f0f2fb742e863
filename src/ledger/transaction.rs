//! Borrowed views of a transaction and its operations, the same for every meta version.

use stellar_xdr::{
    ContractEvent, DiagnosticEvent, LedgerEntryChange, ScVal, SorobanTransactionMetaExt, TransactionEnvelope,
    TransactionEvent, TransactionMeta, TransactionResult, TransactionResultCode,
};

use super::layout::{Layout, TransactionLayout};
use super::xdr::{List, ListSpan, Raw};

/// One applied transaction. A part that its meta version lacks is empty.
#[derive(Clone, Copy)]
pub struct Transaction<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) ledger: &'a Layout,
    pub(super) layout: &'a TransactionLayout,
    pub(super) position: u32,
}

/// What one operation did.
#[derive(Clone, Copy, Debug)]
pub struct OperationMeta<'a> {
    /// Its entry changes. stellar-core varies the order of the entries from one replay to the next.
    pub changes: List<'a, LedgerEntryChange>,
    /// Its events.
    pub events: List<'a, ContractEvent>,
}

impl<'a> Transaction<'a> {
    /// The place in apply order, from 1.
    pub fn application_order(self) -> u32 {
        self.position + 1
    }

    /// The transaction's hash; of a fee bump, the outer one.
    pub fn hash(self) -> &'a [u8; 32] {
        &self.layout.hash
    }

    /// The envelope, as it stands in the transaction set.
    pub fn envelope(self) -> Raw<'a, TransactionEnvelope> {
        self.layout.envelope.whole.raw(self.bytes)
    }

    /// Whether it belongs to a phase whose transactions are applied in parallel.
    pub fn in_parallel_phase(self) -> bool {
        self.layout.envelope.parallel
    }

    /// The result, without the hash.
    pub fn result(self) -> Raw<'a, TransactionResult> {
        self.layout.result.raw(self.bytes)
    }

    /// Whether its operations took effect.
    pub fn successful(self) -> bool {
        self.ended_in(TransactionResultCode::TxSuccess) || self.ended_in(TransactionResultCode::TxFeeBumpInnerSuccess)
    }

    pub(crate) fn ended_in(self, code: TransactionResultCode) -> bool {
        // The code follows the 8 bytes of `feeCharged`.
        self.result().bytes().get(8..12) == Some(&(code as i32).to_be_bytes())
    }

    /// The whole meta of applying it.
    pub fn meta(self) -> Raw<'a, TransactionMeta> {
        self.layout.meta.raw(self.bytes)
    }

    /// The changes of charging the fee, made before any transaction is applied.
    pub fn fee_changes(self) -> List<'a, LedgerEntryChange> {
        self.list(self.layout.fee_changes)
    }

    /// The changes made before its operations.
    pub fn changes_before(self) -> List<'a, LedgerEntryChange> {
        self.list(self.layout.changes_before)
    }

    /// What each operation did. A failed transaction normally has none.
    pub fn operations(self) -> impl ExactSizeIterator<Item = OperationMeta<'a>> + Clone {
        let operations = self.layout.operations.of(&self.ledger.operations);
        operations.iter().map(move |op| OperationMeta { changes: self.list(op.changes), events: self.list(op.events) })
    }

    /// The changes made after its operations, which hold the refund before protocol 23.
    pub fn changes_after(self) -> List<'a, LedgerEntryChange> {
        self.list(self.layout.changes_after)
    }

    /// The changes of the refund from protocol 23 on, made after all transactions are applied.
    pub fn post_apply_fee_changes(self) -> List<'a, LedgerEntryChange> {
        self.list(self.layout.post_apply_fee_changes)
    }

    /// The breakdown of a Soroban transaction's fees.
    pub fn soroban_meta_ext(self) -> Option<Raw<'a, SorobanTransactionMetaExt>> {
        self.layout.soroban_ext.map(|span| span.raw(self.bytes))
    }

    /// What a Soroban transaction's host function returned.
    pub fn return_value(self) -> Option<Raw<'a, ScVal>> {
        self.layout.return_value.map(|span| span.raw(self.bytes))
    }

    /// The events of the transaction itself: its fee and refund.
    pub fn events(self) -> List<'a, TransactionEvent> {
        self.list(self.layout.events)
    }

    /// The diagnostic events, if the node that wrote the ledger was set to emit them.
    pub fn diagnostic_events(self) -> List<'a, DiagnosticEvent> {
        self.list(self.layout.diagnostic_events)
    }

    fn list<T>(self, span: ListSpan) -> List<'a, T> {
        span.list(self.bytes, &self.ledger.elements)
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Transaction({})", const_hex::encode(self.hash()))
    }
}
