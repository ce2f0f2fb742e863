//! The `fetch` verb, and through it the sources `captive-core`, `rpc`, `file` and `sample`.
#![allow(unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod blocks;
mod captive_core;
mod command_line;
mod core_config;
mod cursor;
mod files;
mod fixture;
mod limits;
mod peer;
mod rpc;
