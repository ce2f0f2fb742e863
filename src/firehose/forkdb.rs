//! The newest blocks of every branch, and which branch is the chain.
//!
//! The chain is the highest branch that contains the last final block. Of two equally high, the first one stays.

use std::collections::{BTreeMap, VecDeque};

use super::cursor::BlockRef;
use super::message::SharedBlock;
use crate::block::Block;

/// The payloads of the chain's final blocks stay under this, whatever their number.
const MAX_CHAIN_BYTES: usize = 256 << 20;

/// Limits on the blocks that are off the chain or wait for their parent.
const MAX_ASIDE_BLOCKS: usize = 256;
const MAX_ASIDE_BYTES: usize = 128 << 20;

pub(super) struct ForkDb {
    /// Linked and consecutive, up to the head.
    chain: VecDeque<SharedBlock>,
    chain_bytes: usize,
    /// On the chain, or the parent of its first block. Unset only while the chain is empty.
    lib: Option<BlockRef>,
    aside: BTreeMap<(u64, String), SharedBlock>,
    kept_blocks: usize,
}

impl ForkDb {
    pub(super) fn new(kept_blocks: usize) -> Self {
        Self { chain: VecDeque::new(), chain_bytes: 0, lib: None, aside: BTreeMap::new(), kept_blocks }
    }

    pub(super) fn head(&self) -> Option<&SharedBlock> {
        self.chain.back()
    }

    pub(super) fn lowest(&self) -> Option<u64> {
        self.chain.front().map(|block| block.number)
    }

    pub(super) fn lib(&self) -> Option<&BlockRef> {
        self.lib.as_ref()
    }

    /// The chain's block of this number.
    pub(super) fn at(&self, number: u64) -> Option<&SharedBlock> {
        self.chain.get(usize::try_from(number.checked_sub(self.lowest()?)?).ok()?)
    }

    /// A block of any branch.
    pub(super) fn find(&self, number: u64, id: &str) -> Option<&SharedBlock> {
        self.at(number).filter(|block| block.id == id).or_else(|| self.aside.get(&(number, id.to_owned())))
    }

    /// The highest block that is above the head and does not link to it.
    pub(super) fn unlinked(&self) -> Option<&SharedBlock> {
        self.aside.values().next_back().filter(|block| self.head().is_none_or(|head| head.number < block.number))
    }

    /// Takes a block in any order. Repeats, and blocks at or below the last final one, are dropped.
    pub(super) fn push(&mut self, block: SharedBlock) {
        let is_settled = self.lib.as_ref().is_some_and(|lib| block.number <= lib.number);
        if is_settled || self.find(block.number, &block.id).is_some() {
            return;
        }
        self.set_aside(block);
        self.settle();
    }

    /// Makes a block final and its branch the chain, if it links.
    pub(super) fn finalize(&mut self, number: u64, id: &str) {
        if let Some(block) = self.aside.get(&(number, id.to_owned())) {
            let branch = self.branch(block);
            self.adopt(branch);
        }
        if self.at(number).is_some_and(|block| block.id == id) {
            self.raise_lib(number);
        }
        self.settle();
    }

    /// Forgets the chain, and all else below `number`.
    pub(super) fn restart_at(&mut self, number: u64) {
        self.aside.retain(|(aside, _), _| *aside >= number);
        (self.chain, self.chain_bytes, self.lib) = (VecDeque::new(), 0, None);
        self.settle();
    }

    /// The lowest block of the branch that [`unlinked`](Self::unlinked) ends.
    pub(super) fn unlinked_root(&self) -> Option<SharedBlock> {
        self.branch(self.unlinked()?).pop_front()
    }

    fn set_aside(&mut self, block: SharedBlock) {
        self.aside.insert((block.number, block.id.clone()), block);
    }

    /// `tip` and as many of its ancestors as are set aside, oldest first.
    fn branch(&self, tip: &SharedBlock) -> VecDeque<SharedBlock> {
        let parent = |block: &&SharedBlock| self.aside.get(&(block.number.checked_sub(1)?, block.parent_id.clone()));
        let mut branch: VecDeque<_> = std::iter::successors(Some(tip), parent).cloned().collect();
        branch.make_contiguous().reverse();
        branch
    }

    fn settle(&mut self) {
        let head = self.head().map(|head| head.number);
        let higher = self.aside.values().rev().take_while(|block| Some(block.number) > head);
        if let Some(branch) = higher.map(|tip| self.branch(tip)).find(|branch| self.can_adopt(branch)) {
            self.adopt(branch);
        }
        self.trim();
    }

    /// A first branch must reach down to the block that its tip proves final. Any later one must keep that of the chain.
    fn can_adopt(&self, branch: &VecDeque<SharedBlock>) -> bool {
        let (Some(root), Some(tip)) = (branch.front(), branch.back()) else { return false };
        let junction = BlockRef::parent_of(root);
        match &self.lib {
            None => junction.number <= tip.lib_num,
            Some(lib) if junction.number <= lib.number => junction == *lib,
            Some(_) => self.at(junction.number).is_some_and(|block| block.id == junction.id),
        }
    }

    fn adopt(&mut self, branch: VecDeque<SharedBlock>) {
        let Some(root) = branch.front().filter(|_| self.can_adopt(&branch)) else { return };
        self.lib.get_or_insert_with(|| BlockRef::parent_of(root));
        while let Some(dropped) = self.chain.pop_back_if(|block| block.number >= root.number) {
            self.chain_bytes -= dropped.payload().len();
            self.set_aside(dropped);
        }
        let proven_final = branch.iter().map(|block: &SharedBlock| block.lib_num.min(block.number)).max();
        for block in branch {
            self.aside.remove(&(block.number, block.id.clone()));
            self.chain_bytes += block.payload().len();
            self.chain.push_back(block);
        }
        self.raise_lib(proven_final.unwrap_or_default());
    }

    fn raise_lib(&mut self, number: u64) {
        let is_higher = |block: &&SharedBlock| self.lib.as_ref().is_none_or(|lib| lib.number < block.number);
        if let Some(block) = self.at(number).filter(is_higher) {
            self.lib = Some(BlockRef::of(block));
        }
    }

    fn trim(&mut self) {
        let lib = self.lib.as_ref().map_or(0, |lib| lib.number);
        let is_old = |block: &Block| block.number < lib;
        while (self.chain.len() > self.kept_blocks || self.chain_bytes > MAX_CHAIN_BYTES)
            && let Some(dropped) = self.chain.pop_front_if(|block| is_old(block))
        {
            self.chain_bytes -= dropped.payload().len();
        }

        let lowest = self.lowest().unwrap_or_default();
        self.aside.retain(|(number, _), _| *number >= lowest);
        while self.aside.len() > MAX_ASIDE_BLOCKS
            || self.aside.values().map(|block| block.payload().len()).sum::<usize>() > MAX_ASIDE_BYTES
        {
            // Old forks go first, then the blocks that are furthest from linking.
            match self.aside.first_entry().filter(|entry| is_old(entry.get())) {
                Some(oldest) => _ = oldest.remove(),
                None => _ = self.aside.pop_last(),
            }
        }
    }
}
