//! Splitting a range among processes that do not talk to each other.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// One of several shares of a range, written `I/N` and counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

/// Text that is no [`Shard`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("expected I/N with I from 0 to N-1, such as 0/4")]
pub struct InvalidShard;

impl Shard {
    /// This shard's part of `range`: consecutive ledgers, cut only at multiples of `unit`.
    /// With more shards than units, some get none.
    pub fn share(self, range: RangeInclusive<u32>, unit: NonZeroU32) -> Option<RangeInclusive<u32>> {
        let (first_unit, last_unit) = (u64::from(*range.start() / unit), u64::from(*range.end() / unit));
        let units = (last_unit + 1).checked_sub(first_unit)?;
        let cut = |index: u32| (first_unit + units * u64::from(index) / u64::from(self.count)) * u64::from(unit.get());
        let first = cut(self.index).max((*range.start()).into());
        let last = cut(self.index + 1).checked_sub(1)?.min((*range.end()).into());
        (first <= last).then_some(first as u32..=last as u32)
    }
}

impl FromStr for Shard {
    type Err = InvalidShard;

    fn from_str(text: &str) -> Result<Self, InvalidShard> {
        match text.split_once('/').map(|(index, count)| (index.trim().parse(), count.trim().parse())) {
            Some((Ok(index), Ok(count))) if index < count => Ok(Self { index, count }),
            _ => Err(InvalidShard),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_are_the_range_cut_at_units() {
        for (range, unit) in [(2..=330, 100), (2..=2, 1), (100..=199, 100), (u32::MAX - 250..=u32::MAX, 7)] {
            for count in 1..9 {
                let share = |index| Shard { index, count }.share(range.clone(), unit.try_into().unwrap());
                let shares: Vec<_> = (0..count).filter_map(share).collect();
                assert!(shares[1..].iter().all(|share| share.start() % unit == 0));
                assert!(shares.into_iter().flatten().eq(range.clone()));
            }
        }
    }
}
