//! Why a store could not be read or written.

use std::fmt;

use crate::block::Block;
use crate::source::SourceError;
use crate::storage::StorageError;

/// A failure, with the file or store where it happened. It holds no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum StoreError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("{file} is damaged: {cause}")]
    Damaged { file: String, cause: String },
    #[error("{file} is not named as a file of this store, and would stop firecore's merger: move it elsewhere")]
    Stray { file: String },
    #[error("{place}: the parent of block {number} is {parent:?}, but the block before it is {previous:?}")]
    Link { place: String, number: u64, parent: String, previous: String },
    #[error("{place} holds another chain: {cause}. It is from another network, or from before this one was reset")]
    OtherChain { place: String, cause: String },
    #[error("{place}: block {due} was due, but block {found} came")]
    Order { place: String, due: u64, found: u64 },
    #[error("a write did not finish: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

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
