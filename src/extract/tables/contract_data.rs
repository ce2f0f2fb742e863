use stellar_xdr::{self as xdr, ContractDataDurability, LedgerEntryType, ScVal, ScValType};

use crate::extract::context::Context;
use crate::extract::entries::issued;
use crate::extract::error::Result;
use crate::extract::render::{Base64, Escaped, Hex, Label};
use crate::extract::text::Writer;
use crate::extract::token::asset_code;
use crate::ledger::Raw;
use crate::ledger::address::Address;
use crate::ledger::change::{DataKey, contract_data};
use crate::ledger::value::Executable;

table! {
    /// A contract's instance or storage entry at the end of a ledger that touched it. Nonces have no row.
    state ContractDataRow in ContractData {
        /// The contract.
        contract_id: address,
        /// The hash of the entry's key, which joins to `ttl`.
        ledger_key_hash: hex,
        /// The type of the storage key, such as `vec` or `ledger_key_contract_instance`.
        contract_key_type: name,
        /// `persistent` or `temporary`.
        contract_durability: name,
        /// The storage key.
        key_decoded: json,
        /// The value.
        val_decoded: json?,
        /// The asset, on the instance of its asset contract. It is checked against the contract's id.
        asset: asset?,
        /// The holder, if the entry has the shape of an asset contract's balance. Any contract can copy that shape.
        balance_holder: address?,
        /// That balance.
        balance: big?,
        /// The name that an instance declares under `METADATA`.
        token_name: text?,
        /// The symbol that it declares.
        token_symbol: text?,
        /// The decimals that it declares.
        token_decimals: u32?,
        /// The `ContractDataEntry` XDR.
        contract_data_xdr: base64?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<ContractDataRow>> {
    let entries = context.touched(LedgerEntryType::ContractData)?;
    let mut rows = Vec::with_capacity(entries.len());
    for touched in entries {
        let key = DataKey::read(touched.key)?;
        if key.key_type == ScValType::LedgerKeyNonce {
            continue;
        }
        let (entry, value) = touched.value.map(contract_data).transpose()?.unzip();
        let (holder, balance) = value.and_then(|value| asset_balance(&key, value)).unzip();
        let row = rows.push_mut(row!(context, touched => ContractDataRow {
            contract_id: writer.text(key.contract),
            ledger_key_hash: writer.text(Hex(&touched.key.hash())),
            contract_key_type: key.key_type.label(),
            contract_durability: key.durability.label(),
            key_decoded: writer.try_write(|out| out.value(key.key))?,
            val_decoded: value.map(|value| writer.try_write(|out| out.value(value))).transpose()?,
            balance_holder: writer.optional(holder),
            balance,
            contract_data_xdr: writer.optional(entry.map(Base64)),
            ..ContractDataRow::default()
        }));
        let instance = value.filter(|_| key.key_type == ScValType::LedgerKeyContractInstance).and_then(Raw::instance);
        let Some((executable, storage)) = instance else { continue };
        for (name, value) in storage {
            if name.symbol() == Some(b"METADATA") {
                let text = |field| value.field(field).and_then(|text| text.string().or(text.symbol())).map(Escaped);
                (row.token_name, row.token_symbol) = (writer.optional(text("name")), writer.optional(text("symbol")));
                row.token_decimals = value.field("decimal").or_else(|| value.field("decimals")).and_then(Raw::u32);
            } else if let Executable::StellarAsset = executable
                && let Some(asset) = asset_info(name, value)
            {
                let token = context.token(&asset)?;
                row.asset = (Address::Contract(token.contract) == key.contract).then_some(token.asset);
            }
        }
    }
    Ok(rows)
}

/// Reads `[AssetInfo]`: `[Native]`, or `[AlphaNum4 | AlphaNum12, {asset_code, issuer}]`.
fn asset_info(key: Raw<'_, ScVal>, value: Raw<'_, ScVal>) -> Option<xdr::Asset> {
    let mut parts = value.elements()?;
    if key.elements()?.next()?.symbol()? != b"AssetInfo" {
        return None;
    }
    if parts.next()?.symbol()? == b"Native" {
        return Some(xdr::Asset::Native);
    }
    let fields = parts.next()?;
    let issuer = Address::Account(fields.field("issuer")?.blob()?.try_into().ok()?);
    Some(issued(asset_code(fields.field("asset_code")?.string()?)?, issuer))
}

/// Reads `[Balance, contract]` with `{amount, authorized, clawback}`. An account's balance is in its trustline.
fn asset_balance(key: &DataKey<'_>, value: Raw<'_, ScVal>) -> Option<(Address, i128)> {
    let mut parts = key.key.elements()?;
    if key.durability != ContractDataDurability::Persistent || parts.len() != 2 || parts.next()?.symbol()? != b"Balance"
    {
        return None;
    }
    let holder = parts.next()?.address().filter(|holder| matches!(holder, Address::Contract(_)))?;
    let exact =
        value.members().count() == 3 && value.field("authorized")?.is_bool() && value.field("clawback")?.is_bool();
    exact.then_some((holder, value.field("amount")?.i128()?))
}
