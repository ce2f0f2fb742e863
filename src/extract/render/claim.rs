//! The claimants of a claimable balance as JSON.

use std::fmt::Write;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use stellar_xdr::{ClaimPredicate, Claimant};

use super::{Buffer, Json, Quoted};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl Json for &[Claimant] {
    fn json(self, out: &mut Buffer) {
        out.array(self, |out, Claimant::ClaimantTypeV0(claimant)| {
            out.members(|out| out.put("destination", &claimant.destination).put("predicate", &claimant.predicate));
        });
    }
}

impl Json for &ClaimPredicate {
    fn json(self, out: &mut Buffer) {
        out.object(|out| match self {
            ClaimPredicate::Unconditional => true.json(out.key("unconditional")),
            ClaimPredicate::And(parts) => out.key("and").array(parts.iter(), |out, part| part.json(out)),
            ClaimPredicate::Or(parts) => out.key("or").array(parts.iter(), |out, part| part.json(out)),
            ClaimPredicate::Not(Some(inner)) => inner.as_ref().json(out.key("not")),
            ClaimPredicate::Not(None) => out.key("not").push("null"),
            ClaimPredicate::BeforeRelativeTime(seconds) => Quoted(*seconds).json(out.key("rel_before")),
            ClaimPredicate::BeforeAbsoluteTime(seconds) => {
                // RFC 3339 has years of four digits only.
                let time = EPOCH.checked_add(SignedDuration::from_secs(*seconds));
                if let Some(time) = time.ok().filter(|time| time.year() >= 0) {
                    write!(out.key("abs_before"), "\"{time}Z\"").ok();
                }
                out.put("abs_before_epoch", Quoted(*seconds));
            }
        });
    }
}
