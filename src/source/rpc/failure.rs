//! The ways a server can fail, and which of them are worth another try.

use std::time::Duration;

use crate::source::retry::Setback;
use crate::source::{SourceError, SourceFault};

/// Why a call gave no result. All text is scrubbed of secrets.
#[derive(Debug)]
pub(super) enum Failure {
    /// The same call may work after `wait`.
    Passing { cause: String, wait: Duration },
    /// The server did not deliver this much, or not in time.
    Overwhelmed(String),
    /// The reply was abandoned.
    TooLarge { max_bytes: usize },
    /// A JSON-RPC error, whose meaning depends on the method.
    Rejected { code: i64, message: String },
    /// The server does not have the ledger yet.
    Behind,
    /// The server no longer has the ledger.
    Expired { oldest: u32 },
    /// Asking again would get the same answer.
    Lasting(SourceFault),
}

impl Failure {
    pub(super) fn passing(cause: String) -> Self {
        Self::Passing { cause, wait: Duration::ZERO }
    }
}

/// What the failures of all servers add up to. It is final only if each of them is.
pub(super) fn verdict(failures: Vec<(String, Failure)>) -> Setback {
    let (mut passing, mut expired, mut lasting) = (Vec::new(), Vec::new(), Vec::new());
    for (name, failure) in failures {
        match failure {
            Failure::Passing { cause, wait } => passing.push((wait, name, cause)),
            Failure::Overwhelmed(cause) => passing.push((Duration::ZERO, name, cause)),
            Failure::Rejected { code, message } => passing.push((Duration::ZERO, name, format!("{message} ({code})"))),
            Failure::Behind => passing.push((Duration::ZERO, name, "it has not reached the ledger".into())),
            Failure::Expired { oldest } => expired.push((oldest, name)),
            Failure::TooLarge { max_bytes } => {
                lasting.push(SourceError::failed(name, format!("its reply exceeds the limit of {max_bytes} bytes")));
            }
            Failure::Lasting(fault) => lasting.push(SourceError::new(name, fault)),
        }
    }
    let expired = expired.into_iter().min().map(|(oldest, name)| {
        let advice = "for earlier ones use the datalake or captive-core source";
        SourceError::new(name, SourceFault::Missing(format!("the oldest ledger available is {oldest}; {advice}")))
    });
    let mut lasting = expired.into_iter().chain(lasting);
    match passing.iter().map(|(wait, ..)| *wait).min() {
        None => Setback::Lasting(lasting.next().unwrap_or_else(|| SourceError::failed("rpc", "no endpoint was given"))),
        Some(wait) => {
            let (_, name, cause) = passing.remove(0);
            let others = passing.iter().map(|(_, name, cause)| format!("{name}: {cause}"));
            let causes: Vec<_> =
                [cause].into_iter().chain(others).chain(lasting.map(|error| error.to_string())).collect();
            Setback::Passing { error: SourceError::failed(name, causes.join("; ")), wait }
        }
    }
}
