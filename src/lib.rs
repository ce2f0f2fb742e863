//! Stellar ledgers to Firehose blocks, a Firehose gRPC stream and typed tables.
//!
//! A *source* yields verified [ledgers](ledger::Ledger) in order. A ledger becomes a *block* or *rows*.

pub mod ledger;
pub mod network;

pub use stellar_xdr;
