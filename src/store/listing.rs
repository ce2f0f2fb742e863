//! What the stores' file names share: ten digits first, so that they list in block order.

use futures::{StreamExt, TryStreamExt, future};

use super::{StoreError, StoreStream};
use crate::storage::Storage;

pub(super) const EXTENSION: &str = ".dbin.zst";

const HIGHEST_NUMBER: u64 = 9_999_999_999;

pub(super) fn parse_number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|number| format!("{number:010}") == digits && *number <= HIGHEST_NUMBER)
}

/// The files from block `from` on, each parsed from its name or else a [`StoreError::Stray`], after which the stream
/// goes on. Hidden files, such as `.DS_Store`, are left out.
pub(super) fn entries<T: 'static>(storage: &Storage, from: u64, parse: fn(&str) -> Option<T>) -> StoreStream<T> {
    let after = if from == 0 { String::new() } else { format!("{:010}", from.min(HIGHEST_NUMBER)) };
    let names = storage.list(&after).try_filter(|name| future::ready(!name.starts_with('.')));
    let storage = storage.clone();
    names
        .map(move |name| {
            let name = name?;
            parse(&name).ok_or_else(|| StoreError::Stray { file: storage.describe(&name) })
        })
        .boxed()
}

/// Readers pass over files that are no part of the store.
pub(super) fn without_strays<T: Send + 'static>(entries: StoreStream<T>) -> StoreStream<T> {
    entries.filter(|entry| future::ready(!matches!(entry, Err(StoreError::Stray { .. })))).boxed()
}
