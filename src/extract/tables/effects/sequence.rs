//! Which effects each type of operation has, and in what order.

use stellar_xdr::{Asset, OperationBody};

use super::{EffectType, Effects};
use crate::extract::entries::issued;
use crate::extract::error::Result;

impl Effects<'_, '_> {
    pub(super) fn all(&mut self) -> Result {
        self.own()?;
        self.trades()?;
        self.sponsorships()?;
        self.pools_created_and_removed()
    }

    fn own(&mut self) -> Result {
        let (operation, source) = (self.operation, self.operation.source());
        match operation.body()? {
            OperationBody::CreateAccount(op) => {
                self.account_created((&op.destination).into(), op.starting_balance);
                self.debit(source, &Asset::Native, op.starting_balance);
                self.master_key_created((&op.destination).into());
            }
            OperationBody::Payment(op) => {
                self.credit(&op.destination, &op.asset, op.amount);
                self.debit(source, &op.asset, op.amount);
            }
            OperationBody::PathPaymentStrictReceive(op) => {
                self.credit(&op.destination, &op.dest_asset, op.dest_amount);
                self.debit(source, &op.send_asset, operation.path_cost(op.dest_amount)?);
            }
            OperationBody::PathPaymentStrictSend(op) => {
                self.credit(&op.destination, &op.dest_asset, operation.path_result()?.1.amount);
                self.debit(source, &op.send_asset, op.send_amount);
            }
            OperationBody::SetOptions(op) => self.set_options(op)?,
            OperationBody::ChangeTrust(op) => self.change_trust(op)?,
            OperationBody::AllowTrust(op) => {
                // It sets one of the two levels of authorization, or clears both.
                let cleared = if op.authorize == 0 { 0b11 } else { 0 };
                self.trustline_flags(&op.trustor, &issued(op.asset.clone(), source), op.authorize, cleared)?;
            }
            OperationBody::SetTrustLineFlags(op) => {
                self.trustline_flags(&op.trustor, &op.asset, op.set_flags, op.clear_flags)?
            }
            OperationBody::AccountMerge(into) => {
                let balance = operation.merged_balance()?;
                self.debit(source, &Asset::Native, balance);
                self.credit(into, &Asset::Native, balance);
                self.add(EffectType::AccountRemoved, source, |out| out);
            }
            OperationBody::Inflation => {
                operation
                    .payouts()?
                    .iter()
                    .for_each(|payout| self.credit(&payout.destination, &Asset::Native, payout.amount));
            }
            OperationBody::ManageData(op) => self.manage_data(op)?,
            OperationBody::BumpSequence(_) => self.bump_sequence()?,
            OperationBody::CreateClaimableBalance(op) => {
                // The entry's predicates are made absolute, so these are the operation's.
                self.balance_created(&operation.claimable_balance()?, &op.claimants);
                self.debit(source, &op.asset, op.amount);
            }
            OperationBody::ClaimClaimableBalance(_) => {
                let balance = operation.claimable_balance()?;
                self.balance(EffectType::ClaimableBalanceClaimed, &balance);
                self.credit(source, &balance.asset, balance.amount);
            }
            OperationBody::Clawback(op) => {
                self.credit(source, &op.asset, op.amount);
                self.debit(&op.from, &op.asset, op.amount);
            }
            OperationBody::ClawbackClaimableBalance(op) => {
                let balance = operation.claimable_balance()?;
                self.add(EffectType::ClaimableBalanceClawedBack, source, |out| out.put("balance_id", &op.balance_id));
                self.credit(source, &balance.asset, balance.amount);
            }
            OperationBody::LiquidityPoolDeposit(op) => self.deposit(&op.liquidity_pool_id)?,
            OperationBody::LiquidityPoolWithdraw(op) => self.withdraw(&op.liquidity_pool_id)?,
            OperationBody::InvokeHostFunction(_) => self.host_function()?,
            OperationBody::ExtendFootprintTtl(op) => {
                self.footprint(EffectType::ExtendFootprintTtl, Some(op.extend_to))?
            }
            OperationBody::RestoreFootprint(_) => self.footprint(EffectType::RestoreFootprint, None)?,
            OperationBody::ManageSellOffer(_)
            | OperationBody::CreatePassiveSellOffer(_)
            | OperationBody::ManageBuyOffer(_)
            | OperationBody::BeginSponsoringFutureReserves(_)
            | OperationBody::EndSponsoringFutureReserves
            | OperationBody::RevokeSponsorship(_) => {}
        }
        Ok(())
    }
}
