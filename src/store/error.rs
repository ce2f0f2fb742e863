//! Why a store could not be read or written.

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
