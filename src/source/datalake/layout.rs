//! How a lake names its objects. Names start with the inverted ledger number, so the newest sorts first.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

/// Galexie wrote the second until version 23. A manifest does not say which.
pub(super) const SUFFIXES: [&str; 2] = [".xdr.zst", ".xdr.zstd"];

#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) ledgers_per_batch: NonZeroU32,
    pub(super) batches_per_partition: NonZeroU32,
}

impl Layout {
    /// The ledgers that share an object with `sequence`.
    pub(super) fn batch(self, sequence: u32) -> RangeInclusive<u32> {
        let first = sequence - sequence % self.ledgers_per_batch;
        first..=first.saturating_add(self.ledgers_per_batch.get() - 1)
    }

    /// The name of the object that holds `sequence`, without its suffix.
    pub(super) fn stem(self, sequence: u32) -> String {
        let batch = u64::from(self.ledgers_per_batch.get());
        match self.batches_per_partition.get() {
            1 => span_name(sequence, batch),
            batches => format!("{}/{}", span_name(sequence, batch * u64::from(batches)), span_name(sequence, batch)),
        }
    }

    /// The first ledger of the batch that `name` holds, if this layout has such a name.
    pub(super) fn batch_named(self, name: &str) -> Option<u32> {
        let stem = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))?;
        let first = !u32::from_str_radix(stem.rsplit('/').next()?.get(..8)?, 16).ok()?;
        (self.stem(first) == stem).then_some(first)
    }
}

/// Whether `name` is that of a batch in any layout.
pub(super) fn is_batch(name: &str) -> bool {
    name.contains("--") && SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

fn span_name(sequence: u32, size: u64) -> String {
    let first = sequence - (u64::from(sequence) % size) as u32;
    match size {
        1 => format!("{:08X}--{first}", !first),
        _ => format!("{:08X}--{first}-{}", !first, u64::from(first) + size - 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_sep_54() {
        for (sequence, batch, partition, stem) in [
            (2, 1, 64000, "FFFFFFFF--0-63999/FFFFFFFD--2"),
            (53312000, 1, 64000, "FCD285FF--53312000-53375999/FCD285FF--53312000"),
            (999, 1, 1, "FFFFFC18--999"),
            (2, 64, 10, "FFFFFFFF--0-639/FFFFFFFF--0-63"),
            (1000, 64, 10, "FFFFFD7F--640-1279/FFFFFC3F--960-1023"),
        ] {
            let layout = Layout {
                ledgers_per_batch: batch.try_into().unwrap(),
                batches_per_partition: partition.try_into().unwrap(),
            };
            assert_eq!(layout.stem(sequence), stem);
            assert_eq!(layout.batch_named(&format!("{stem}.xdr.zstd")), Some(sequence - sequence % batch));
            assert_eq!(layout.batch_named(&format!("other/{stem}.xdr.zst")), None);
        }
    }
}
