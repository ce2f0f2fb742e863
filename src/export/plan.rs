//! Which tables still need which ledgers.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use crate::extract::{Table, TableSet};

#[derive(Clone, Debug)]
pub(super) struct Plan {
    /// For each table, the ledgers that it lacks, in order. A range without an end runs to `u32::MAX`.
    gaps: Vec<(Table, Vec<RangeInclusive<u32>>)>,
    ledgers_per_file: NonZeroU32,
}

impl Plan {
    /// The part of `wanted` that each table's files, given in order, leave out.
    pub(super) fn new(
        wanted: Option<RangeInclusive<u32>>,
        published: &[(Table, Vec<RangeInclusive<u32>>)],
        ledgers_per_file: NonZeroU32,
    ) -> Self {
        let gaps_of = |files| wanted.iter().flat_map(|wanted| without(wanted, files)).collect();
        Self { gaps: published.iter().map(|(table, files)| (*table, gaps_of(files))).collect(), ledgers_per_file }
    }

    /// The tables that lack ledger `sequence`.
    pub(super) fn tables_at(&self, sequence: u32) -> TableSet {
        let lacks = |gaps: &[RangeInclusive<u32>]| {
            gaps.get(gaps.partition_point(|gap| *gap.end() < sequence)).is_some_and(|gap| gap.contains(&sequence))
        };
        self.gaps.iter().filter(|(_, gaps)| lacks(gaps)).map(|(table, _)| *table).collect()
    }

    /// The tables whose open file goes on after ledger `sequence`.
    pub(super) fn going_on_after(&self, sequence: u32) -> TableSet {
        let next = sequence.checked_add(1).filter(|next| *next % self.ledgers_per_file != 0);
        next.map(|next| self.tables_at(next)).unwrap_or_default()
    }

    /// The ledgers that any table lacks.
    pub(super) fn spans(&self) -> Vec<RangeInclusive<u32>> {
        let mut gaps: Vec<_> = self.gaps.iter().flat_map(|(_, gaps)| gaps).collect();
        gaps.sort_by_key(|gap| gap.start());
        let mut spans: Vec<RangeInclusive<u32>> = Vec::new();
        for gap in gaps {
            match spans.last_mut() {
                Some(span) if *gap.start() <= span.end().saturating_add(1) => {
                    *span = *span.start()..=*span.end().max(gap.end());
                }
                _ => spans.push(gap.clone()),
            }
        }
        spans
    }
}

fn without(wanted: &RangeInclusive<u32>, files: &[RangeInclusive<u32>]) -> Vec<RangeInclusive<u32>> {
    let (mut gaps, mut next) = (Vec::new(), Some(*wanted.start()));
    for file in files.iter().filter(|file| file.end() >= wanted.start() && file.start() <= wanted.end()) {
        gaps.extend(next.filter(|next| next < file.start()).map(|next| next..=file.start() - 1));
        next = file.end().checked_add(1);
    }
    gaps.extend(next.filter(|next| next <= wanted.end()).map(|next| next..=*wanted.end()));
    gaps
}
