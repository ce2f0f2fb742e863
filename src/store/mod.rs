//! Block stores in firecore's layout. The *merged* store holds *bundles* of 100 final blocks. The *one-block* store
//! holds the newest blocks, a file each, and the *forked* store those that the chain left behind.
//! [`BlockStores`] reads them as one chain, and a [`StoreWriter`] adds what they lack.
//!
//! ```
//! use firestellar::source::{FileSource, LedgerRange};
//! use firestellar::store::{BlockStores, StoreWriter, WriterOptions};
//! use futures::TryStreamExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let data_dir = folder.path();
//! let stores = BlockStores::in_folder(data_dir)?;
//! let range = LedgerRange { first: 2, last: Some(120) };
//! let writer = StoreWriter::open(stores.clone(), range, WriterOptions::default()).await?;
//! let stop = tokio_util::sync::CancellationToken::new();
//! writer.fill(&FileSource::sample(Default::default())?, &stop, |_ledger, _block| {}).await?;
//!
//! let blocks: Vec<_> = stores.read(95, 105).try_collect().await?;
//! assert_eq!(blocks.len(), 11);
//! # Ok(()) }
//! ```

mod dbin;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod listing;
mod merged;
mod one_block;
mod seal;
mod stores;
mod tip;
mod writer;

pub use self::dbin::MAX_BLOCK_BYTES;
pub use self::error::StoreError;
pub use self::merged::{BUNDLE_BLOCKS, BundleWriter, MergedStore, bundle_base};
pub use self::one_block::{OneBlockFile, OneBlockStore, Suffix};
pub use self::stores::BlockStores;
pub use self::writer::{StoreWriter, WriterOptions};

/// A stream that ends after its first error.
pub type StoreStream<T> = futures::stream::BoxStream<'static, Result<T, StoreError>>;

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// How many one-block files are read or written at once.
const FILES_AT_ONCE: usize = 8;
