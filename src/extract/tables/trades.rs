use stellar_xdr::{LedgerEntryType, OfferEntry, Price};

use crate::extract::context::Context;
use crate::extract::entries::decode;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::pool::PoolChange;
use crate::extract::render::Hex;
use crate::extract::text::Writer;
use crate::ledger::address::Address;

table! {
    /// One trade against an offer or a pool, by an offer or a path payment. The seller is the resting side.
    TradeRow in Trades {
        /// The operation that crossed the offer or pool.
        operation_id: i64,
        /// Its transaction.
        transaction_hash: hex,
        /// The operation's place in its transaction, from 0.
        operation_index: u32,
        /// The trade's place in the operation's result, from 0. A claim of nothing has no row and leaves a gap.
        trade_index: u32,
        /// `orderbook` or `liquidity_pool`.
        trade_type: name,
        /// The same as `closed_at`.
        trade_timestamp: time,
        /// The owner of the offer. Null for a pool.
        seller_account: address?,
        /// The offer. Null for a pool.
        selling_offer_id: i64?,
        /// The pool.
        liquidity_pool_id: hex?,
        /// The pool's fee in basis points.
        liquidity_pool_fee: u32?,
        /// The operation's source.
        buyer_account: address,
        /// The offer that the operation left on the book.
        buying_offer_id: i64?,
        /// What the seller gave.
        selling_asset: asset,
        /// How much of it.
        selling_amount: amount,
        /// What the seller got.
        buying_asset: asset,
        /// How much of it.
        buying_amount: amount,
        /// `buying_amount/selling_amount`, written as that fraction. One of the two can be 0.
        price: string,
        /// The numerator of the offer's price; for a pool, `buying_amount`.
        price_n: i64,
        /// Its denominator; for a pool, `selling_amount`.
        price_d: i64,
        /// The same as `closed_at`.
        created_at: time,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<TradeRow>> {
    let mut rows = Vec::new();
    context.each_applied(|transaction, operation| {
        for (trade, trade_index) in operation.trades()?.zip(0..).filter(|(trade, _)| !trade.is_empty()) {
            let (pool_fee, price_n, price_d) = match trade.offer_id {
                Some(offer) => {
                    offer_price(operation, trade.seller, offer).map(|price| (None, price.n.into(), price.d.into()))?
                }
                None => (
                    Some(PoolChange::of(operation, trade.seller)?.pool.params.fee as u32),
                    trade.amount_bought,
                    trade.amount_sold,
                ),
            };
            rows.push(row!(
                context,
                TradeRow {
                    operation_id: operation.id,
                    transaction_hash: transaction.hash(writer),
                    operation_index: operation.index,
                    trade_index,
                    trade_type: if trade.offer_id.is_some() { "orderbook" } else { "liquidity_pool" },
                    trade_timestamp: context.closed_at,
                    seller_account: writer.optional(trade.offer_id.map(|_| trade.seller)),
                    selling_offer_id: trade.offer_id,
                    liquidity_pool_id: writer.optional(pool_fee.map(|_| Hex(trade.seller.bytes()))),
                    liquidity_pool_fee: pool_fee,
                    buyer_account: writer.text(operation.source().base()),
                    buying_offer_id: if operation.is_offer() { operation.resting_offer()? } else { None },
                    selling_asset: context.assets.get(trade.asset_sold),
                    selling_amount: trade.amount_sold,
                    buying_asset: context.assets.get(trade.asset_bought),
                    buying_amount: trade.amount_bought,
                    price: writer.text((trade.amount_bought, "/", trade.amount_sold)),
                    price_n,
                    price_d,
                    created_at: context.closed_at,
                }
            ));
        }
        Ok(())
    })?;
    Ok(rows)
}

/// The price of an offer before `operation` crossed it.
fn offer_price(operation: &Operation<'_>, seller: Address, offer_id: i64) -> Result<Price> {
    let mut key = [0; 44];
    key[4..36].copy_from_slice(seller.bytes());
    key[36..].copy_from_slice(&offer_id.to_be_bytes());
    let before = operation.change_to(LedgerEntryType::Offer, &key)?.and_then(|offer| offer.before);
    Ok(decode::<OfferEntry>(before.ok_or_else(|| operation.lacks("a change to an offer that it crossed"))?)?.price)
}
