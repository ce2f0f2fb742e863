//! Effects of trades and on liquidity pools.

use stellar_xdr::{self as xdr, ClaimableBalanceEntry, LedgerEntryType, LiquidityPoolType, PoolId};

use super::{AssetNames, EffectType, Effects};
use crate::extract::asset::Assets;
use crate::extract::error::Result;
use crate::extract::operation::Trade;
use crate::extract::pool::PoolChange;
use crate::extract::render::{Buffer, Json, Label, Quoted, Units};
use crate::ledger::address::Address;

const BOUGHT: AssetNames = ["bought_asset_code", "bought_asset_issuer", "bought_asset_type"];
const SOLD: AssetNames = ["sold_asset_code", "sold_asset_issuer", "sold_asset_type"];

/// An amount of an asset.
type Sum<'s> = (&'s xdr::Asset, i64);

impl Effects<'_, '_> {
    pub(super) fn trades(&mut self) -> Result {
        let (operation, assets) = (self.operation, &self.context.assets);
        for trade in operation.trades()?.filter(|trade| !trade.is_empty()) {
            let Trade { seller, offer_id, .. } = trade;
            let (sold, bought) = ((trade.asset_sold, trade.amount_sold), (trade.asset_bought, trade.amount_bought));
            if let Some(offer_id) = offer_id {
                self.trade(offer_id, operation.source(), seller, bought, sold);
                self.trade(offer_id, seller, operation.source(), sold, bought);
            } else {
                let change = PoolChange::of(operation, seller)?;
                self.add(EffectType::LiquidityPoolTrade, operation.source(), |out| {
                    out.put("bought", Reserve(assets, bought)).pool(assets, &change).put("sold", Reserve(assets, sold))
                });
            }
        }
        Ok(())
    }

    fn trade(&mut self, offer_id: i64, account: Address, other: Address, sold: Sum<'_>, bought: Sum<'_>) {
        let (assets, seller) = (&self.context.assets, self.writer.text(other.base()));
        let row = self.add(EffectType::Trade, account, |out| {
            out.put("bought_amount", Units(bought.1)).asset(BOUGHT, &assets.get(bought.0));
            out.put("offer_id", offer_id).put("seller", other.base());
            out.put_some("seller_muxed", other.muxed()).put_some("seller_muxed_id", other.muxed_id());
            out.put("sold_amount", Units(sold.1)).asset(SOLD, &assets.get(sold.0))
        });
        (row.offer_id, row.seller_account) = (Some(offer_id), Some(seller));
    }

    pub(super) fn deposit(&mut self, pool: &PoolId) -> Result {
        let (assets, change) = (&self.context.assets, PoolChange::of(self.operation, pool.into())?);
        self.add(EffectType::LiquidityPoolDeposited, self.operation.source(), |out| {
            out.pool(assets, &change).reserves("reserves_deposited", assets, change.deposited());
            out.put("shares_received", Units(change.shares_added))
        });
        Ok(())
    }

    pub(super) fn withdraw(&mut self, pool: &PoolId) -> Result {
        let (assets, change) = (&self.context.assets, PoolChange::of(self.operation, pool.into())?);
        self.add(EffectType::LiquidityPoolWithdrew, self.operation.source(), |out| {
            out.pool(assets, &change).reserves("reserves_received", assets, change.withdrawn());
            out.put("shares_redeemed", Units(change.shares_added.saturating_neg()))
        });
        Ok(())
    }

    /// Revoking a trustline pays its holder's pool shares out into claimable balances.
    pub(super) fn pools_revoked(&mut self) -> Result {
        let (assets, mut revoked) = (&self.context.assets, Vec::new());
        for transition in self.operation.changed(LedgerEntryType::LiquidityPool)? {
            let change = PoolChange::new(transition)?;
            let mut balances: Vec<ClaimableBalanceEntry> = Vec::new();
            for (asset, _) in change.withdrawn() {
                balances.extend(change.redeemed_into(asset, self.transaction.envelope()?, self.operation)?);
            }
            revoked.extend((!balances.is_empty()).then_some((change, balances)));
        }

        let mut created: Vec<_> = revoked.iter().flat_map(|(_, balances)| balances).collect();
        created.sort_unstable_by_key(|&balance| (&balance.asset, &balance.balance_id));
        created.into_iter().for_each(|balance| self.balance_created(balance, &balance.claimants));

        for (change, balances) in &revoked {
            self.add(EffectType::LiquidityPoolRevoked, self.operation.source(), |out| {
                out.pool(assets, change).key("reserves_revoked").array(balances, |out, balance| {
                    out.members(|out| {
                        out.sum(assets, (&balance.asset, balance.amount))
                            .put("claimable_balance_id", &balance.balance_id)
                    });
                });
                out.put("shares_revoked", Units(change.shares_added.saturating_neg()))
            });
        }
        Ok(())
    }

    pub(super) fn pools_created_and_removed(&mut self) -> Result {
        let (assets, source) = (&self.context.assets, self.operation.source());
        let pools = self.operation.changed(LedgerEntryType::LiquidityPool)?;
        for pool in pools.iter().filter(|pool| pool.before.is_none() != pool.after.is_none()) {
            let change = PoolChange::new(pool)?;
            match pool.after {
                Some(_) => self.add(EffectType::LiquidityPoolCreated, source, |out| out.pool(assets, &change)),
                None => {
                    self.add(EffectType::LiquidityPoolRemoved, source, |out| out.put("liquidity_pool_id", &change.id))
                }
            };
        }
        Ok(())
    }
}

struct Reserve<'r>(&'r Assets, Sum<'r>);

impl Json for Reserve<'_> {
    fn json(self, out: &mut Buffer) {
        out.members(|out| out.sum(self.0, self.1));
    }
}

impl Buffer {
    fn sum(&mut self, assets: &Assets, (asset, amount): Sum<'_>) -> &mut Self {
        self.put("amount", Units(amount)).put("asset", &assets.get(asset))
    }

    fn reserves(&mut self, name: &str, assets: &Assets, sums: [Sum<'_>; 2]) -> &mut Self {
        self.key(name).array(sums, |out, sum| Reserve(assets, sum).json(out));
        self
    }

    fn pool(&mut self, assets: &Assets, PoolChange { id, pool, .. }: &PoolChange) -> &mut Self {
        self.key("liquidity_pool").members(|out| {
            out.put("fee_bp", pool.params.fee)
                .put("id", id)
                .reserves(
                    "reserves",
                    assets,
                    [(&pool.params.asset_a, pool.reserve_a), (&pool.params.asset_b, pool.reserve_b)],
                )
                .put("total_shares", Units(pool.total_pool_shares))
                .put("total_trustlines", Quoted(pool.pool_shares_trust_line_count))
                .put("type", LiquidityPoolType::LiquidityPoolConstantProduct.label())
        });
        self
    }
}
