//! Storage locations, block stores, and the commands that write and inspect them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod storage;
#[path = "../support/mod.rs"]
mod support;
