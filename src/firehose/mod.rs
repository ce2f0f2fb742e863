//! The Firehose server. Feeds push live blocks into the [`Hub`], a [`History`] holds the older ones, and [`serve`]
//! answers clients from both as one chain.
//!
//! ```
//! use firestellar::block::Block;
//! use firestellar::firehose::{self, Hub, Settings};
//! use firestellar::source::{self, FileSource, LedgerRange};
//! use futures::TryStreamExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let hub = Hub::new(500);
//! let sample = FileSource::sample(Default::default())?;
//! let mut ledgers = source::read(&sample, LedgerRange { first: 2, last: Some(20) }, None);
//! while let Some(ledger) = ledgers.try_next().await? {
//!     hub.publish(Block::from(&ledger));
//! }
//!
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let stop = tokio_util::sync::CancellationToken::new();
//! # stop.cancel();
//! firehose::serve(vec![listener], hub, Vec::new(), Settings::default(), &stop).await?;
//! # Ok(()) }
//! ```

mod call;
mod chain;
mod consul;
mod cursor;
mod filter;
mod follow;
mod forkdb;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod history;
mod hub;
mod message;
mod relayer;
mod server;
mod service;
mod settings;
mod steps;
mod survey;
mod transport;

pub use self::history::{History, HistoryError, HistoryStream, LakeHistory, RecentBlock};
pub use self::hub::Hub;
pub use self::server::{ServeError, serve};
pub use self::settings::{Consul, Relayers, Secret, Settings, Tls};

/// A client's text, fit for a message or a log line.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(100).collect::<String>())
}
