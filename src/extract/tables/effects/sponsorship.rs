//! Effects of a sponsor appearing, changing or going, which any operation can have.

use std::collections::BTreeMap;

use stellar_xdr::{ClaimableBalanceId, DataEntry, LedgerEntryType, TrustLineEntry};

use super::EffectType::{self, *};
use super::Effects;
use crate::extract::entries::{Held, decode};
use crate::extract::error::Result;
use crate::extract::render::{Buffer, Escaped, Render};
use crate::extract::transition::Transition;
use crate::ledger::account::Account;
use crate::ledger::address::Address;
use crate::ledger::change::Entry;

/// The sponsors before and after, which differ.
#[derive(Clone, Copy)]
struct Handover(Option<Address>, Option<Address>);

impl Handover {
    fn new(before: Option<Address>, after: Option<Address>) -> Option<Self> {
        (before != after).then_some(Self(before, after))
    }

    fn of(entry: &Transition<'_>) -> Result<Option<Self>> {
        let sponsor = |version: Option<Entry<'_>>| version.map_or(Ok(None), Entry::sponsor);
        Ok(Self::new(sponsor(entry.before)?, sponsor(entry.after)?))
    }

    fn kind(self, [created, updated, removed]: [EffectType; 3]) -> EffectType {
        match self {
            Self(None, _) => created,
            Self(_, None) => removed,
            _ => updated,
        }
    }

    /// Puts the sponsors, and among them in order of name the pool or the signer.
    fn put<'b>(self, out: &'b mut Buffer, pool: Option<&stellar_xdr::PoolId>, signer: Option<&str>) -> &'b mut Buffer {
        let Self(before, after) = self;
        out.put_some("former_sponsor", before)
            .put_some("liquidity_pool_id", pool)
            .put_some("new_sponsor", before.and(after));
        out.put_some("signer", signer).put_some("sponsor", after.filter(|_| before.is_none()))
    }
}

impl Effects<'_, '_> {
    pub(super) fn sponsorships(&mut self) -> Result {
        for entry in self.operation.transitions()? {
            match entry.key.entry_type {
                LedgerEntryType::Account => self.account_sponsorship(entry)?,
                LedgerEntryType::Trustline => self.trustline_sponsorship(entry)?,
                LedgerEntryType::Data => self.data_sponsorship(entry)?,
                LedgerEntryType::ClaimableBalance => self.balance_sponsorship(entry)?,
                // Horizon has no effect for an offer's sponsor, and the rest have no sponsors.
                LedgerEntryType::Offer
                | LedgerEntryType::LiquidityPool
                | LedgerEntryType::ContractData
                | LedgerEntryType::ContractCode
                | LedgerEntryType::ConfigSetting
                | LedgerEntryType::Ttl => {}
            }
        }
        Ok(())
    }

    fn account_sponsorship(&mut self, entry: &Transition<'_>) -> Result {
        let (before, after) =
            (entry.before.map(Account::read).transpose()?, entry.after.map(Account::read).transpose()?);
        let versions = [before.as_ref(), after.as_ref()];
        let owner = Address::read_account(&mut entry.key.reader())?;
        let [old, new] = versions.map(|version| version.and_then(|account| account.sponsor));
        if let Some(handover) = Handover::new(old, new) {
            let kind = handover.kind([AccountSponsorshipCreated, AccountSponsorshipUpdated, AccountSponsorshipRemoved]);
            self.add(kind, owner, |out| handover.put(out, None, None));
        }
        if matches!(versions, [Some(before), Some(after)] if before.has_signers_of(after)) {
            return Ok(());
        }

        let mut sponsors: BTreeMap<String, [Option<Address>; 2]> = BTreeMap::new();
        for (side, version) in versions.into_iter().enumerate() {
            for signer in version.into_iter().flat_map(Account::signers) {
                let signer = signer?;
                sponsors.entry(signer.key.decode()?.to_text()).or_default()[side] = signer.sponsor;
            }
        }
        for (signer, [old, new]) in sponsors {
            let Some(handover) = Handover::new(old, new) else { continue };
            let kind = handover.kind([SignerSponsorshipCreated, SignerSponsorshipUpdated, SignerSponsorshipRemoved]);
            let text = self.writer.text(signer.as_str());
            self.add(kind, owner, |out| handover.put(out, None, Some(&signer))).signer_account = Some(text);
        }
        Ok(())
    }

    fn trustline_sponsorship(&mut self, entry: &Transition<'_>) -> Result {
        let Some(handover) = Handover::of(entry)? else { return Ok(()) };
        let kind =
            handover.kind([TrustlineSponsorshipCreated, TrustlineSponsorshipUpdated, TrustlineSponsorshipRemoved]);
        let line: TrustLineEntry = decode(entry.latest()?)?;
        let held = Held::from(line.asset);
        let asset = self.context.assets.held(&held);
        let row = self.add(kind, &line.account_id, |out| match held.pool() {
            None => handover.put(out.put("asset", &asset), None, None),
            pool => handover.put(out.put("asset_type", "liquidity_pool"), pool, None),
        });
        row.asset = Some(asset);
        Ok(())
    }

    fn data_sponsorship(&mut self, entry: &Transition<'_>) -> Result {
        let Some(handover) = Handover::of(entry)? else { return Ok(()) };
        let kind = handover.kind([DataSponsorshipCreated, DataSponsorshipUpdated, DataSponsorshipRemoved]);
        let data: DataEntry = decode(entry.latest()?)?;
        self.add(kind, self.operation.source(), |out| {
            handover.put(out.put("data_name", Escaped(&data.data_name)), None, None)
        });
        Ok(())
    }

    fn balance_sponsorship(&mut self, entry: &Transition<'_>) -> Result {
        let Some(handover) = Handover::of(entry)? else { return Ok(()) };
        let kinds = [
            ClaimableBalanceSponsorshipCreated,
            ClaimableBalanceSponsorshipUpdated,
            ClaimableBalanceSponsorshipRemoved,
        ];
        let id = entry.key.reader().last::<ClaimableBalanceId>().decode()?;
        self.add(handover.kind(kinds), self.operation.source(), |out| {
            handover.put(out.put("balance_id", &id), None, None)
        });
        Ok(())
    }
}
