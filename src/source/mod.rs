//! A [`Source`] yields verified ledgers. [`read`] holds every source to the same order and link checks.
//!
//! ```
//! use firestellar::source::{self, FileSource, LedgerRange};
//! use futures::TryStreamExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), source::SourceError> {
//! let sample = FileSource::sample(Default::default())?;
//! let mut ledgers = source::read(&sample, LedgerRange { first: 100, last: Some(102) }, None);
//! while let Some(ledger) = ledgers.try_next().await? {
//!     println!("{} has {} transactions", ledger.sequence(), ledger.transactions().len());
//! }
//! # Ok(()) }
//! ```

mod captive_core;
mod datalake;
mod error;
mod file;
mod frames;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod order;
mod prefetch;
mod retry;
mod rpc;
mod search;
mod shard;

use std::fmt;
use std::ops::RangeInclusive;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use self::captive_core::{ArchiveUrl, CoreOptions, CoreSource, InvalidArchiveUrl};
pub use self::datalake::{DataLakeOptions, DataLakeSource, public_lake};
pub use self::error::{SourceError, SourceFault};
pub use self::file::FileSource;
pub use self::order::read;
pub(crate) use self::retry::with_causes;
pub use self::rpc::{InvalidEndpoint, RpcEndpoint, RpcOptions, RpcSource};
pub use self::search::{Bound, InvalidBound};
pub use self::shard::{InvalidShard, Shard};
use crate::ledger::{Checks, Ledger};
use crate::network::Network;

/// The first ledger that has meta. Ledger 1 is the genesis ledger, which nothing closed.
pub const FIRST_LEDGER: u32 = 2;

/// A stream of ledgers. It ends after its first error, and dropping it stops all work behind it.
pub type Ledgers = BoxStream<'static, Result<Ledger<'static>, SourceError>>;

/// The ledgers wanted, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LedgerRange {
    /// The first ledger.
    pub first: u32,
    /// The last ledger. Without one, a file is read to its end and any other source is followed for ever.
    pub last: Option<u32>,
}

impl LedgerRange {
    /// Whether `sequence` lies beyond the range.
    pub fn ends_before(self, sequence: u32) -> bool {
        self.last.is_some_and(|last| last < sequence)
    }
}

/// What every source is told about the ledgers that it should find.
#[derive(Clone, Debug, Default)]
pub struct Expectations {
    /// The network, if the user stated one. Data from another is an error.
    pub network: Option<Network>,
    /// Which hashes of each ledger to check.
    pub checks: Checks,
}

/// Somewhere that ledgers come from. It displays as a name for messages, free of secrets.
#[async_trait]
pub trait Source: fmt::Display + Send + Sync {
    /// The network. Only a file may not know it yet: see [`Ledger::proven_network`].
    fn network(&self) -> Option<&Network>;

    /// Whether starting a stream is cheap, so that many ranges can be read, also at once.
    /// If not, read one range that covers all that is needed.
    fn is_seekable(&self) -> bool {
        false
    }

    /// Whether a range without a last ledger ends where the input does, as a file's does.
    fn is_finite(&self) -> bool {
        false
    }

    /// Whether it may have to wait for ledgers that do not exist yet, as all but files on disk may.
    fn can_be_live(&self) -> bool {
        true
    }

    /// The oldest and the newest ledger that the source has now, if it can tell.
    async fn available(&self) -> Result<Option<RangeInclusive<u32>>, SourceError> {
        Ok(None)
    }

    /// Ledgers from `range.first` or earlier, each valid in itself. Call [`read`] instead, which checks their order.
    ///
    /// `parent` is the hash that the first ledger must link to, for a source that has several copies to choose from.
    fn stream(&self, range: LedgerRange, parent: Option<[u8; 32]>) -> Ledgers;
}

/// Runs a blocking producer on its own thread, a little ahead of the stream that it feeds.
/// `send` returns false once the stream is dropped.
fn from_thread(
    produce: impl FnOnce(&dyn Fn(Result<Ledger<'static>, SourceError>) -> bool) + Send + 'static,
) -> Ledgers {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
    std::thread::spawn(move || produce(&|item| sender.blocking_send(item).is_ok()));
    Box::pin(futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}
