//! The live buffer. Feeds push blocks in, and each stream reads at its own pace: nothing is queued per client.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::cursor::BlockRef;
use super::forkdb::ForkDb;
use super::message::SharedBlock;
use crate::block::Block;

/// No Stellar network closes ledgers faster. A block that would have needed it is from another network.
const MIN_CLOSE_MILLIS: u64 = 100;

/// A writer stores blocks after it has published them, and several bundles at once. This is how far it may lag.
const STORING_TIME: Duration = Duration::from_secs(30);

/// The newest blocks, in memory. Clones share them.
#[derive(Clone)]
pub struct Hub(Arc<watch::Sender<State>>);

pub(super) struct State {
    pub(super) blocks: ForkDb,
    /// When the head last moved.
    advanced: Instant,
    /// When a live feed last moved it.
    fed: Option<Instant>,
    /// When a feed gave the hub its first block, which may have been in mid-chain.
    joined: Option<Instant>,
    /// The blocks that the hub has left behind lately, by the second.
    left: VecDeque<(Range<u64>, Instant)>,
}

/// Where a block of the chain is.
pub(super) enum Place {
    Here {
        block: SharedBlock,
        lib: Option<BlockRef>,
    },
    /// In history, which may be read up to `lib`.
    Below {
        lib: u64,
    },
    Ahead,
}

impl Hub {
    /// A hub that keeps the newest `blocks` blocks, or as many as fit in 256 MiB.
    pub fn new(blocks: usize) -> Self {
        let state = State {
            blocks: ForkDb::new(blocks),
            advanced: Instant::now(),
            fed: None,
            joined: None,
            left: VecDeque::new(),
        };
        Self(Arc::new(watch::Sender::new(state)))
    }

    /// Takes a live block of any branch, in any order. Repeats are dropped.
    pub fn push(&self, block: Block) {
        if self.head().is_none() {
            self.0.send_modify(|state| state.joined = Some(Instant::now()));
        }
        self.update(true, |blocks| blocks.push(block.into()));
    }

    /// Takes the next block of a source that is known to be on the chain, even if it begins above the head.
    pub fn publish(&self, block: Block) {
        self.update(true, |blocks| {
            leap_to(blocks, block.number);
            blocks.push(block.into());
        });
    }

    /// Declares the head final, for when no block will follow to prove it.
    pub fn finalize_head(&self) {
        self.update(false, |blocks| {
            if let Some(head) = blocks.head().cloned() {
                blocks.finalize(head.number, &head.id);
            }
        });
    }

    /// Takes a block from history. With `leap`, the head need not be its parent.
    pub(super) fn restore(&self, block: Block, is_final: bool, leap: bool) {
        self.update(false, |blocks| {
            let block = SharedBlock::from(block);
            if leap {
                leap_to(blocks, block.number);
            }
            blocks.push(block.clone());
            if is_final {
                blocks.finalize(block.number, &block.id);
            }
        });
    }

    /// Gives up on the blocks that are missing above the head and goes on after them, unless what follows cannot be
    /// this chain. A stream that needs them gets them from history or fails; it never skips them.
    pub(super) fn cross_gap(&self) -> Result<(), String> {
        let (mut outcome, mut resumed_at) = (Ok(()), None);
        self.update(false, |blocks| {
            let (Some(root), Some(head), Some(lib)) = (blocks.unlinked_root(), blocks.head(), blocks.lib()) else {
                return;
            };
            let seconds = |block: &Block| block.timestamp.map_or(0, |time| time.seconds.unsigned_abs());
            let millis = seconds(&root).saturating_sub(seconds(head)).saturating_add(1).saturating_mul(1000);
            if root.number <= lib.number.saturating_add(1)
                || root.number.saturating_sub(head.number) > millis / MIN_CLOSE_MILLIS
            {
                let (root, head) = (BlockRef::of(&root), BlockRef::of(head));
                outcome = Err(format!("block {root} cannot follow the head, {head}: it is from another network"));
                return;
            }
            tracing::warn!("nothing links the head, {}, to block {}; going on from there", head.number, root.number);
            resumed_at = Some(root.number);
            blocks.restart_at(root.number);
        });
        // History has had its time for those.
        self.0.send_if_modified(|state| {
            state.left.retain(|(left, _)| Some(left.end) != resumed_at);
            false
        });
        outcome
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&ForkDb) -> T) -> T {
        read(&self.0.borrow().blocks)
    }

    pub(super) fn head(&self) -> Option<u64> {
        self.read(|blocks| blocks.head().map(|head| head.number))
    }

    pub(super) fn place_of(&self, number: u64) -> Place {
        self.read(|blocks| match (blocks.at(number), blocks.lib()) {
            (Some(block), lib) => Place::Here { block: block.clone(), lib: lib.cloned() },
            (None, Some(lib)) if number <= lib.number => Place::Below { lib: lib.number },
            (None, _) => Place::Ahead,
        })
    }

    /// The lowest block at or above `from` that has left the hub so lately that history may still be to get it.
    pub(super) fn lowest_in_transit(&self, from: u64) -> Option<u64> {
        let state = self.0.borrow();
        let lately = state.left.iter().find(|(left, at)| from < left.end && at.elapsed() < STORING_TIME);
        lately.map(|(left, _)| left.start.max(from))
    }

    /// Waits until `holds` is true of the blocks.
    pub(super) async fn until(&self, holds: impl Fn(&ForkDb) -> bool) {
        // The sender is `self`, so the channel cannot close.
        _ = self.0.subscribe().wait_for(|state| holds(&state.blocks)).await;
    }

    pub(super) fn since_advance(&self) -> Duration {
        self.0.borrow().advanced.elapsed()
    }

    pub(super) fn has_joined_within(&self, time: Duration) -> bool {
        self.0.borrow().joined.is_some_and(|joined| joined.elapsed() < time)
    }

    pub(super) fn was_fed_within(&self, time: Duration) -> bool {
        self.0.borrow().fed.is_some_and(|fed| fed.elapsed() < time)
    }

    /// Wakes the streams only if the head or the last final block moved.
    fn update(&self, is_live: bool, change: impl FnOnce(&mut ForkDb)) {
        let ends = |blocks: &ForkDb| (blocks.head().map(|head| BlockRef::of(head)), blocks.lib().cloned());
        self.0.send_if_modified(|state| {
            let (before, lowest) = (ends(&state.blocks), state.blocks.lowest());
            change(&mut state.blocks);
            if let Some((from, to)) = lowest.zip(state.blocks.lowest()).filter(|(from, to)| from < to) {
                state.leave(from..to);
            }
            let after = ends(&state.blocks);
            if let Some(head) = state.blocks.head().filter(|_| before.0 != after.0) {
                state.advanced = Instant::now();
                state.fed = if is_live { Some(state.advanced) } else { state.fed };
                metrics::gauge!("firestellar_serve_head_block").set(head.number as f64);
                let closed = head.timestamp.unwrap_or_default().seconds;
                metrics::gauge!("firestellar_serve_head_time_seconds").set(closed as f64);
            }
            before != after
        });
    }
}

impl State {
    fn leave(&mut self, blocks: Range<u64>) {
        self.left.retain(|(_, at)| at.elapsed() < STORING_TIME);
        match self.left.back_mut() {
            Some((left, at)) if left.end == blocks.start && at.elapsed().as_secs() == 0 => left.end = blocks.end,
            _ => self.left.push_back((blocks, Instant::now())),
        }
    }
}

fn leap_to(blocks: &mut ForkDb, number: u64) {
    if blocks.head().is_some_and(|head| head.number.saturating_add(1) < number) {
        blocks.restart_at(number);
    }
}
