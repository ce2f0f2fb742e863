use stellar_xdr::LedgerEntryType;

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::Hex;
use crate::extract::state::live_until;
use crate::extract::text::Writer;

table! {
    /// The time to live of a contract data or code entry, for each one that a ledger touched.
    state TtlRow in Ttl {
        /// The hash of the entry's key, which joins to `ledger_key_hash`.
        key_hash: hex,
        /// The last ledger in which the entry can be used.
        live_until_ledger_seq: u32?,
        /// `live_until_ledger_seq` minus this ledger's number.
        ttl_remaining: i64?,
        /// Whether the entry cannot be used in the next ledger.
        expired: bool?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<TtlRow>> {
    context.state_rows(LedgerEntryType::Ttl, |ttl| {
        let live_until = ttl.value.map(live_until).transpose()?;
        let remaining = live_until.map(|until| i64::from(until) - i64::from(context.sequence));
        Ok(row!(context, ttl => TtlRow {
            key_hash: writer.text(Hex(ttl.key.fields)),
            live_until_ledger_seq: live_until,
            ttl_remaining: remaining,
            expired: remaining.map(|remaining| remaining <= 0),
        }))
    })
}
