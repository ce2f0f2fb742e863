//! What `evicted_keys` and `restored_keys` tell about a key.

use stellar_xdr::{ContractDataDurability, LedgerEntryType};

use crate::extract::Text;
use crate::extract::error::{Fault, Result};
use crate::extract::render::{Base64, Hex, Label};
use crate::extract::text::Writer;
use crate::ledger::change::{DataKey, Key};

/// Declares a table with the columns of a key, and `of_key` to fill them.
macro_rules! key_table {
    ($(#[doc = $doc:literal])+ $row:ident in $table:ident { $($fields:tt)* }) => {
        table! {
            $(#[doc = $doc])+
            $row in $table {
                /// `contract_data`, `contract_code` or `ttl`.
                entry_type: name,
                /// The hash of the key, which joins to `ledger_key_hash`. A TTL key gives the hash that it holds.
                key_hash: hex,
                /// The `LedgerKey` XDR.
                ledger_key_xdr: base64,
                /// The contract that owns the data.
                contract_id: address?,
                /// The type of the data's storage key.
                key_type: name?,
                /// `persistent` or `temporary`. Code is persistent.
                durability: name?,
                /// The SHA-256 of the code.
                contract_code_hash: hex?,
                $($fields)*
            }
        }

        impl $row {
            #[allow(clippy::needless_update, reason = "one of the two tables has no other columns")]
            fn of_key(context: &Context<'_>, writer: &mut Writer, key: Key<'_>) -> Result<Self> {
                let key = super::archive::KeyColumns::new(key, writer)?;
                Ok(row!(context, Self {
                    entry_type: key.entry_type,
                    key_hash: key.hash,
                    ledger_key_xdr: key.xdr,
                    contract_id: key.contract,
                    key_type: key.key_type,
                    durability: key.durability,
                    contract_code_hash: key.code_hash,
                    ..Self::default()
                }))
            }
        }
    };
}

pub(super) use key_table;

pub(super) struct KeyColumns {
    pub(super) entry_type: &'static str,
    pub(super) hash: Text,
    pub(super) xdr: Text,
    pub(super) contract: Option<Text>,
    pub(super) key_type: Option<&'static str>,
    pub(super) durability: Option<&'static str>,
    pub(super) code_hash: Option<Text>,
}

impl KeyColumns {
    pub(super) fn new(key: Key<'_>, writer: &mut Writer) -> Result<Self> {
        let (data, code_hash, hash) = match key.entry_type {
            LedgerEntryType::ContractData => (Some(DataKey::read(key)?), None, key.hash()),
            LedgerEntryType::ContractCode => (None, Some(Hex(key.fields)), key.hash()),
            LedgerEntryType::Ttl => (None, None, *key.reader().array()?),
            LedgerEntryType::Account
            | LedgerEntryType::Trustline
            | LedgerEntryType::Offer
            | LedgerEntryType::Data
            | LedgerEntryType::ClaimableBalance
            | LedgerEntryType::LiquidityPool
            | LedgerEntryType::ConfigSetting => {
                return Err(Fault::new(format!("an entry of type {} cannot be archived", key.entry_type.label())));
            }
        };
        let durability =
            data.as_ref().map(|data| data.durability).or(code_hash.map(|_| ContractDataDurability::Persistent));
        Ok(Self {
            entry_type: key.entry_type.label(),
            hash: writer.text(Hex(&hash)),
            xdr: writer.text(Base64(&key.to_xdr())),
            contract: writer.optional(data.as_ref().map(|data| data.contract)),
            key_type: data.map(|data| data.key_type.label()),
            durability: durability.map(Label::label),
            code_hash: writer.optional(code_hash),
        })
    }
}
