//! What a range still lacks, found from the stores' listings.

use std::ops::RangeInclusive;

use futures::TryStreamExt;

use crate::source::LedgerRange;
use crate::store::merged::bundle_end;
use crate::store::one_block::pick;
use crate::store::{BUNDLE_BLOCKS, BlockStores, OneBlockFile, Result, bundle_base};

/// The end of a range that has none.
pub(super) const ENDLESS: u64 = u32::MAX as u64;

pub(super) struct Plan {
    /// The blocks to write, in order.
    pub(super) gaps: Vec<RangeInclusive<u64>>,
    /// The bundle nearest to where writing starts.
    pub(super) nearest_bundle: Option<u64>,
}

impl Plan {
    /// `files` are all the one-block files.
    pub(super) async fn survey(stores: &BlockStores, range: LedgerRange, files: &[OneBlockFile]) -> Result<Self> {
        let (first, last) = (u64::from(range.first), range.last.map_or(ENDLESS, u64::from));
        let mut plan = Self { gaps: Vec::new(), nearest_bundle: None };
        let (mut due, mut previous) = (first, None);
        let mut bases = stores.merged.entries(first.saturating_sub(BUNDLE_BLOCKS));
        while let Some(base) = bases.try_next().await?
            && base <= last + BUNDLE_BLOCKS
        {
            // We write no bundle just below a short one, so those after a hole need a look. firecore may, and a range
            // that is meant to fill such a bundle starts or ends in it.
            let follows_hole = base > first && previous != Some(base - BUNDLE_BLOCKS);
            let may_be_short = follows_hole || base == bundle_base(first) || base == bundle_base(last);
            let start = if may_be_short { stores.merged.first_of_bundle(base).await? } else { None };
            if let Some(start) = start.filter(|start| due < start.number) {
                let held = newest_linked(files, due, start.number - 1);
                if !held.is_some_and(|file| file.number + 1 == start.number && file.is(&start.parent_id)) {
                    plan.add_gap(due, held, last.min(start.number - 1));
                }
            }
            if plan.gaps.is_empty() || plan.nearest_bundle.is_none() {
                plan.nearest_bundle = Some(base);
            }
            (due, previous) = (due.max(bundle_end(base) + 1), Some(base));
        }
        plan.add_gap(due, newest_linked(files, due, ENDLESS), last);
        if plan.nearest_bundle.is_none() {
            plan.nearest_bundle = stores.merged.entries(0).try_next().await?;
        }
        Ok(plan)
    }

    /// The gap that holds block `number`.
    pub(super) fn gap_of(&self, number: u64) -> Option<&RangeInclusive<u64>> {
        self.gaps.get(self.gaps.partition_point(|gap| *gap.end() < number)).filter(|gap| gap.contains(&number))
    }

    /// One-block files count up to the last that `held` proves final. The source says whether the rest is the chain's.
    fn add_gap(&mut self, first: u64, held: Option<&OneBlockFile>, last: u64) {
        let first = held.map_or(first, |file| first.max(file.lib_number.min(file.number) + 1));
        if first <= last {
            self.gaps.push(first..=last);
        }
    }
}

/// The end of the run of linked files that starts at block `first`, no further than `last`.
fn newest_linked(files: &[OneBlockFile], first: u64, last: u64) -> Option<&OneBlockFile> {
    let run = std::iter::successors(pick(files, first, None), |file| pick(files, file.number + 1, Some(&file.id)));
    run.take_while(|file| file.number <= last).last()
}
