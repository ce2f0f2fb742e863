use stellar_xdr::{LedgerEntryType, LiquidityPoolType};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::pool::read_pool;
use crate::extract::render::Label;
use crate::extract::text::Writer;
use crate::ledger::address::Address;

table! {
    /// A liquidity pool at the end of a ledger that touched it.
    state LiquidityPoolRow in LiquidityPools {
        /// Its id.
        liquidity_pool_id: hex,
        /// Its `L` strkey, which joins to `token_transfers`.
        liquidity_pool_id_strkey: address,
        /// `constant_product`.
        pool_type: name,
        /// Its fee in basis points.
        fee: u32,
        /// The trustlines to its shares.
        trustline_count: i64,
        /// The shares issued.
        total_pool_shares: amount,
        /// Its first asset.
        asset_a: asset,
        /// The reserve of that.
        asset_a_amount: amount,
        /// Its second asset.
        asset_b: asset,
        /// The reserve of that.
        asset_b_amount: amount,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<LiquidityPoolRow>> {
    context.state_rows(LedgerEntryType::LiquidityPool, |touched| {
        let (id, pool) = read_pool(touched.entry()?)?;
        Ok(row!(context, touched => LiquidityPoolRow {
            liquidity_pool_id: writer.text(&id),
            liquidity_pool_id_strkey: writer.text(Address::from(&id)),
            pool_type: LiquidityPoolType::LiquidityPoolConstantProduct.label(),
            fee: pool.params.fee as u32,
            trustline_count: pool.pool_shares_trust_line_count,
            total_pool_shares: pool.total_pool_shares,
            asset_a: context.assets.get(&pool.params.asset_a),
            asset_a_amount: pool.reserve_a,
            asset_b: context.assets.get(&pool.params.asset_b),
            asset_b_amount: pool.reserve_b,
        }))
    })
}
