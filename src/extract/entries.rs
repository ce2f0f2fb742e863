//! Classic ledger entries and their assets, decoded.

use stellar_xdr::{
    self as xdr, AccountId, AlphaNum4, AlphaNum12, AssetCode, ChangeTrustAsset, ClaimableBalanceEntry,
    ClaimableBalanceEntryExt, PoolId, PublicKey, ReadXdr, TrustLineAsset, Uint256,
};

use super::error::Result;
use super::pool::pool_id;
use crate::ledger::address::Address;
use crate::ledger::change::Entry;

/// The body of an entry whose type the caller knows.
#[inline]
pub(super) fn decode<T: ReadXdr>(entry: Entry<'_>) -> Result<T> {
    Ok(entry.body().last::<T>().decode()?)
}

pub(super) fn claimable_balance_flags(balance: &ClaimableBalanceEntry) -> u32 {
    match &balance.ext {
        ClaimableBalanceEntryExt::V0 => 0,
        ClaimableBalanceEntryExt::V1(extension) => extension.flags,
    }
}

/// What a trustline holds.
#[derive(PartialEq, Eq)]
pub(super) enum Held {
    Asset(xdr::Asset),
    Shares(PoolId),
}

impl Held {
    pub(super) fn pool(&self) -> Option<&PoolId> {
        match self {
            Self::Asset(_) => None,
            Self::Shares(pool) => Some(pool),
        }
    }

    /// What a `change_trust` operation names.
    pub(super) fn requested(line: &ChangeTrustAsset) -> Result<Self> {
        Ok(match line {
            ChangeTrustAsset::Native => Self::Asset(xdr::Asset::Native),
            ChangeTrustAsset::CreditAlphanum4(asset) => Self::Asset(xdr::Asset::CreditAlphanum4(asset.clone())),
            ChangeTrustAsset::CreditAlphanum12(asset) => Self::Asset(xdr::Asset::CreditAlphanum12(asset.clone())),
            ChangeTrustAsset::PoolShare(parameters) => Self::Shares(pool_id(parameters)?),
        })
    }
}

impl From<TrustLineAsset> for Held {
    #[inline]
    fn from(asset: TrustLineAsset) -> Self {
        match asset {
            TrustLineAsset::Native => Self::Asset(xdr::Asset::Native),
            TrustLineAsset::CreditAlphanum4(asset) => Self::Asset(xdr::Asset::CreditAlphanum4(asset)),
            TrustLineAsset::CreditAlphanum12(asset) => Self::Asset(xdr::Asset::CreditAlphanum12(asset)),
            TrustLineAsset::PoolShare(pool) => Self::Shares(pool),
        }
    }
}

/// The asset with this code from the account `issuer`.
pub(super) fn issued(code: AssetCode, issuer: Address) -> xdr::Asset {
    let issuer = AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(*issuer.bytes())));
    match code {
        AssetCode::CreditAlphanum4(asset_code) => xdr::Asset::CreditAlphanum4(AlphaNum4 { asset_code, issuer }),
        AssetCode::CreditAlphanum12(asset_code) => xdr::Asset::CreditAlphanum12(AlphaNum12 { asset_code, issuer }),
    }
}
