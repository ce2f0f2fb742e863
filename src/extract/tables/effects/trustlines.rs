//! Effects on trustlines.

use stellar_xdr::{AccountId, Asset, ChangeTrustOp, LedgerEntryType, TrustLineEntry, TrustLineFlags};

use super::{ASSET, EffectType, Effects, flag_change};
use crate::extract::entries::{Held, decode};
use crate::extract::error::Result;
use crate::extract::render::Units;
use crate::ledger::address::Address;

impl Effects<'_, '_> {
    pub(super) fn change_trust(&mut self, op: &ChangeTrustOp) -> Result {
        let named = Held::requested(&op.line)?;
        // Trusting a pool also touches the lines of its two assets.
        for line in self.operation.changed(LedgerEntryType::Trustline)? {
            if Held::from(decode::<TrustLineEntry>(line.latest()?)?.asset) == named {
                let kind = match (line.before, line.after) {
                    (None, _) => EffectType::TrustlineCreated,
                    (_, None) => EffectType::TrustlineRemoved,
                    _ => EffectType::TrustlineUpdated,
                };
                self.trustline(kind, self.operation.source(), &named, op.limit);
            }
        }
        Ok(())
    }

    pub(super) fn trustline(&mut self, kind: EffectType, account: Address, held: &Held, limit: i64) {
        let asset = self.context.assets.held(held);
        let row = self.add(kind, account, |out| {
            out.asset(ASSET, &asset).put("limit", Units(limit)).put_some("liquidity_pool_id", held.pool())
        });
        (row.asset, row.trustline_limit) = (Some(asset), Some(limit));
    }

    pub(super) fn trustline_flags(&mut self, trustor: &AccountId, asset: &Asset, set: u32, cleared: u32) -> Result {
        let asset = self.context.assets.get(asset);
        let [authorized, maintains, clawback] = [
            TrustLineFlags::AuthorizedFlag,
            TrustLineFlags::AuthorizedToMaintainLiabilitiesFlag,
            TrustLineFlags::TrustlineClawbackEnabledFlag,
        ]
        .map(|flag| flag_change(flag as u32, set, cleared));
        let row = self.add(EffectType::TrustlineFlagsUpdated, self.operation.source(), |out| {
            out.asset(ASSET, &asset)
                .put_some("authorized_flag", authorized)
                .put_some("authorized_to_maintain_liabilities", maintains)
                .put_some("clawback_enabled_flag", clawback)
                .put("trustor", trustor)
        });
        (row.asset, row.authorize_flag, row.clawback_flag) = (Some(asset), authorized, clawback);
        self.pools_revoked()
    }
}
