//! The movements of an operation, derived from its result and changes as stellar-core derives unified events.

use stellar_xdr::{Asset, LedgerEntryType, OperationBody, OperationType};

use super::{Kind, Movement, events};
use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::pool::PoolChange;
use crate::ledger::account::Account;
use crate::ledger::address::Address;
use crate::ledger::change::Entry;
use crate::ledger::envelope::{Envelope, Memo};

/// Appends the movements of an operation that took effect.
pub(in crate::extract) fn derive<'a>(
    context: &Context<'a>,
    envelope: &Envelope<'a>,
    operation: &Operation<'a>,
    movements: &mut Vec<Movement<'a>>,
) -> Result {
    Deriver { context, envelope, operation, movements }.derive()
}

struct Deriver<'d, 'a> {
    context: &'d Context<'a>,
    envelope: &'d Envelope<'a>,
    operation: &'d Operation<'a>,
    movements: &'d mut Vec<Movement<'a>>,
}

impl<'a> Deriver<'_, 'a> {
    fn derive(&mut self) -> Result {
        let (operation, source) = (self.operation, self.operation.source());
        for trade in operation.trades()? {
            self.moved(source, trade.seller, trade.asset_bought, trade.amount_bought, Memo::None)?;
            self.moved(trade.seller, source, trade.asset_sold, trade.amount_sold, Memo::None)?;
        }
        match operation.body()? {
            OperationBody::CreateAccount(op) => self.paid(source, &op.destination, &Asset::Native, op.starting_balance),
            OperationBody::Payment(op) => self.paid(source, &op.destination, &op.asset, op.amount),
            OperationBody::PathPaymentStrictReceive(op) => {
                self.paid(source, &op.destination, &op.dest_asset, operation.path_result()?.1.amount)
            }
            OperationBody::PathPaymentStrictSend(op) => {
                self.paid(source, &op.destination, &op.dest_asset, operation.path_result()?.1.amount)
            }
            OperationBody::AccountMerge(into) => self.paid(source, into, &Asset::Native, operation.merged_balance()?),
            OperationBody::Inflation => operation.payouts()?.iter().try_for_each(|payout| {
                let native = self.context.token(&Asset::Native)?;
                self.movements.push(Movement::mint(
                    (&payout.destination).into(),
                    native,
                    payout.amount.into(),
                    Memo::None,
                ));
                Ok(())
            }),
            OperationBody::CreateClaimableBalance(op) => {
                self.moved(source, operation.created_balance_id()?.into(), &op.asset, op.amount, Memo::None)
            }
            OperationBody::ClaimClaimableBalance(op) => {
                let balance = operation.claimable_balance()?;
                self.paid((&op.balance_id).into(), source, &balance.asset, balance.amount)
            }
            OperationBody::Clawback(op) => self.taken(Kind::Clawback, (&op.from).into(), &op.asset, op.amount),
            OperationBody::ClawbackClaimableBalance(op) => {
                let balance = operation.claimable_balance()?;
                self.taken(Kind::Clawback, (&op.balance_id).into(), &balance.asset, balance.amount)
            }
            OperationBody::LiquidityPoolDeposit(op) => {
                let pool = Address::from(&op.liquidity_pool_id);
                let mut deposit = |(asset, amount): (&Asset, i64)| self.moved(source, pool, asset, amount, Memo::None);
                PoolChange::of(operation, pool)?.deposited().into_iter().try_for_each(&mut deposit)
            }
            OperationBody::LiquidityPoolWithdraw(op) => {
                let pool = Address::from(&op.liquidity_pool_id);
                let mut withdraw = |(asset, amount): (&Asset, i64)| self.paid(pool, source, asset, amount);
                PoolChange::of(operation, pool)?.withdrawn().into_iter().try_for_each(&mut withdraw)
            }
            OperationBody::AllowTrust(_) | OperationBody::SetTrustLineFlags(_) => self.revocations(),
            OperationBody::InvokeHostFunction(_) => {
                events::of_operation(self.context, operation, &mut |movement| self.movements.push(movement))
            }
            OperationBody::ManageSellOffer(_)
            | OperationBody::CreatePassiveSellOffer(_)
            | OperationBody::ManageBuyOffer(_)
            | OperationBody::SetOptions(_)
            | OperationBody::ChangeTrust(_)
            | OperationBody::ManageData(_)
            | OperationBody::BumpSequence(_)
            | OperationBody::BeginSponsoringFutureReserves(_)
            | OperationBody::EndSponsoringFutureReserves
            | OperationBody::RevokeSponsorship(_)
            | OperationBody::ExtendFootprintTtl(_)
            | OperationBody::RestoreFootprint(_) => Ok(()),
        }
    }

    fn moved(&mut self, from: Address, to: Address, asset: &Asset, amount: i64, to_muxed: Memo<'a>) -> Result {
        self.movements.push(Movement::between(from, to, self.context.token(asset)?, amount.into(), to_muxed));
        Ok(())
    }

    /// A movement that carries the receiver's muxed id, or else the memo.
    fn paid(&mut self, from: Address, to: impl Into<Address>, asset: &Asset, amount: i64) -> Result {
        let to = to.into();
        let to_muxed = match (to.muxed_id(), self.envelope.memo) {
            (Some(id), _) => Memo::Id(id),
            (None, Memo::Return(hash)) => Memo::Hash(hash),
            (None, memo) => memo,
        };
        self.moved(from, to, asset, amount, to_muxed)
    }

    fn taken(&mut self, kind: Kind, from: Address, asset: &Asset, amount: i64) -> Result {
        self.movements.push(Movement::taken(kind, from, self.context.token(asset)?, amount.into()));
        Ok(())
    }

    /// Revoking a trustline redeems its holder's pool shares.
    fn revocations(&mut self) -> Result {
        for transition in self.operation.changed(LedgerEntryType::LiquidityPool)? {
            let change = PoolChange::new(transition)?;
            let pool = Address::from(&change.id);
            for (asset, amount) in change.withdrawn().into_iter().filter(|(_, amount)| *amount > 0) {
                match change.redeemed_into(asset, self.envelope, self.operation)? {
                    Some(balance) => self.moved(pool, (&balance.balance_id).into(), asset, amount, Memo::None)?,
                    None => self.taken(Kind::Burn, pool, asset, amount)?,
                }
            }
        }
        Ok(())
    }
}

/// Adds the mint or burn by which an operation created or destroyed XLM, which bugs allowed before protocol 8.
pub(in crate::extract) fn reconcile<'a>(
    context: &Context<'a>,
    operation: &Operation<'a>,
    movements: &mut Vec<Movement<'a>>,
) -> Result {
    // Later types did not exist yet, and inflation creates XLM on purpose.
    if operation.request.kind > OperationType::ManageData || operation.request.kind == OperationType::Inflation {
        return Ok(());
    }
    let native = context.token(&Asset::Native)?;
    let balance = |entry: Option<Entry<'_>>| {
        entry.map_or(Ok(0), |entry| Account::balance_of(entry).map(|(_, xlm)| i128::from(xlm)))
    };
    let mut created = 0;
    for account in operation.changed(LedgerEntryType::Account)? {
        created += balance(account.after)? - balance(account.before)?;
    }
    // A ledger that upgrades a later protocol comes here too, and there XLM can also go into pools and out of them.
    for movement in movements.iter().filter(|movement| movement.token.contract == native.contract) {
        let held = |party: Option<Address>| i128::from(party.is_some_and(Address::is_account));
        created -= (held(movement.to) - held(movement.from)) * movement.amount;
    }
    match created {
        1.. => movements.insert(0, Movement::mint(operation.source(), native, created, Memo::None)),
        0 => {}
        ..0 => movements.push(Movement::taken(Kind::Burn, operation.source(), native, -created)),
    }
    Ok(())
}
