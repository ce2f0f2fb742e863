//! Storage locations, block stores, and the commands that write and inspect them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod damage;
mod faults;
mod fixture;
mod kills;
mod library;
mod peer;
mod storage;
#[path = "../support/mod.rs"]
mod support;
mod tool_faults;
mod tools;
mod writing;
