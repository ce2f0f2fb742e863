//! Effects on claimable balances.

use stellar_xdr::{ClaimableBalanceEntry, ClaimableBalanceFlags, Claimant};

use super::{EffectType, Effects};
use crate::extract::entries::claimable_balance_flags;
use crate::extract::render::Units;

impl Effects<'_, '_> {
    pub(super) fn balance(&mut self, kind: EffectType, balance: &ClaimableBalanceEntry) {
        let asset = self.context.assets.get(&balance.asset);
        let clawback =
            claimable_balance_flags(balance) & ClaimableBalanceFlags::ClaimableBalanceClawbackEnabledFlag as u32 != 0;
        let row = self.add(kind, self.operation.source(), |out| {
            out.put("amount", Units(balance.amount)).put("asset", &asset).put("balance_id", &balance.balance_id);
            out.put_some("claimable_balance_clawback_enabled_flag", clawback.then_some(true))
        });
        row.holds(asset, balance.amount);
    }

    pub(super) fn balance_created(&mut self, balance: &ClaimableBalanceEntry, claimants: &[Claimant]) {
        self.balance(EffectType::ClaimableBalanceCreated, balance);
        for Claimant::ClaimantTypeV0(claimant) in claimants {
            let asset = self.context.assets.get(&balance.asset);
            let row = self.add(EffectType::ClaimableBalanceClaimantCreated, &claimant.destination, |out| {
                out.put("amount", Units(balance.amount)).put("asset", &asset).put("balance_id", &balance.balance_id);
                out.put("predicate", &claimant.predicate)
            });
            row.holds(asset, balance.amount);
        }
    }
}
