//! The columns and details of each type of operation.

use stellar_xdr::{
    Asset, ChangeTrustAsset, ChangeTrustOp, ClaimableBalanceId, LedgerKey, Limits, LiquidityPoolDepositOp,
    LiquidityPoolParameters, LiquidityPoolWithdrawOp, OperationBody, Price, RevokeSponsorshipOp, SetOptionsOp,
    WriteXdr,
};

use super::Filler;
use crate::extract::entries::{Held, issued};
use crate::extract::error::Result;
use crate::extract::pool::PoolChange;
use crate::extract::render::{Base64, Buffer, Escaped, Json, Label, Units};
use crate::ledger::address::Address;

impl Filler<'_, '_> {
    pub(super) fn fill(&mut self) -> Result {
        let operation = self.operation;
        let applied = operation.took_effect();
        match operation.body()? {
            OperationBody::CreateAccount(op) => {
                self.payment(&op.destination, &Asset::Native, Some(op.starting_balance));
                self.row.starting_balance = Some(op.starting_balance);
            }
            OperationBody::Payment(op) => self.payment(&op.destination, &op.asset, Some(op.amount)),
            OperationBody::PathPaymentStrictReceive(op) => {
                self.payment(&op.destination, &op.dest_asset, Some(op.dest_amount));
                self.row.source_amount = applied.then(|| operation.path_cost(op.dest_amount)).transpose()?;
                self.row.source_max = Some(op.send_max);
                self.path(&op.send_asset, &op.path)?;
            }
            OperationBody::PathPaymentStrictSend(op) => {
                let received = applied.then(|| operation.path_result()).transpose()?.map(|(_, last)| last.amount);
                self.payment(&op.destination, &op.dest_asset, received);
                (self.row.source_amount, self.row.destination_min) = (Some(op.send_amount), Some(op.dest_min));
                self.path(&op.send_asset, &op.path)?;
            }
            OperationBody::ManageSellOffer(op) => {
                self.offer(Some(op.offer_id), &op.selling, &op.buying, op.amount, &op.price)?
            }
            OperationBody::ManageBuyOffer(op) => {
                self.offer(Some(op.offer_id), &op.selling, &op.buying, op.buy_amount, &op.price)?
            }
            OperationBody::CreatePassiveSellOffer(op) => {
                self.offer(None, &op.selling, &op.buying, op.amount, &op.price)?
            }
            OperationBody::SetOptions(op) => self.set_options(op)?,
            OperationBody::ChangeTrust(op) => self.change_trust(op)?,
            OperationBody::AllowTrust(op) => {
                self.payment(&op.trustor, &issued(op.asset.clone(), operation.source()), None);
                self.row.set_flags = Some(op.authorize);
            }
            OperationBody::SetTrustLineFlags(op) => {
                self.payment(&op.trustor, &op.asset, None);
                (self.row.set_flags, self.row.clear_flags) = (Some(op.set_flags), Some(op.clear_flags));
            }
            OperationBody::AccountMerge(into) => {
                self.payment(into, &Asset::Native, applied.then(|| operation.merged_balance()).transpose()?);
            }
            OperationBody::Inflation => self.inflation()?,
            OperationBody::ManageData(op) => {
                self.row.data_name = Some(self.writer.text(Escaped(&op.data_name)));
                self.row.data_value = self.writer.optional(op.data_value.as_ref().map(|value| Base64(value)));
            }
            OperationBody::BumpSequence(op) => self.row.bump_to = Some(op.bump_to.0),
            OperationBody::CreateClaimableBalance(op) => {
                (self.row.asset, self.row.amount) = (Some(self.context.assets.get(&op.asset)), Some(op.amount));
                self.row.balance_id =
                    self.writer.optional(applied.then(|| operation.created_balance_id()).transpose()?);
                self.members(|out| out.put("claimants", op.claimants.as_slice()))?;
            }
            OperationBody::ClaimClaimableBalance(op) => self.removed_balance(&op.balance_id)?,
            OperationBody::ClawbackClaimableBalance(op) => self.removed_balance(&op.balance_id)?,
            OperationBody::BeginSponsoringFutureReserves(op) => {
                self.row.sponsored_id = Some(self.writer.text(&op.sponsored_id))
            }
            OperationBody::EndSponsoringFutureReserves => {
                let sponsor = if applied { self.begin_sponsor()? } else { None };
                self.members(|out| out.put_some("begin_sponsor", sponsor))?;
            }
            OperationBody::RevokeSponsorship(op) => self.revoke_sponsorship(op)?,
            OperationBody::Clawback(op) => self.payment(&op.from, &op.asset, Some(op.amount)),
            OperationBody::LiquidityPoolDeposit(op) => self.deposit(op)?,
            OperationBody::LiquidityPoolWithdraw(op) => self.withdraw(op)?,
            OperationBody::InvokeHostFunction(_) => self.host_function()?,
            OperationBody::ExtendFootprintTtl(op) => self.footprint(Some(op.extend_to))?,
            OperationBody::RestoreFootprint(_) => self.footprint(None)?,
        }
        Ok(())
    }

    fn members(&mut self, members: impl FnOnce(&mut Buffer) -> &mut Buffer) -> Result {
        self.row.details_json = self.writer.members(members);
        Ok(())
    }

    fn payment(&mut self, destination: impl Into<Address>, asset: &Asset, amount: Option<i64>) {
        let destination = destination.into();
        self.row.destination = Some(self.writer.text(destination.base()));
        self.row.destination_muxed = self.writer.optional(destination.muxed());
        self.row.asset = Some(self.context.assets.get(asset));
        self.row.amount = amount;
    }

    fn path(&mut self, sent: &Asset, path: &[Asset]) -> Result {
        let assets = &self.context.assets;
        self.row.source_asset = Some(assets.get(sent));
        self.members(|out| {
            out.key("path").array(path, |out, asset| assets.get(asset).json(out));
            out
        })
    }

    fn offer(&mut self, id: Option<i64>, selling: &Asset, buying: &Asset, amount: i64, price: &Price) -> Result {
        (self.row.offer_id, self.row.amount) = (id, Some(amount));
        self.row.selling_asset = Some(self.context.assets.get(selling));
        self.row.buying_asset = Some(self.context.assets.get(buying));
        self.row.price = Some(self.writer.text(price));
        self.row.price_r = Some(self.writer.write(|out| price.json(out)));
        if !self.operation.took_effect() {
            return Ok(());
        }
        let (effect, resting) = (self.operation.offer_result()?.offer.discriminant(), self.operation.resting_offer()?);
        self.members(|out| out.put("offer_effect", effect.label()).put_some("resulting_offer_id", resting))
    }

    fn set_options(&mut self, op: &SetOptionsOp) -> Result {
        (self.row.set_flags, self.row.clear_flags) = (op.set_flags, op.clear_flags);
        (self.row.master_weight, self.row.low_threshold) = (op.master_weight, op.low_threshold);
        (self.row.medium_threshold, self.row.high_threshold) = (op.med_threshold, op.high_threshold);
        self.row.home_domain = self.writer.optional(op.home_domain.as_ref().map(|domain| Escaped(domain)));
        let (key, weight) = op.signer.as_ref().map(|signer| (&signer.key, signer.weight)).unzip();
        self.members(|out| {
            out.put_some("inflation_dest", op.inflation_dest.as_ref())
                .put_some("signer_key", key)
                .put_some("signer_weight", weight)
        })
    }

    fn change_trust(&mut self, op: &ChangeTrustOp) -> Result {
        let (assets, held) = (&self.context.assets, Held::requested(&op.line)?);
        (self.row.asset, self.row.trustline_limit) = (Some(assets.held(&held)), Some(op.limit));
        self.row.liquidity_pool_id = self.writer.optional(held.pool());
        let ChangeTrustAsset::PoolShare(parameters) = &op.line else { return Ok(()) };
        let LiquidityPoolParameters::LiquidityPoolConstantProduct(pool) = parameters;
        self.members(|out| {
            out.put("asset_a", &assets.get(&pool.asset_a))
                .put("asset_b", &assets.get(&pool.asset_b))
                .put("fee", pool.fee)
        })
    }

    fn inflation(&mut self) -> Result {
        if !self.operation.took_effect() {
            return Ok(());
        }
        let payouts = self.operation.payouts()?;
        self.members(|out| {
            out.key("payouts").array(payouts, |out, payout| {
                out.members(|out| out.put("destination", &payout.destination).put("amount", Units(payout.amount)));
            });
            out
        })
    }

    fn removed_balance(&mut self, id: &ClaimableBalanceId) -> Result {
        self.row.balance_id = Some(self.writer.text(id));
        if self.operation.took_effect() {
            let balance = self.operation.claimable_balance()?;
            (self.row.asset, self.row.amount) = (Some(self.context.assets.get(&balance.asset)), Some(balance.amount));
        }
        Ok(())
    }

    /// The source of the nearest earlier operation that began to sponsor this one's source.
    fn begin_sponsor(&self) -> Result<Option<Address>> {
        for earlier in self.transaction.operations()?[..self.operation.index as usize].iter().rev() {
            if let OperationBody::BeginSponsoringFutureReserves(op) = earlier.body()?
                && Address::from(&op.sponsored_id) == self.operation.source().base()
            {
                return Ok(Some(earlier.source().base()));
            }
        }
        Ok(None)
    }

    fn revoke_sponsorship(&mut self, op: &RevokeSponsorshipOp) -> Result {
        let assets = &self.context.assets;
        let key = match op {
            RevokeSponsorshipOp::LedgerEntry(key) => key,
            RevokeSponsorshipOp::Signer(signer) => {
                return self.members(|out| {
                    out.put("signer_account_id", &signer.account_id).put("signer_key", &signer.signer_key)
                });
            }
        };
        self.details(|out| {
            match key {
                LedgerKey::Account(key) => out.put("account_id", &key.account_id),
                LedgerKey::Trustline(key) => {
                    out.put("trustline_account_id", &key.account_id);
                    match Held::from(key.asset.clone()) {
                        Held::Asset(asset) => out.put("trustline_asset", &assets.get(&asset)),
                        Held::Shares(pool) => out.put("trustline_liquidity_pool_id", &pool),
                    }
                }
                LedgerKey::Offer(key) => out.put("offer_id", key.offer_id),
                LedgerKey::Data(key) => {
                    out.put("data_account_id", &key.account_id).put("data_name", Escaped(&key.data_name))
                }
                LedgerKey::ClaimableBalance(key) => out.put("claimable_balance_id", &key.balance_id),
                LedgerKey::LiquidityPool(_)
                | LedgerKey::ContractData(_)
                | LedgerKey::ContractCode(_)
                | LedgerKey::ConfigSetting(_)
                | LedgerKey::Ttl(_) => out.put("ledger_key", Base64(&key.to_xdr(Limits::none())?)),
            };
            Ok(())
        })
    }

    fn deposit(&mut self, op: &LiquidityPoolDepositOp) -> Result {
        let (assets, change) = (&self.context.assets, self.pool(&op.liquidity_pool_id, op.max_amount_a)?);
        self.members(|out| {
            out.put("min_price_r", &op.min_price).put("max_price_r", &op.max_price);
            out.put("reserve_a_max_amount", Units(op.max_amount_a)).put("reserve_b_max_amount", Units(op.max_amount_b));
            let Some(change) = change else { return out };
            let [(asset_a, a), (asset_b, b)] = change.deposited();
            out.put("reserve_a_asset", &assets.get(asset_a)).put("reserve_a_deposit_amount", Units(a));
            out.put("reserve_b_asset", &assets.get(asset_b)).put("reserve_b_deposit_amount", Units(b));
            out.put("shares_received", Units(change.shares_added))
        })
    }

    fn withdraw(&mut self, op: &LiquidityPoolWithdrawOp) -> Result {
        let (assets, change) = (&self.context.assets, self.pool(&op.liquidity_pool_id, op.amount)?);
        self.members(|out| {
            out.put("reserve_a_min_amount", Units(op.min_amount_a)).put("reserve_b_min_amount", Units(op.min_amount_b));
            let Some(change) = change else { return out };
            let [(asset_a, a), (asset_b, b)] = change.withdrawn();
            out.put("reserve_a_asset", &assets.get(asset_a)).put("reserve_a_withdraw_amount", Units(a));
            out.put("reserve_b_asset", &assets.get(asset_b)).put("reserve_b_withdraw_amount", Units(b))
        })
    }

    /// Fills the columns of a deposit or withdrawal, and returns what it did to the pool.
    fn pool(&mut self, id: &stellar_xdr::PoolId, amount: i64) -> Result<Option<PoolChange>> {
        (self.row.liquidity_pool_id, self.row.amount) = (Some(self.writer.text(id)), Some(amount));
        self.operation.took_effect().then(|| PoolChange::of(self.operation, id.into())).transpose()
    }
}
