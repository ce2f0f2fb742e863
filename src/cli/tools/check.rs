//! `tool-check-merged-blocks`: reads every bundle, and says what to redo.

use std::io::Write;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use clap::Args;
use firestellar::block::Block;
use firestellar::source::FIRST_LEDGER;
use firestellar::store::{BUNDLE_BLOCKS, MergedStore, StoreError, bundle_base};
use futures::{StreamExt, TryStreamExt, future};
use tokio_util::task::AbortOnDropHandle;

use super::range::BlockRange;
use super::{fix, open_merged, payload};
use crate::cli::progress::Progress;

#[derive(Args)]
pub(in crate::cli) struct CheckArgs {
    /// The merged store: a path, such as firehose-data/storage/merged-blocks, or a URL
    store: String,

    /// The blocks that it must hold, as A:B (B is left out), A:+COUNT, or A: for all from A on [default: all]
    block_range: Option<Wanted>,
}

/// A range that may be open. To the Go tool's commands `A:` is one block, but to firecore's check it is all from `A`.
#[derive(Clone, Copy)]
struct Wanted {
    first: u64,
    last: Option<u64>,
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let BlockRange { first, last } = text.parse()?;
        Ok(Self { first, last: (!text.trim().ends_with(':')).then_some(last) })
    }
}

/// What a file of the store turned out to be.
enum Finding {
    Whole {
        /// The bundle's first and last blocks, without their payloads.
        ends: Box<[Block; 2]>,
        /// It is from before the Go tool's v1.1.0, and can be repaired without a source.
        has_old_hashes: bool,
    },
    Damaged {
        base: u64,
        message: String,
    },
    Stray(String),
}

pub(super) async fn run(args: CheckArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let store = open_merged(&args.store)?;
    let Wanted { first, last } = args.block_range.unwrap_or(Wanted { first: 0, last: None });
    // Of a one-block store, each file would be reported as a stray.
    if last.is_none() && store.bases(first).try_next().await?.is_none() {
        let from = if first > 0 { format!(" from block {first} on") } else { String::new() };
        bail!("{store} holds no bundle{from}: a data directory has them in storage/merged-blocks");
    }
    // Downloads wait, so more bundles are read at once than there are cores.
    let at_once = 2 * std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(8);
    let is_beyond = |base: &u64| last.is_some_and(|last| *base > last);
    let entries = store.entries(first).take_while(|entry| future::ready(!entry.as_ref().is_ok_and(is_beyond)));
    let mut findings =
        entries.map(|entry| AbortOnDropHandle::new(tokio::spawn(inspect(store.clone(), entry)))).buffered(at_once);

    let due = args.block_range.map(|range| range.first.max(FIRST_LEDGER.into()));
    let mut report =
        Report { out, store: &store, due, previous: None, problems: 0, remove: Vec::new(), redo: Vec::new() };
    let (mut bundles, mut progress) = (0, Progress::start(None));
    while let Some(finding) = findings.try_next().await? {
        let finding = finding?;
        if let Finding::Whole { ends, .. } = &finding {
            let closed = ends[1].timestamp.map_or(0, |time| time.seconds.cast_unsigned());
            (ends[0].number..=ends[1].number).for_each(|number| progress.advance(number as u32, closed));
        }
        bundles += u64::from(!matches!(finding, Finding::Stray(_)));
        report.add(finding)?;
    }
    if let Some(last) = last {
        report.reach(last + 1)?;
    }
    report.close(bundles)
}

async fn inspect(store: MergedStore, entry: Result<u64, StoreError>) -> anyhow::Result<Finding> {
    let base = match entry {
        Err(stray @ StoreError::Stray { .. }) => return Ok(Finding::Stray(stray.to_string())),
        entry => entry?,
    };
    let Some(mut blocks) = store.bundle(base).await? else { bail!("{} was removed meanwhile", store.describe(base)) };
    let damaged =
        |cause: String| Ok(Finding::Damaged { base, message: format!("{} is damaged: {cause}", store.describe(base)) });
    let (mut ends, mut has_old_hashes) = (None::<[Block; 2]>, false);
    while let Some(block) = blocks.next().await {
        let block = match block {
            Err(error @ StoreError::Storage(_)) => return Err(error.into()),
            Err(damage) => return Ok(Finding::Damaged { base, message: damage.to_string() }),
            Ok(block) => block,
        };
        let is_old = match check_payload(&block) {
            Ok(()) => false,
            Err(_) if fix::repaired(block.clone()).is_ok() => true,
            Err(cause) => return damaged(format!("{cause:#}")),
        };
        // The Go tool was upgraded within this bundle, and `fix` takes none that has a healthy block.
        if ends.is_some() && is_old != has_old_hashes {
            return damaged("only some of its blocks have the old 48-byte hashes".into());
        }
        has_old_hashes = is_old;
        let block = Block { payload: None, ..block };
        ends = Some([ends.map_or_else(|| block.clone(), |[first, _]| first), block]);
    }
    let ends = ends.with_context(|| format!("{} is empty", store.describe(base)))?;
    Ok(Finding::Whole { ends: ends.into(), has_old_hashes })
}

fn check_payload(block: &Block) -> anyhow::Result<()> {
    let payload = payload(block)?;
    let parent_hash = payload.header.map(|header| header.previous_ledger_hash).unwrap_or_default();
    let agrees = payload.number == block.number
        && const_hex::encode(&payload.hash) == block.id
        && const_hex::encode(parent_hash) == block.parent_id;
    ensure!(agrees, "the payload of block {} has another number or hash than the block", block.number);
    Ok(())
}

struct Report<'a, W> {
    out: W,
    store: &'a MergedStore,
    /// The block that should come next. Without a range, the store may start anywhere.
    due: Option<u64>,
    /// The last block of the last whole bundle.
    previous: Option<Block>,
    problems: u64,
    /// The bases of the bundles that must go before they can be redone.
    remove: Vec<u64>,
    redo: Vec<RangeInclusive<u64>>,
}

impl<W: Write> Report<'_, W> {
    fn add(&mut self, finding: Finding) -> anyhow::Result<()> {
        match finding {
            Finding::Stray(message) => self.problem(&message),
            Finding::Damaged { base, message } => {
                self.reach(base)?;
                self.due = Some(base + BUNDLE_BLOCKS);
                self.condemn(base);
                self.problem(&message)
            }
            Finding::Whole { ends, has_old_hashes } => {
                let [first, last] = *ends;
                self.reach(first.number)?;
                if has_old_hashes {
                    let file = self.store.describe(first.number);
                    self.problem(&format!("{file} has the 48-byte hashes that `fix fix-block-hashes` repairs"))?;
                }
                self.due = Some(last.number + 1);
                match self.previous.replace(last) {
                    Some(previous) if previous.number + 1 == first.number && previous.id != first.parent_id => {
                        self.broken_link(&previous, &first)
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    /// Nothing says which side is wrong, so both are redone.
    fn broken_link(&mut self, previous: &Block, next: &Block) -> anyhow::Result<()> {
        self.condemn(bundle_base(previous.number));
        self.condemn(next.number);
        self.problem(&format!(
            "broken link: the parent of block {} in {} is {:?}, but block {} is {:?}",
            next.number,
            self.store.describe(next.number),
            next.parent_id,
            previous.number,
            previous.id
        ))
    }

    /// Notes the hole before block `number`, if there is one.
    fn reach(&mut self, number: u64) -> anyhow::Result<()> {
        let Some(due) = self.due.filter(|due| *due < number) else { return Ok(()) };
        self.must_redo(due..=number - 1);
        self.problem(&format!("hole: blocks {due} to {} are missing", number - 1))
    }

    fn condemn(&mut self, base: u64) {
        if self.remove.last() != Some(&base) {
            self.remove.push(base);
            self.must_redo(base.max(FIRST_LEDGER.into())..=base + BUNDLE_BLOCKS - 1);
        }
    }

    fn must_redo(&mut self, blocks: RangeInclusive<u64>) {
        match self.redo.last_mut() {
            Some(last) if last.end() + 1 >= *blocks.start() => *last = *last.start()..=*blocks.end(),
            _ => self.redo.push(blocks),
        }
    }

    fn problem(&mut self, message: &str) -> anyhow::Result<()> {
        self.problems += 1;
        writeln!(self.out, "- {message}")?;
        Ok(self.out.flush()?)
    }

    fn close(mut self, bundles: u64) -> anyhow::Result<()> {
        for base in self.remove {
            writeln!(self.out, "Remove: {}", self.store.describe(base))?;
        }
        for blocks in self.redo {
            writeln!(self.out, "Redo: {} --stop-block {}", blocks.start(), blocks.end())?;
        }
        writeln!(self.out, "Summary: {bundles} bundles checked, {} problems", self.problems)?;
        ensure!(self.problems == 0, "{} did not pass the check", self.store);
        Ok(())
    }
}
