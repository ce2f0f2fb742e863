//! Classic ledger entries, decoded, with the parts that hide in their extensions.

use stellar_xdr::{
    AccountId, LedgerEntryExt, Liabilities, Limited, Limits, ReadXdr, TrustLineAsset, TrustLineEntry, TrustLineEntryExt,
};

use super::Asset;
use super::asset::Assets;
use super::error::Result;
use crate::ledger::change::Entry;

/// The body of an entry whose type the caller knows, and the entry's sponsor.
#[inline]
pub(super) fn decode<T: ReadXdr>(entry: Entry<'_>) -> Result<(T, Option<AccountId>)> {
    let mut bytes = Limited::new(entry.body()?.last::<T>().bytes(), Limits::none());
    let body = T::read_xdr(&mut bytes)?;
    match LedgerEntryExt::read_xdr(&mut bytes)? {
        LedgerEntryExt::V0 => Ok((body, None)),
        LedgerEntryExt::V1(extension) => Ok((body, extension.sponsoring_id.0)),
    }
}

pub(super) fn trustline_liabilities(line: &TrustLineEntry) -> Liabilities {
    match &line.ext {
        TrustLineEntryExt::V0 => Liabilities::default(),
        TrustLineEntryExt::V1(extension) => extension.liabilities.clone(),
    }
}

pub(super) fn trustline_asset(asset: &TrustLineAsset, assets: &Assets) -> Asset {
    match asset {
        TrustLineAsset::Native => assets.get(&stellar_xdr::Asset::Native),
        TrustLineAsset::CreditAlphanum4(asset) => assets.get(&stellar_xdr::Asset::CreditAlphanum4(asset.clone())),
        TrustLineAsset::CreditAlphanum12(asset) => assets.get(&stellar_xdr::Asset::CreditAlphanum12(asset.clone())),
        TrustLineAsset::PoolShare(pool) => Asset::pool_shares(pool.into()),
    }
}

pub(super) fn trustline_pool(asset: &TrustLineAsset) -> Option<&stellar_xdr::PoolId> {
    match asset {
        TrustLineAsset::PoolShare(pool) => Some(pool),
        TrustLineAsset::Native | TrustLineAsset::CreditAlphanum4(_) | TrustLineAsset::CreditAlphanum12(_) => None,
    }
}
