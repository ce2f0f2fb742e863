use stellar_xdr::{LedgerCloseMetaExt, OperationType, StellarValueExt};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::{Base64, Hex};
use crate::extract::text::Writer;
use crate::ledger::address::Address;
use crate::ledger::{List, Raw};

table! {
    /// One closed ledger.
    LedgerRow in Ledgers by sequence {
        /// The hash of its header.
        ledger_hash: hex,
        /// The hash of the ledger before it.
        previous_ledger_hash: hex,
        /// The protocol, after this ledger's upgrades.
        protocol_version: u32,
        /// The least fee for an operation, in stroops.
        base_fee: u32,
        /// The reserve for an entry, in stroops.
        base_reserve: u32,
        /// The limit on a transaction set: in operations from protocol 11, in transactions before.
        max_tx_set_size: u32,
        /// All XLM in existence.
        total_coins: amount,
        /// The fees collected and not paid out.
        fee_pool: amount,
        /// Transactions, failed ones included.
        transaction_count: u32,
        /// Transactions that succeeded.
        successful_tx_count: u32,
        /// Transactions that failed.
        failed_tx_count: u32,
        /// Operations of successful transactions.
        operation_count: u32,
        /// Operations of all transactions.
        tx_set_operation_count: u32,
        /// Operations that invoke a host function, extend or restore entries, failed ones included.
        soroban_op_count: u32,
        /// The sum of its transactions' `fee_charged`.
        total_fee_charged: amount,
        /// Events emitted by operations.
        contract_events_count: u32,
        /// The fee for writing 1 KiB, if the node was set to report it.
        soroban_fee_write1kb: i64?,
        /// The validator that proposed the ledger.
        node_id: address?,
        /// That validator's signature.
        signature: base64?,
        /// The `LedgerHeader` XDR.
        ledger_header: base64,
        /// The same as `live_soroban_state_size`.
        bucket_list_size: u64?,
        /// The size in bytes that Soroban fees depend on: of all state before protocol 23, then of live Soroban state.
        live_soroban_state_size: u64?,
        /// Keys evicted, TTL keys included. Null before protocol 20.
        evicted_keys_count: u32?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<LedgerRow>> {
    let (ledger, header) = (context.ledger, context.ledger.header());
    let proposer = match &header.scp_value.ext {
        StellarValueExt::Basic => None,
        StellarValueExt::Signed(signature) => Some(signature),
        StellarValueExt::SignedMs(value) => Some(&value.lc_value_signature),
        StellarValueExt::EmptyTxSet(value) => Some(&value.lc_value_signature),
        StellarValueExt::EmptyTxSetMs(value) => Some(&value.lc_value_signature),
    };
    let mut row = LedgerRow {
        sequence: context.sequence,
        ledger_hash: writer.text(Hex(ledger.hash())),
        previous_ledger_hash: writer.text(Hex(ledger.parent_hash())),
        protocol_version: header.ledger_version,
        base_fee: header.base_fee,
        base_reserve: header.base_reserve,
        max_tx_set_size: header.max_tx_set_size,
        total_coins: header.total_coins,
        fee_pool: header.fee_pool,
        soroban_fee_write1kb: match ledger.meta_ext().map(Raw::decode).transpose()? {
            Some(LedgerCloseMetaExt::V1(extension)) => Some(extension.soroban_fee_write1_kb),
            Some(LedgerCloseMetaExt::V0) | None => None,
        },
        node_id: writer.optional(proposer.map(|proposer| Address::from(&proposer.node_id.0))),
        signature: writer.optional(proposer.map(|proposer| Base64(&proposer.signature))),
        ledger_header: writer.text(Base64(ledger.raw_header().bytes())),
        bucket_list_size: ledger.soroban_state_size(),
        live_soroban_state_size: ledger.soroban_state_size(),
        evicted_keys_count: ledger.evicted_keys().map(List::len).map(|count| count as u32),
        closed_at: context.closed_at,
        ledger_range: context.ledger_range,
        era_id: context.era_id.clone(),
        ..LedgerRow::default()
    };
    context.each_transaction(|transaction| {
        use OperationType::{ExtendFootprintTtl, InvokeHostFunction, RestoreFootprint};
        let successful = u32::from(transaction.successful);
        row.transaction_count += 1;
        row.successful_tx_count += successful;
        row.failed_tx_count += 1 - successful;
        for request in transaction.envelope()?.operations() {
            row.tx_set_operation_count += 1;
            row.operation_count += successful;
            row.soroban_op_count +=
                u32::from(matches!(request?.kind, InvokeHostFunction | ExtendFootprintTtl | RestoreFootprint));
        }
        row.total_fee_charged = row.total_fee_charged.saturating_add(transaction.fee()?.net());
        row.contract_events_count += transaction.operation_event_count();
        Ok(())
    })?;
    Ok(vec![row])
}
