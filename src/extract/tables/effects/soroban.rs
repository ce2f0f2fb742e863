//! Effects of the three Soroban operations.

use stellar_xdr::{LedgerEntryType, TrustLineEntry};

use super::{ASSET, EffectType, Effects};
use crate::extract::entries::decode;
use crate::extract::error::Result;
use crate::extract::movement::{Movement, events};
use crate::extract::render::{Base64, Json, Quoted, Units};
use crate::extract::transition::Transition;
use crate::ledger::account::Account;
use crate::ledger::address::Address;

impl Effects<'_, '_> {
    pub(super) fn host_function(&mut self) -> Result {
        let (context, operation) = (self.context, self.operation);
        // An asset contract can create accounts and trustlines (CAP-73). What it pays into them is a credit.
        for account in operation.changed(LedgerEntryType::Account)?.iter().filter_map(Transition::created) {
            let (account, _) = Account::balance_of(account)?;
            self.account_created(account, 0);
            self.master_key_created(account);
        }
        for line in operation.changed(LedgerEntryType::Trustline)?.iter().filter_map(Transition::created) {
            let line: TrustLineEntry = decode(line)?;
            self.trustline(EffectType::TrustlineCreated, (&line.account_id).into(), &line.asset.into(), line.limit);
        }
        events::of_operation(context, operation, &mut |movement| {
            if movement.token.asset.name().is_some() {
                self.holding_changed(
                    &movement,
                    movement.from,
                    [EffectType::AccountDebited, EffectType::ContractDebited],
                );
                self.holding_changed(
                    &movement,
                    movement.to,
                    [EffectType::AccountCredited, EffectType::ContractCredited],
                );
            }
        })
    }

    fn holding_changed(
        &mut self,
        movement: &Movement<'_>,
        holder: Option<Address>,
        [of_account, of_contract]: [EffectType; 2],
    ) {
        let Some(holder) = holder else { return };
        let (kind, account, contract) = match holder.is_account() {
            true => (of_account, holder, None),
            false => (of_contract, self.operation.source(), Some(holder)),
        };
        let row = self.add(kind, account, |out| {
            out.put("amount", Units(movement.amount)).asset(ASSET, &movement.token.asset);
            out.put_some("contract", contract).put("contract_event_type", Quoted(movement.kind.name()))
        });
        row.holds(movement.token.asset.clone(), movement.amount);
    }

    pub(super) fn footprint(&mut self, kind: EffectType, extend_to: Option<u32>) -> Result {
        let ttls = self.operation.changed(LedgerEntryType::Ttl)?;
        self.add(kind, self.operation.source(), |out| {
            out.key("entries").array(ttls, |out, ttl| Base64(&ttl.key.to_xdr()).json(out));
            out.put_some("extend_to", extend_to)
        });
        Ok(())
    }
}
