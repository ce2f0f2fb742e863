//! The checks that no source gets around: every ledger of the range, once, in order, each linked to the last.

use futures::StreamExt;

use super::{LedgerRange, Ledgers, Source, SourceError, SourceFault};
use crate::ledger::Ledger;

/// Exactly the ledgers of `range`, or as many as are good followed by one error.
///
/// If `parent` is given, the first ledger must link to it.
pub fn read(source: &dyn Source, range: LedgerRange, mut parent: Option<[u8; 32]>) -> Ledgers {
    if range.ends_before(range.first) {
        return Box::pin(futures::stream::empty());
    }
    let origin = source.to_string();
    let mut unchecked = source.stream(range, parent);
    Box::pin(async_stream::try_stream! {
        let mut due = range.first;
        while let Some(item) = unchecked.next().await {
            let ledger = item.map_err(|error| error.at(due))?;
            if due == range.first && ledger.sequence() < due {
                continue;
            }
            follows(&ledger, due, parent).map_err(|fault| SourceError::new(&origin, fault).at(due))?;
            parent = Some(*ledger.hash());
            yield ledger;
            match due.checked_add(1) {
                Some(next) if !range.ends_before(next) => due = next,
                _ => return,
            }
        }
        if let Some(last) = range.last {
            let fault = SourceFault::Missing(format!("the input ends before it, and the range runs to {last}"));
            Err(SourceError::new(&origin, fault).at(due))?;
        }
    })
}

/// Checks that `ledger` is number `due` and, where the ledger before it is known, links to that.
pub(super) fn follows(ledger: &Ledger<'_>, due: u32, parent: Option<[u8; 32]>) -> Result<(), SourceFault> {
    if ledger.sequence() != due {
        return Err(SourceFault::Order { found: ledger.sequence() });
    }
    match parent {
        Some(expected) if expected != *ledger.parent_hash() => {
            Err(SourceFault::Link { expected, found: *ledger.parent_hash() })
        }
        _ => Ok(()),
    }
}
