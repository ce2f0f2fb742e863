//! Commands that inspect and repair block stores. Most are the Go tool's, with its names and arguments.

mod check;
mod compare;
mod decode;
mod difference;
mod fix;
mod range;

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use clap::Subcommand;
use firestellar::block::Block;
use firestellar::block::proto::stellar;
use firestellar::store::MergedStore;
use prost::Message;
use tokio_util::sync::CancellationToken;

use super::stores::open_storage;

#[derive(Subcommand)]
pub(super) enum Tool {
    /// Print merged blocks as JSON, with their transactions decoded
    #[command(name = "tool-decode-block", display_order = 100)]
    Decode(decode::DecodeArgs),
    /// Report a merged store's holes, broken links and damaged files, and the ranges to redo
    #[command(name = "tool-check-merged-blocks", display_order = 101)]
    Check(check::CheckArgs),
    /// Compare two stores over a range of blocks
    #[command(name = "tool-compare-merged-blocks", display_order = 102)]
    CompareStores(compare::StoresArgs),
    /// Compare a stored block with the same ledger from an RPC server
    #[command(name = "tool-compare-fetcher-blocks", display_order = 103)]
    CompareFetched(compare::FetchedArgs),
    /// Repair stores
    #[command(subcommand, display_order = 104, disable_help_subcommand = true)]
    Fix(Fix),
}

#[derive(Subcommand)]
pub(super) enum Fix {
    /// Copy bundles written by the Go tool before v1.1.0, repairing their 48-byte hashes
    FixBlockHashes(fix::FixArgs),
}

pub(super) async fn run(tool: Tool, stop: &CancellationToken) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    let work = async {
        match tool {
            Tool::Decode(args) => decode::run(args, &mut out).await,
            Tool::Check(args) => check::run(args, &mut out).await,
            Tool::CompareStores(args) => compare::stores(args, &mut out).await,
            Tool::CompareFetched(args) => compare::fetched(args, &mut out).await,
            Tool::Fix(Fix::FixBlockHashes(args)) => fix::run(args).await,
        }
    };
    // Success would pass for a verdict on the whole range.
    let outcome = stop.run_until_cancelled(work).await.context("stopped before the end").flatten();
    let flushed = out.flush().context("cannot write to stdout");
    outcome.and(flushed)
}

fn open_merged(location: &str) -> anyhow::Result<MergedStore> {
    open_storage(location).map(MergedStore::new)
}

fn payload_bytes(block: &Block) -> bytes::Bytes {
    block.payload.as_ref().map(|payload| payload.value.clone()).unwrap_or_default()
}

fn payload(block: &Block) -> anyhow::Result<stellar::Block> {
    stellar::Block::decode(payload_bytes(block)).with_context(|| format!("block {}: bad payload", block.number))
}

fn with_payload(mut block: Block, payload: &stellar::Block) -> Block {
    block.payload.get_or_insert_default().value = payload.encode_to_vec().into();
    block
}
