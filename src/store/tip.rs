//! The check that one block follows another.

use std::fmt;

use super::StoreError;
use crate::block::Block;

/// The last block of a run, to which the next must link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Tip {
    pub(super) number: u64,
    pub(super) id: String,
}

impl Tip {
    pub(super) fn of(block: &Block) -> Self {
        Self { number: block.number, id: block.id.clone() }
    }

    pub(super) fn before(block: &Block) -> Self {
        Self { number: block.number.saturating_sub(1), id: block.parent_id.clone() }
    }

    /// Checks that `block`, which is in or bound for `place`, comes next and links to this one.
    pub(super) fn check_child(&self, block: &Block, place: &dyn fmt::Display) -> Result<(), StoreError> {
        self.check_order(block, place)?;
        if block.parent_id == self.id {
            return Ok(());
        }
        let (parent, previous) = (block.parent_id.clone(), self.id.clone());
        Err(StoreError::Link { place: place.to_string(), number: block.number, parent, previous })
    }

    pub(super) fn check_order(&self, block: &Block, place: &dyn fmt::Display) -> Result<(), StoreError> {
        match self.number.saturating_add(1) {
            due if due == block.number => Ok(()),
            due => Err(StoreError::Order { place: place.to_string(), due, found: block.number }),
        }
    }
}
