use stellar_xdr::{ContractIdPreimageType, LedgerEntryType, OperationType, ScValType};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::render::{Escaped, Hex, Label};
use crate::extract::text::Writer;
use crate::extract::token::contract_id;
use crate::ledger::address::Address;
use crate::ledger::change::{DataKey, contract_data};
use crate::ledger::envelope::HostFunction;
use crate::ledger::value::Executable;

table! {
    /// A new contract, whether a transaction or another contract deployed it.
    ContractCreationRow in ContractCreations {
        /// The contract.
        contract_id: address,
        /// The operation that created it.
        operation_id: i64,
        /// Its transaction.
        transaction_hash: hex,
        /// The same as `ledger_sequence`.
        created_ledger: u32,
        /// The operation's source.
        creator_address: address,
        /// The address that its id derives from. Null for an asset's contract and for one deployed by a contract.
        deployer_address: address?,
        /// `wasm`, `stellar_asset` or `external_ref`.
        executable_type: name,
        /// The hash of its Wasm.
        wasm_hash: hex?,
        /// The owner of an external executable (CAP-85).
        external_ref_owner: address?,
        /// The tag under which the owner keeps it.
        external_ref_tag: text?,
        /// The same as `closed_at`.
        created_at: time,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<ContractCreationRow>> {
    let mut rows = Vec::new();
    context.each_applied(|transaction, operation| {
        if operation.request.kind != OperationType::InvokeHostFunction {
            return Ok(());
        }
        for transition in operation.changed(LedgerEntryType::ContractData)? {
            let Some(entry) = transition.created() else { continue };
            let key = DataKey::read(transition.key)?;
            if key.key_type != ScValType::LedgerKeyContractInstance {
                continue;
            }
            let instance = contract_data(entry)?.1.instance();
            let (executable, _) = instance.ok_or_else(|| operation.lacks("an executable for its new contract"))?;
            let (wasm_hash, owner, tag) = match executable {
                Executable::Wasm(hash) => (Some(Hex(hash)), None, None),
                Executable::StellarAsset => (None, None, None),
                Executable::ExternalRef { owner, tag } => (None, Some(owner), Some(Escaped(tag))),
            };
            rows.push(row!(
                context,
                ContractCreationRow {
                    contract_id: writer.text(key.contract),
                    operation_id: operation.id,
                    transaction_hash: transaction.hash(writer),
                    created_ledger: context.sequence,
                    creator_address: writer.text(operation.source().base()),
                    deployer_address: writer.optional(deployer(context, operation, key.contract)?),
                    executable_type: executable.kind().label(),
                    wasm_hash: writer.optional(wasm_hash),
                    external_ref_owner: writer.optional(owner),
                    external_ref_tag: writer.optional(tag),
                    created_at: context.closed_at,
                }
            ));
        }
        Ok(())
    })?;
    Ok(rows)
}

/// The address in the preimage, if the host function itself created `contract`. A constructor can create more.
fn deployer(context: &Context<'_>, operation: &Operation<'_>, contract: Address) -> Result<Option<Address>> {
    let HostFunction::Create { preimage, .. } = operation.invocation()?.function else { return Ok(None) };
    let created = Address::Contract(contract_id(context.ledger.network(), preimage.bytes()));
    let mut reader = preimage.reader();
    Ok(match reader.arm()? {
        ContractIdPreimageType::Address => (created == contract).then_some(Address::read(&mut reader)?),
        ContractIdPreimageType::Asset => None,
    })
}
