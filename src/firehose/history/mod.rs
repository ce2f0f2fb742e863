//! Everything below the live buffer sits behind [`History`]: block stores, and data lakes converted on the fly.

mod lake;
mod stores;

use std::fmt;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use self::lake::LakeHistory;
use crate::block::Block;

/// A failure to read history. It names the file or endpoint and holds no secret, since clients see it.
pub type HistoryError = Box<dyn std::error::Error + Send + Sync>;

/// A stream that ends after its first error.
pub type HistoryStream<T> = BoxStream<'static, Result<T, HistoryError>>;

/// One of the newest blocks of a history.
#[derive(Clone, Debug)]
pub struct RecentBlock {
    /// The block.
    pub block: Block,
    /// Whether the place where it is kept proves it final.
    pub is_final: bool,
}

/// Somewhere that past blocks are kept. It displays as a name for messages, free of secrets.
#[async_trait]
pub trait History: fmt::Display + Send + Sync {
    /// The lowest block at or above `from` that it holds.
    async fn lowest(&self, from: u64) -> Result<Option<u64>, HistoryError>;

    /// The highest block that it holds, if that is at or above `from`.
    async fn highest(&self, from: u64) -> Result<Option<u64>, HistoryError>;

    /// The chain's blocks from `first` to `last`, which the caller knows to be final. It ends at the first that it lacks.
    fn read(&self, first: u64, last: u64) -> HistoryStream<Block>;

    /// The blocks of every branch from `first` to `last`, lowest first. Some may be missing.
    fn recent(&self, first: u64, last: u64) -> HistoryStream<RecentBlock>;

    /// A block that need not be on the chain.
    async fn forked(&self, number: u64, id: &str) -> Result<Option<Block>, HistoryError>;
}
