use stellar_xdr::{OperationType, Preconditions, ScErrorType, SorobanTransactionMetaExt};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::{Base64, Hex, Json, Label};
use crate::extract::text::Writer;
use crate::extract::transaction::Transaction;
use crate::ledger::Raw;
use crate::ledger::envelope::{Memo, SorobanData};
use crate::ledger::event::Event;

table! {
    /// One transaction, failed or not. Of a fee bump, all but the hash, the fee and the result is the inner one's.
    TransactionRow in Transactions {
        /// Its total order id (SEP-35).
        transaction_id: i64,
        /// Its place in apply order, from 1.
        transaction_index: u32,
        /// Its hash; of a fee bump, the outer one.
        transaction_hash: hex,
        /// The account whose sequence number it uses.
        source_account: address,
        /// That account's `M` address, if it was given as one.
        source_account_muxed: address?,
        /// The sequence number.
        account_sequence: i64,
        /// Whether its operations took effect.
        successful: bool,
        /// The result, such as `tx_success` or `tx_bad_seq`.
        transaction_result_code: name,
        /// The result of a fee bump's inner transaction.
        inner_result_code: name?,
        /// What the fee account paid, net of its refund.
        fee_charged: amount,
        /// The fee that it bid.
        max_fee: amount,
        /// The fee that its fee bump bid.
        fee_bump_fee: amount?,
        /// The account that paid.
        fee_account: address,
        /// That account's `M` address, if it was given as one.
        fee_account_muxed: address?,
        /// The hash of a fee bump's inner transaction.
        inner_transaction_hash: hex?,
        /// The source of a fee bump's inner transaction.
        inner_source_account: address?,
        /// The number of operations.
        operation_count: u32,
        /// The number of signatures.
        signatures_count: u32,
        /// The size of the whole envelope's XDR.
        envelope_size_bytes: u32,
        /// `none`, `text`, `id`, `hash` or `return`.
        memo_type: name,
        /// The memo's text, its id in decimal, or its hash in hex.
        memo: text?,
        /// The bytes of a text memo.
        memo_raw: base64?,
        /// Whether it has a `create_account` operation, even one that failed.
        new_account: bool,
        /// The earliest close time that it allows, in Unix seconds.
        timebounds_min_time: u64?,
        /// The latest close time that it allows, or 0 for any.
        timebounds_max_time: u64?,
        /// The first ledger that it allows.
        ledgerbounds_min: u32?,
        /// The first ledger that is too late, or 0 for none.
        ledgerbounds_max: u32?,
        /// The least sequence number that the source may have.
        min_sequence_number: i64?,
        /// The seconds that must have passed since the source's sequence number changed.
        min_sequence_age: u64?,
        /// The ledgers that must have passed since then.
        min_sequence_ledger_gap: u32?,
        /// An array of the strkeys that must sign as well.
        extra_signers: json?,
        /// The host function that it invokes, such as `invoke_contract`.
        soroban_host_function_type: name?,
        /// The contract that it calls.
        soroban_contract_id: address?,
        /// The instructions that it declared.
        soroban_resources_instructions: u32?,
        /// The bytes to read from disk that it declared.
        soroban_resources_read_bytes: u32?,
        /// The bytes to write that it declared.
        soroban_resources_write_bytes: u32?,
        /// The read-only keys in its footprint.
        soroban_footprint_read_entries: u32?,
        /// The read-write keys in its footprint.
        soroban_footprint_write_entries: u32?,
        /// The size of its `SorobanTransactionData` XDR.
        soroban_data_size_bytes: u32?,
        /// The resource fee that it declared.
        resource_fee: amount?,
        /// The part of that which was refunded.
        resource_fee_refund: amount?,
        /// The rent that it paid, if the node was set to report it.
        rent_fee_charged: amount?,
        /// The events that a Soroban transaction's operation emitted.
        soroban_contract_events_count: u32?,
        /// The type of the last error among a failed Soroban transaction's diagnostic events.
        contract_error_type: name?,
        /// That error's code: the contract's own, or an `SCErrorCode`.
        contract_error_code: u32?,
        /// The `TransactionEnvelope` XDR. This and the next five are filled only with the option `raw_xdr`.
        tx_envelope: base64?,
        /// The `TransactionResult` XDR.
        tx_result: base64?,
        /// The `TransactionMeta` XDR.
        tx_meta: base64?,
        /// The `LedgerEntryChanges` XDR of charging the fee.
        tx_fee_meta: base64?,
        /// The `SorobanResources` XDR.
        soroban_data_resources: base64?,
        /// An array of its signatures in base64.
        tx_signers: json?,
        /// The same as `closed_at`.
        created_at: time,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<TransactionRow>> {
    let mut rows = Vec::with_capacity(context.ledger.transactions().len());
    context.each_transaction(|transaction| {
        let (envelope, outcome) = (transaction.envelope()?, transaction.outcome()?);
        let source = writer.text(envelope.source.base());
        let row = rows.push_mut(row!(
            context,
            TransactionRow {
                transaction_id: transaction.id,
                transaction_index: transaction.meta.application_order(),
                transaction_hash: transaction.hash(writer),
                source_account_muxed: writer.optional(envelope.source.muxed()),
                account_sequence: envelope.sequence,
                successful: transaction.successful,
                transaction_result_code: outcome.code.label(),
                inner_result_code: outcome.inner.map(|(_, code)| code.label()),
                fee_charged: transaction.fee()?.net(),
                max_fee: envelope.fee.into(),
                fee_bump_fee: envelope.fee_bump.map(|bump| bump.fee),
                fee_account: envelope.fee_bump.map_or_else(|| source.clone(), |bump| writer.text(bump.source.base())),
                fee_account_muxed: writer.optional(envelope.fee_source().muxed()),
                inner_transaction_hash: writer.optional(outcome.inner.map(|(hash, _)| Hex(hash))),
                inner_source_account: envelope.fee_bump.map(|_| source.clone()),
                source_account: source,
                operation_count: envelope.operations.len() as u32,
                signatures_count: envelope.signatures.len() as u32,
                envelope_size_bytes: transaction.meta.envelope().bytes().len() as u32,
                memo_type: envelope.memo.kind().label(),
                memo: writer.optional(envelope.memo.present()),
                memo_raw: if let Memo::Text(text) = envelope.memo { Some(writer.text(Base64(text))) } else { None },
                created_at: context.closed_at,
                ..TransactionRow::default()
            }
        ));
        row.preconditions(envelope.preconditions.decode()?, writer);
        for request in envelope.operations() {
            let request = request?;
            row.new_account |= request.kind == OperationType::CreateAccount;
            if let Some(invocation) = request.invocation()? {
                row.soroban_host_function_type = Some(invocation.kind.label());
                row.soroban_contract_id = writer.optional(invocation.contract());
            }
        }
        if let Some(data) = &envelope.soroban {
            row.soroban(transaction, data)?;
        }
        if context.options.raw_xdr {
            row.raw_xdr(transaction, writer)?;
        }
        Ok(())
    })?;
    Ok(rows)
}

impl TransactionRow {
    fn preconditions(&mut self, preconditions: Preconditions, writer: &mut Writer) {
        let time_bounds = match preconditions {
            Preconditions::None => None,
            Preconditions::Time(bounds) => Some(bounds),
            Preconditions::V2(all) => {
                (self.ledgerbounds_min, self.ledgerbounds_max) =
                    all.ledger_bounds.map(|bounds| (bounds.min_ledger, bounds.max_ledger)).unzip();
                self.min_sequence_number = all.min_seq_num.map(|number| number.0);
                self.min_sequence_age = Some(all.min_seq_age.0);
                self.min_sequence_ledger_gap = Some(all.min_seq_ledger_gap);
                if !all.extra_signers.is_empty() {
                    self.extra_signers =
                        Some(writer.write(|out| out.array(all.extra_signers.iter(), |out, key| key.json(out))));
                }
                all.time_bounds
            }
        };
        (self.timebounds_min_time, self.timebounds_max_time) =
            time_bounds.map(|bounds| (bounds.min_time.0, bounds.max_time.0)).unzip();
    }

    fn soroban(&mut self, transaction: &Transaction<'_>, data: &SorobanData<'_>) -> Result {
        self.soroban_resources_instructions = Some(data.instructions);
        self.soroban_resources_read_bytes = Some(data.read_bytes);
        self.soroban_resources_write_bytes = Some(data.write_bytes);
        self.soroban_footprint_read_entries = Some(data.read_only.len() as u32);
        self.soroban_footprint_write_entries = Some(data.read_write.len() as u32);
        self.soroban_data_size_bytes = Some(data.size as u32);
        self.resource_fee = Some(data.resource_fee);
        self.resource_fee_refund = Some(transaction.fee()?.refund());
        self.rent_fee_charged = match transaction.meta.soroban_meta_ext().map(Raw::decode).transpose()? {
            Some(SorobanTransactionMetaExt::V1(fees)) => Some(fees.rent_fee_charged),
            Some(SorobanTransactionMetaExt::V0) | None => None,
        };
        self.soroban_contract_events_count = Some(transaction.operation_event_count());
        if !transaction.successful {
            (self.contract_error_type, self.contract_error_code) =
                last_error(transaction)?.map(|(kind, code)| (kind.label(), code)).unzip();
        }
        Ok(())
    }

    fn raw_xdr(&mut self, transaction: &Transaction<'_>, writer: &mut Writer) -> Result {
        let (meta, envelope) = (transaction.meta, transaction.envelope()?);
        let mut fee_meta = (meta.fee_changes().len() as u32).to_be_bytes().to_vec();
        meta.fee_changes().iter().for_each(|change| fee_meta.extend_from_slice(change.bytes()));
        self.tx_envelope = Some(writer.text(Base64(meta.envelope().bytes())));
        self.tx_result = Some(writer.text(Base64(meta.result().bytes())));
        self.tx_meta = Some(writer.text(Base64(meta.meta().bytes())));
        self.tx_fee_meta = Some(writer.text(Base64(&fee_meta)));
        self.soroban_data_resources = writer.optional(envelope.soroban.as_ref().map(|data| Base64(data.resources)));
        self.tx_signers = Some(writer.try_write(|out| {
            out.try_array(envelope.signatures.clone(), |out, signature| {
                Base64(&signature.decode()?.signature).json(out);
                Ok(())
            })
        })?);
        Ok(())
    }
}

fn last_error(transaction: &Transaction<'_>) -> Result<Option<(ScErrorType, u32)>> {
    for event in transaction.meta.diagnostic_events().iter().rev() {
        if let Some(error) = Event::diagnostic(event)?.1.topics.filter_map(Raw::error).last() {
            return Ok(Some(error));
        }
    }
    Ok(None)
}
