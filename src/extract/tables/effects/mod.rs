mod accounts;
mod balances;
mod kind;
mod markets;
mod sequence;
mod soroban;
mod sponsorship;
mod trustlines;

use stellar_xdr as xdr;

pub use self::kind::EffectType;
use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::render::{Buffer, Quoted, Units};
use crate::extract::text::Writer;
use crate::extract::transaction::Transaction;
use crate::extract::{Asset, Text};
use crate::ledger::address::Address;

table! {
    /// One consequence of an operation that took effect, as in Horizon.
    EffectRow in Effects {
        /// The operation.
        operation_id: i64,
        /// Its transaction.
        transaction_hash: hex,
        /// The operation's place in its transaction, from 0.
        operation_index: u32,
        /// The effect's place among the operation's, from 0.
        effect_index: u32,
        /// The number of its type.
        effect_type: u32,
        /// The name of its type, such as `account_credited`.
        effect_type_string: name,
        /// The account affected, or else the operation's source.
        account_id: address,
        /// That account's `M` address, if it was given as one.
        account_muxed: address?,
        /// The amount credited, debited or held, in stroops.
        amount: big?,
        /// The asset of `amount`, or that of the trustline.
        asset: asset?,
        /// The limit of a trustline that was created, updated or removed.
        trustline_limit: amount?,
        /// Whether a trustline's authorization was set or cleared.
        authorize_flag: bool?,
        /// Whether its clawback flag was set or cleared.
        clawback_flag: bool?,
        /// The signer that changed, or whose sponsor did.
        signer_account: address?,
        /// Its new weight.
        signer_weight: u32?,
        /// The offer that a trade crossed.
        offer_id: i64?,
        /// The other party of that trade.
        seller_account: address?,
        /// Everything that Horizon tells about the effect, sorted by name. Amounts in it have seven decimals.
        details_json: json?,
        /// The same as `closed_at`.
        created_at: time,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<EffectRow>> {
    let mut rows = Vec::with_capacity(context.ledger.transactions().len() * 4);
    context.each_applied(|transaction, operation| {
        Effects { context, writer, transaction, operation, first: rows.len(), rows: &mut rows }.all()
    })?;
    Ok(rows)
}

/// Appends the effects of one operation.
struct Effects<'e, 'a> {
    context: &'e Context<'a>,
    writer: &'e mut Writer,
    transaction: &'e Transaction<'a>,
    operation: &'e Operation<'a>,
    rows: &'e mut Vec<EffectRow>,
    first: usize,
}

impl Effects<'_, '_> {
    /// Adds an effect whose `details` are put in order of name, and returns its row for the columns that repeat them.
    #[inline]
    fn add(
        &mut self,
        kind: EffectType,
        account: impl Into<Address>,
        details: impl FnOnce(&mut Buffer) -> &mut Buffer,
    ) -> &mut EffectRow {
        let details = self.writer.members(details);
        self.add_written(kind, account.into(), details)
    }

    fn add_written(&mut self, kind: EffectType, account: Address, details_json: Option<Text>) -> &mut EffectRow {
        let (context, writer) = (self.context, &mut *self.writer);
        self.rows.push_mut(row!(
            context,
            EffectRow {
                operation_id: self.operation.id,
                transaction_hash: self.transaction.hash(writer),
                operation_index: self.operation.index,
                effect_index: (self.rows.len() - self.first) as u32,
                effect_type: kind as u32,
                effect_type_string: kind.name(),
                account_id: writer.text(account.base()),
                account_muxed: writer.optional(account.muxed()),
                details_json,
                created_at: context.closed_at,
                ..EffectRow::default()
            }
        ))
    }

    fn credit(&mut self, account: impl Into<Address>, asset: &xdr::Asset, amount: i64) {
        self.balance_changed(EffectType::AccountCredited, account.into(), asset, amount);
    }

    fn debit(&mut self, account: impl Into<Address>, asset: &xdr::Asset, amount: i64) {
        self.balance_changed(EffectType::AccountDebited, account.into(), asset, amount);
    }

    fn balance_changed(&mut self, kind: EffectType, account: Address, asset: &xdr::Asset, amount: i64) {
        let asset = self.context.assets.get(asset);
        self.add(kind, account, |out| out.put("amount", Units(amount)).asset(ASSET, &asset)).holds(asset, amount);
    }
}

impl EffectRow {
    fn holds(&mut self, asset: Asset, amount: impl Into<i128>) {
        (self.asset, self.amount) = (Some(asset), Some(amount.into()));
    }
}

/// The names of an asset's code, issuer and type.
type AssetNames = [&'static str; 3];

const ASSET: AssetNames = ["asset_code", "asset_issuer", "asset_type"];

impl Buffer {
    #[inline(always)]
    fn asset(&mut self, [code, issuer, kind]: AssetNames, asset: &Asset) -> &mut Self {
        self.put_some(code, asset.code()).put_some(issuer, asset.issuer().map(Quoted)).put(kind, Quoted(asset.kind()))
    }
}

/// True if `flag` is among those `set`, and false if among those `cleared`.
fn flag_change(flag: u32, set: u32, cleared: u32) -> Option<bool> {
    ((set | cleared) & flag != 0).then_some(cleared & flag == 0)
}
