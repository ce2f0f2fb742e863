//! The `firehose` module and the `serve` verb.
#![allow(unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod binary;
mod client;
mod clients;
mod command;
mod faults;
mod filters;
mod forks;
mod library;
mod limits;
mod long;
mod peer;
mod protocols;
mod replicas;
mod stores;
mod streams;
