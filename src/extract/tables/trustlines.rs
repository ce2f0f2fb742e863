use stellar_xdr::{LedgerEntryType, Liabilities, TrustLineEntry, TrustLineEntryExt, TrustLineFlags};

use crate::extract::context::Context;
use crate::extract::entries::{Held, decode};
use crate::extract::error::Result;
use crate::extract::text::Writer;

table! {
    /// A trustline at the end of a ledger that touched it.
    state TrustlineRow in Trustlines {
        /// The account that holds it.
        account_id: address,
        /// The asset trusted, or the `L` strkey of the pool whose shares it holds.
        asset: asset,
        /// The pool, if it holds pool shares.
        liquidity_pool_id: hex?,
        /// The amount held.
        balance: amount,
        /// The most that it may hold.
        trust_limit: amount,
        /// What the account's offers may still buy.
        buying_liabilities: amount,
        /// What the account's offers may still sell.
        selling_liabilities: amount,
        /// Whether the issuer lets the account use the asset.
        authorized: bool,
        /// Whether the account may only keep its offers and pool shares.
        authorized_to_maintain_liabilities: bool,
        /// Whether the issuer can claw the balance back.
        clawback_enabled: bool,
        /// The account that pays its reserve.
        sponsor: address?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<TrustlineRow>> {
    context.state_rows(LedgerEntryType::Trustline, |touched| {
        let line: TrustLineEntry = decode(touched.entry()?)?;
        let held = Held::from(line.asset);
        let liabilities = match line.ext {
            TrustLineEntryExt::V0 => Liabilities::default(),
            TrustLineEntryExt::V1(extension) => extension.liabilities,
        };
        let has = |flag: TrustLineFlags| line.flags & flag as u32 != 0;
        Ok(row!(context, touched => TrustlineRow {
            account_id: writer.text(&line.account_id),
            asset: context.assets.held(&held),
            liquidity_pool_id: writer.optional(held.pool()),
            balance: line.balance,
            trust_limit: line.limit,
            buying_liabilities: liabilities.buying,
            selling_liabilities: liabilities.selling,
            authorized: has(TrustLineFlags::AuthorizedFlag),
            authorized_to_maintain_liabilities: has(TrustLineFlags::AuthorizedToMaintainLiabilitiesFlag),
            clawback_enabled: has(TrustLineFlags::TrustlineClawbackEnabledFlag),
            sponsor: writer.optional(touched.entry()?.sponsor()?),
        }))
    })
}
