use stellar_xdr::{LedgerEntryType, OperationType};

use super::archive::key_table;
use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::state::live_until;
use crate::extract::text::Writer;
use crate::extract::transaction::Transaction;
use crate::ledger::change::Key;

key_table! {
    /// A data or code entry that an operation brought back from the archive.
    RestoredKeyRow in RestoredKeys {
        /// The operation.
        operation_id: i64,
        /// Its transaction.
        transaction_hash: hex,
        /// The last ledger in which the entry can now be used.
        live_until_ledger_seq: u32,
        /// Whether a contract call restored it along the way, not a `restore_footprint` operation.
        auto_restored: bool,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<RestoredKeyRow>> {
    let mut rows = Vec::new();
    context.each_applied(|transaction, operation| {
        for key in restored(transaction, operation)? {
            let ttl = operation.change_to(LedgerEntryType::Ttl, &key.hash())?;
            let ttl = ttl.ok_or_else(|| operation.lacks("the TTL of an entry that it restored"))?;
            rows.push(RestoredKeyRow {
                operation_id: operation.id,
                transaction_hash: transaction.hash(writer),
                live_until_ledger_seq: live_until(ttl.latest()?)?,
                auto_restored: operation.request.kind == OperationType::InvokeHostFunction,
                ..RestoredKeyRow::of_key(context, writer, key)?
            });
        }
        Ok(())
    })?;
    Ok(rows)
}

/// The keys that `operation` restored, in order.
fn restored<'a>(transaction: &Transaction<'a>, operation: &Operation<'a>) -> Result<Vec<Key<'a>>> {
    let kind = operation.request.kind;
    if !matches!(kind, OperationType::InvokeHostFunction | OperationType::RestoreFootprint) {
        return Ok(Vec::new());
    }
    let marked = operation.transitions()?.iter().filter(|entry| entry.restored && !entry.is(LedgerEntryType::Ttl));
    let mut keys: Vec<_> = marked.map(|entry| entry.key).collect();
    // Meta from before protocol 23 shows a restore only as a change to the TTL.
    if let (OperationType::RestoreFootprint, Some(data)) = (kind, &transaction.envelope()?.soroban) {
        for key in data.read_write.clone() {
            let key = Key::read(key)?;
            keys.extend(operation.change_to(LedgerEntryType::Ttl, &key.hash())?.map(|_| key));
        }
        keys.sort_unstable();
        keys.dedup();
    }
    Ok(keys)
}
