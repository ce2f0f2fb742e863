use stellar_xdr::{ContractCodeEntryExt, Hash, LedgerEntryType};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::Hex;
use crate::extract::text::Writer;
use crate::ledger::change::Entry;

table! {
    /// A contract's Wasm at the end of a ledger that touched it. The counts are those that the network recorded.
    state ContractCodeRow in ContractCode {
        /// The SHA-256 of the Wasm.
        contract_code_hash: hex,
        /// The hash of the entry's key, which joins to `ttl`.
        ledger_key_hash: hex,
        /// The version of the entry's extension. The counts are null in version 0.
        contract_code_ext_v: u32?,
        /// The size of the Wasm.
        code_size_bytes: u32?,
        /// Its instructions.
        n_instructions: u32?,
        /// Its functions.
        n_functions: u32?,
        /// Its globals.
        n_globals: u32?,
        /// Its table entries.
        n_table_entries: u32?,
        /// Its types.
        n_types: u32?,
        /// Its data segments.
        n_data_segments: u32?,
        /// Its element segments.
        n_elem_segments: u32?,
        /// Its imports.
        n_imports: u32?,
        /// Its exports.
        n_exports: u32?,
        /// The bytes in its data segments.
        n_data_segment_bytes: u32?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<ContractCodeRow>> {
    context.state_rows(LedgerEntryType::ContractCode, |touched| {
        let (extension, size) = touched.value.map(extension_and_size).transpose()?.unzip();
        let costs = match &extension {
            Some(ContractCodeEntryExt::V1(extension)) => Some(&extension.cost_inputs),
            Some(ContractCodeEntryExt::V0) | None => None,
        };
        Ok(row!(context, touched => ContractCodeRow {
            contract_code_hash: writer.text(Hex(touched.key.fields)),
            ledger_key_hash: writer.text(Hex(&touched.key.hash())),
            contract_code_ext_v: extension.as_ref().map(|extension| extension.discriminant() as u32),
            code_size_bytes: size,
            n_instructions: costs.map(|costs| costs.n_instructions),
            n_functions: costs.map(|costs| costs.n_functions),
            n_globals: costs.map(|costs| costs.n_globals),
            n_table_entries: costs.map(|costs| costs.n_table_entries),
            n_types: costs.map(|costs| costs.n_types),
            n_data_segments: costs.map(|costs| costs.n_data_segments),
            n_elem_segments: costs.map(|costs| costs.n_elem_segments),
            n_imports: costs.map(|costs| costs.n_imports),
            n_exports: costs.map(|costs| costs.n_exports),
            n_data_segment_bytes: costs.map(|costs| costs.n_data_segment_bytes),
        }))
    })
}

fn extension_and_size(code: Entry<'_>) -> Result<(ContractCodeEntryExt, u32)> {
    let mut body = code.body();
    let extension = body.take::<ContractCodeEntryExt>()?.decode()?;
    body.take::<Hash>()?;
    Ok((extension, body.u32()?))
}
