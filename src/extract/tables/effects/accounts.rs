//! Effects on an account's settings, signers and data.

use std::collections::BTreeMap;

use stellar_xdr::{self as xdr, AccountFlags, LedgerEntryType, ManageDataOp, SetOptionsOp};

use super::{EffectType, Effects, flag_change};
use crate::extract::error::Result;
use crate::extract::render::{Base64, Escaped, Render, Units};
use crate::ledger::account::Account;
use crate::ledger::address::Address;

impl<'a> Effects<'_, 'a> {
    pub(super) fn account_created(&mut self, account: Address, balance: i64) {
        let native = self.context.assets.get(&xdr::Asset::Native);
        self.add(EffectType::AccountCreated, account, |out| out.put("starting_balance", Units(balance)))
            .holds(native, balance);
    }

    pub(super) fn master_key_created(&mut self, account: Address) {
        self.signer(EffectType::SignerCreated, account, &account.to_text(), Some(1));
    }

    pub(super) fn set_options(&mut self, op: &SetOptionsOp) -> Result {
        let source = self.operation.source();
        if let Some(domain) = &op.home_domain {
            self.add(EffectType::AccountHomeDomainUpdated, source, |out| out.put("home_domain", Escaped(domain)));
        }
        if op.low_threshold.or(op.med_threshold).or(op.high_threshold).is_some() {
            self.add(EffectType::AccountThresholdsUpdated, source, |out| {
                out.put_some("high_threshold", op.high_threshold)
                    .put_some("low_threshold", op.low_threshold)
                    .put_some("med_threshold", op.med_threshold)
            });
        }
        let flags = [
            ("auth_clawback_enabled_flag", AccountFlags::ClawbackEnabledFlag),
            ("auth_immutable_flag", AccountFlags::ImmutableFlag),
            ("auth_required_flag", AccountFlags::RequiredFlag),
            ("auth_revocable_flag", AccountFlags::RevocableFlag),
        ];
        let (set, cleared) = (op.set_flags.unwrap_or(0), op.clear_flags.unwrap_or(0));
        let flags = flags.map(|(name, flag)| (name, flag_change(flag as u32, set, cleared)));
        if flags.iter().any(|(_, change)| change.is_some()) {
            self.add(EffectType::AccountFlagsUpdated, source, |out| {
                flags.into_iter().fold(out, |out, (name, change)| out.put_some(name, change))
            });
        }
        if let Some(destination) = &op.inflation_dest {
            self.add(EffectType::AccountInflationDestinationUpdated, source, |out| {
                out.put("inflation_destination", destination)
            });
        }
        self.signers_changed()
    }

    fn signers_changed(&mut self) -> Result {
        let Some((before, after)) = self.source_change()? else { return Ok(()) };
        let (source, before, after) = (self.operation.source(), weights(&before)?, weights(&after)?);
        for (key, old) in &before {
            match after.get(key) {
                None => self.signer(EffectType::SignerRemoved, source, key, None),
                Some(new) if new != old => self.signer(EffectType::SignerUpdated, source, key, Some(*new)),
                Some(_) => {}
            }
        }
        for (key, weight) in after.iter().filter(|(key, _)| !before.contains_key(*key)) {
            self.signer(EffectType::SignerCreated, source, key, Some(*weight));
        }
        Ok(())
    }

    fn signer(&mut self, kind: EffectType, account: Address, key: &str, weight: Option<u32>) {
        let signer = self.writer.text(key);
        let row = self.add(kind, account, |out| out.put("public_key", key).put_some("weight", weight));
        (row.signer_account, row.signer_weight) = (Some(signer), weight);
    }

    pub(super) fn bump_sequence(&mut self) -> Result {
        if let Some((_, after)) = self.source_change()?.filter(|(before, after)| before.sequence != after.sequence) {
            self.add(EffectType::SequenceBumped, self.operation.source(), |out| out.put("new_seq", after.sequence));
        }
        Ok(())
    }

    pub(super) fn manage_data(&mut self, op: &ManageDataOp) -> Result {
        let Some(data) = self.operation.changed(LedgerEntryType::Data)?.first() else { return Ok(()) };
        let kind = match (data.before, data.after) {
            (None, _) => EffectType::DataCreated,
            (_, None) => EffectType::DataRemoved,
            _ => EffectType::DataUpdated,
        };
        let value = op.data_value.as_ref().map(|value| Base64(value));
        self.add(kind, self.operation.source(), |out| out.put("name", Escaped(&op.data_name)).put_some("value", value));
        Ok(())
    }

    /// The source account before and after the operation, if it changed.
    fn source_change(&self) -> Result<Option<(Account<'a>, Account<'a>)>> {
        let key = [&[0; 4], &self.operation.source().bytes()[..]].concat();
        let change = self.operation.change_to(LedgerEntryType::Account, &key)?;
        let Some((before, after)) = change.and_then(|change| change.before.zip(change.after)) else { return Ok(None) };
        Ok(Some((Account::read(before)?, Account::read(after)?)))
    }
}

/// The keys that can sign, by strkey. The master key is one while it has weight.
fn weights(account: &Account<'_>) -> Result<BTreeMap<String, u32>> {
    let mut weights = BTreeMap::new();
    if let weight @ 1.. = account.thresholds[0] {
        weights.insert(account.id.to_text(), weight.into());
    }
    for signer in account.signers() {
        let signer = signer?;
        weights.insert(signer.key.decode()?.to_text(), signer.weight);
    }
    Ok(weights)
}
