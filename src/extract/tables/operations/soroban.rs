//! The columns and details of the three Soroban operations.

use sha2::{Digest, Sha256};
use stellar_xdr::{Asset, ContractIdPreimageType, ScVal, ScValType};

use super::Filler;
use crate::extract::error::Result;
use crate::extract::render::{Base64, Buffer, Escaped, Hex, Json, Label, Quoted};
use crate::extract::token::contract_id;
use crate::ledger::Raw;
use crate::ledger::address::Address;
use crate::ledger::envelope::HostFunction;

impl Filler<'_, '_> {
    pub(super) fn host_function(&mut self) -> Result {
        let (context, invocation) = (self.context, self.operation.invocation()?);
        self.row.soroban_operation = Some(invocation.kind.label());
        if let Some(arguments) = invocation.arguments.clone() {
            self.row.soroban_arguments_json = Some(self.writer.try_write(|out| out.try_array(arguments, argument))?);
        }

        let count = invocation.credentials().len();
        let (mut kinds, mut addresses) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for credentials in invocation.credentials() {
            let (kind, address) = credentials?;
            kinds.push(self.writer.text(kind.label()));
            addresses.push(self.writer.optional(address).unwrap_or_default());
        }
        self.row.soroban_auth_required = Some(count > 0);
        (self.row.soroban_auth_credentials_types, self.row.soroban_auth_addresses) = (Some(kinds), Some(addresses));

        if let HostFunction::Invoke { contract, name } = invocation.function {
            self.row.soroban_contract_id = Some(self.writer.text(contract));
            self.row.soroban_function = Some(self.writer.text(Escaped(name)));
            self.call_graph()?;
        }

        let returned = self.transaction.meta.return_value().filter(|_| self.transaction.successful);
        self.details(|out| {
            match invocation.function {
                HostFunction::Invoke { .. } => {}
                HostFunction::Upload { wasm } => Hex(&Sha256::digest(wasm)).json(out.key("contract_code_hash")),
                HostFunction::Create { preimage, executable } => {
                    out.put("contract_id", Address::Contract(contract_id(context.ledger.network(), preimage.bytes())));
                    let reader = &mut preimage.reader();
                    match reader.arm()? {
                        ContractIdPreimageType::Address => {
                            out.put("address", Address::read(reader)?).put("salt", Hex(reader.array::<32>()?))
                        }
                        ContractIdPreimageType::Asset => {
                            out.put("asset", &context.assets.get(&reader.last::<Asset>().decode()?))
                        }
                    };
                    out.put("executable", executable);
                }
            }
            returned.map_or(Ok(()), |value| out.key("return_value").value(value))
        })
    }

    /// An extension acts on the read-only keys of the footprint, and a restore on the others.
    pub(super) fn footprint(&mut self, extend_to: Option<u32>) -> Result {
        let data = self.transaction.envelope()?.soroban.as_ref();
        let keys = data.map(|data| if extend_to.is_some() { &data.read_only } else { &data.read_write });
        self.details(|out| {
            out.put_some("extend_to", extend_to).key("ledger_key_hash");
            out.array(keys.cloned().unwrap_or_default(), |out, key| Hex(&Sha256::digest(key.bytes())).json(out));
            Ok(())
        })
    }
}

fn argument(out: &mut Buffer, value: Raw<'_, ScVal>) -> Result {
    let kind: ScValType = value.reader().arm()?;
    out.object(|out| {
        out.put("type", Quoted(kind.label())).put("xdr_b64", Base64(value.bytes())).key("value").value(value)
    })
}
