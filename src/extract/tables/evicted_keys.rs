use super::archive::key_table;
use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::text::Writer;
use crate::ledger::List;
use crate::ledger::change::Key;

key_table! {
    /// A key evicted at a ledger's end. A temporary entry is gone for good, and a persistent one is archived.
    EvictedKeyRow in EvictedKeys {}
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<EvictedKeyRow>> {
    let mut keys: Vec<_> = context.ledger.evicted_keys().into_iter().flat_map(List::iter).collect();
    keys.sort_unstable_by_key(|key| key.bytes());
    let mut rows = Vec::with_capacity(keys.len());
    for key in keys {
        rows.push(EvictedKeyRow::of_key(context, writer, Key::read(key)?)?);
    }
    Ok(rows)
}
