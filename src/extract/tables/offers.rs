use stellar_xdr::{LedgerEntryType, OfferEntry};

use crate::extract::context::Context;
use crate::extract::entries::decode;
use crate::extract::error::Result;
use crate::extract::text::Writer;

table! {
    /// An offer at the end of a ledger that touched it.
    state OfferRow in Offers {
        /// The offer.
        offer_id: i64,
        /// Its owner.
        seller_account: address,
        /// What it sells.
        selling_asset: asset,
        /// What it buys.
        buying_asset: asset,
        /// How much is left to sell.
        amount: amount,
        /// The price of what it sells, in what it buys, written as `n/d`.
        price: string,
        /// The price's numerator.
        price_n: i32,
        /// The price's denominator.
        price_d: i32,
        /// 1 if it is passive.
        flags: u32,
        /// The account that pays its reserve.
        sponsor: address?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<OfferRow>> {
    context.state_rows(LedgerEntryType::Offer, |touched| {
        let offer: OfferEntry = decode(touched.entry()?)?;
        Ok(row!(context, touched => OfferRow {
            offer_id: offer.offer_id,
            seller_account: writer.text(&offer.seller_id),
            selling_asset: context.assets.get(&offer.selling),
            buying_asset: context.assets.get(&offer.buying),
            amount: offer.amount,
            price: writer.text(&offer.price),
            price_n: offer.price.n,
            price_d: offer.price.d,
            flags: offer.flags,
            sponsor: writer.optional(touched.entry()?.sponsor()?),
        }))
    })
}
