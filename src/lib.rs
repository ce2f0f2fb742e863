//! Stellar ledgers to Firehose blocks, a Firehose gRPC stream and typed tables.
//!
//! A *source* yields verified [ledgers](ledger::Ledger) in order. A ledger becomes a *block* or *rows*.

#[cfg(feature = "full")]
pub mod block;
#[cfg(feature = "full")]
pub mod export;
pub mod extract;
#[cfg(feature = "full")]
pub mod firehose;
pub mod ledger;
mod memory;
pub mod network;
#[cfg(feature = "full")]
pub mod source;
#[cfg(feature = "full")]
pub mod storage;
#[cfg(feature = "full")]
pub mod store;

pub use stellar_xdr;
