//! What an operation did to a liquidity pool.

use sha2::{Digest, Sha256};
use stellar_xdr::{
    Asset, ClaimableBalanceEntry, EnvelopeType, Hash, LedgerEntryType, Limits, LiquidityPoolEntry,
    LiquidityPoolEntryBody, LiquidityPoolEntryConstantProduct, LiquidityPoolParameters, PoolId, WriteXdr,
};

use super::entries::decode;
use super::error::Result;
use super::operation::Operation;
use super::transition::Transition;
use crate::ledger::address::Address;
use crate::ledger::change::Entry;
use crate::ledger::envelope::Envelope;

pub(super) struct PoolChange {
    pub(super) id: PoolId,
    /// The pool after the operation, or before it if it was removed.
    pub(super) pool: LiquidityPoolEntryConstantProduct,
    /// How much the reserves of A and B rose.
    reserves_added: [i64; 2],
    pub(super) shares_added: i64,
}

impl PoolChange {
    pub(super) fn new(transition: &Transition<'_>) -> Result<Self> {
        let (id, pool) = read_pool(transition.latest()?)?;
        let totals =
            |pool: &LiquidityPoolEntryConstantProduct| [pool.reserve_a, pool.reserve_b, pool.total_pool_shares];
        let before = transition.before.map(read_pool).transpose()?.map_or([0; 3], |(_, pool)| totals(&pool));
        let after = transition.after.map_or([0; 3], |_| totals(&pool));
        let [a, b, shares_added] = std::array::from_fn(|at| after[at].saturating_sub(before[at]));
        Ok(Self { id, pool, reserves_added: [a, b], shares_added })
    }

    /// The change that `operation` must have made to `pool`.
    pub(super) fn of(operation: &Operation<'_>, pool: Address) -> Result<Self> {
        let change = operation.change_to(LedgerEntryType::LiquidityPool, pool.bytes())?;
        Self::new(change.ok_or_else(|| operation.lacks("a change to its pool"))?)
    }

    /// Assets A and B, each with how much went into the pool.
    pub(super) fn deposited(&self) -> [(&Asset, i64); 2] {
        [(&self.pool.params.asset_a, self.reserves_added[0]), (&self.pool.params.asset_b, self.reserves_added[1])]
    }

    /// Assets A and B, each with how much left the pool.
    pub(super) fn withdrawn(&self) -> [(&Asset, i64); 2] {
        self.deposited().map(|(asset, amount)| (asset, amount.saturating_neg()))
    }

    /// The claimable balance into which revoking a trustline paid this pool's `asset`. None is made for its issuer.
    pub(super) fn redeemed_into(
        &self,
        asset: &Asset,
        envelope: &Envelope<'_>,
        operation: &Operation<'_>,
    ) -> Result<Option<ClaimableBalanceEntry>> {
        // The XDR of `HashIDPreimage::PoolRevokeOpId`.
        let id = Sha256::new()
            .chain_update((EnvelopeType::PoolRevokeOpId as i32).to_be_bytes())
            .chain_update([0; 4])
            .chain_update(envelope.source.bytes())
            .chain_update(envelope.sequence.to_be_bytes())
            .chain_update(operation.index.to_be_bytes())
            .chain_update(self.id.0.0)
            .chain_update(asset.to_xdr(Limits::none())?)
            .finalize();
        let balance = operation.change_to(LedgerEntryType::ClaimableBalance, &[&[0; 4], &id[..]].concat())?;
        balance.and_then(Transition::created).map(decode).transpose()
    }
}

pub(super) fn read_pool(entry: Entry<'_>) -> Result<(PoolId, LiquidityPoolEntryConstantProduct)> {
    let LiquidityPoolEntry { liquidity_pool_id, body } = decode(entry)?;
    let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = body;
    Ok((liquidity_pool_id, pool))
}

pub(super) fn pool_id(parameters: &LiquidityPoolParameters) -> Result<PoolId> {
    Ok(PoolId(Hash(Sha256::digest(parameters.to_xdr(Limits::none())?).into())))
}
