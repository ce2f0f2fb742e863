use stellar_xdr::{ClaimableBalanceEntry, LedgerEntryType};

use crate::extract::context::Context;
use crate::extract::entries::{claimable_balance_flags, decode};
use crate::extract::error::Result;
use crate::extract::render::Json;
use crate::extract::text::Writer;
use crate::ledger::address::Address;

table! {
    /// A claimable balance at the end of a ledger that touched it.
    state ClaimableBalanceRow in ClaimableBalances {
        /// Its id: 72 digits, as in Horizon.
        balance_id: hex,
        /// Its `B` strkey, which joins to `token_transfers`.
        balance_id_strkey: address,
        /// The account that pays its reserve.
        sponsor: address?,
        /// What it holds.
        asset: asset,
        /// How much of it.
        amount: amount,
        /// The number of accounts that can claim it.
        claimants_count: u32,
        /// An array of `{destination, predicate}`.
        claimants: json,
        /// 1 if the issuer can claw it back.
        flags: u32,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<ClaimableBalanceRow>> {
    context.state_rows(LedgerEntryType::ClaimableBalance, |touched| {
        let balance: ClaimableBalanceEntry = decode(touched.entry()?)?;
        Ok(row!(context, touched => ClaimableBalanceRow {
            balance_id: writer.text(&balance.balance_id),
            balance_id_strkey: writer.text(Address::from(&balance.balance_id)),
            sponsor: writer.optional(touched.entry()?.sponsor()?),
            asset: context.assets.get(&balance.asset),
            amount: balance.amount,
            claimants_count: balance.claimants.len() as u32,
            claimants: writer.write(|out| balance.claimants.as_slice().json(out)),
            flags: claimable_balance_flags(&balance),
        }))
    })
}
