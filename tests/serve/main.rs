//! The `firehose` module and the `serve` verb.
#![allow(unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod client;
mod filters;
mod forks;
mod library;
mod protocols;
mod streams;
