//! `fix fix-block-hashes`. Before v1.1.0 the Go tool decoded hexadecimal hashes as base64, which can be undone.

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use clap::Args;
use firestellar::block::Block;
use firestellar::store::{BUNDLE_BLOCKS, BundleWriter, MergedStore, bundle_base};
use futures::{StreamExt, TryStreamExt, future, stream};

use super::range::{BlockRange, RANGE_HELP};
use super::{open_merged, payload, with_payload};
use crate::cli::stores::open_storage;
use crate::cli::usage;

const BUNDLES_AT_ONCE: usize = 2;

#[derive(Args)]
pub(in crate::cli) struct FixArgs {
    /// The merged store to read: a path or a URL
    src_store: String,

    /// The merged store to write
    dest_store: String,

    #[arg(help = RANGE_HELP)]
    block_range: BlockRange,

    /// The chain's first block, where the range may start even inside a bundle
    #[arg(long, value_name = "BLOCK", default_value_t = 0)]
    common_first_streamable_block: u64,
}

pub(super) async fn run(args: FixArgs) -> anyhow::Result<()> {
    let (source, target) = (open_merged(&args.src_store)?, open_storage(&args.dest_store)?);
    let BlockRange { first, last } = args.block_range;
    if first != bundle_base(first) && first != args.common_first_streamable_block {
        return Err(usage(format!(
            "the range must start at a multiple of {BUNDLE_BLOCKS}, or with --common-first-streamable-block={first}"
        )));
    }
    let end = bundle_base(last) + BUNDLE_BLOCKS - 1;
    if last < end {
        tracing::info!("going on to block {end}, since a bundle is written whole");
    }
    target.sweep().await?;
    let target = MergedStore::new(target);
    let bases = stream::iter((bundle_base(first)..=end).step_by(BUNDLE_BLOCKS as usize));
    let copies = bases.map(|base| copy_bundle(&source, &target, base.max(first))).buffered(BUNDLES_AT_ONCE);
    copies.try_collect::<()>().await?;
    tracing::info!("blocks {first} to {end} are repaired in {target}");
    Ok(())
}

async fn copy_bundle(source: &MergedStore, target: &MergedStore, first: u64) -> anyhow::Result<()> {
    let blocks = source.bundle(first).await?.with_context(|| format!("{} is missing", source.describe(first)))?;
    let mut blocks = blocks.try_filter(|block| future::ready(block.number >= first));
    let mut bundle = None::<BundleWriter>;
    while let Some(block) = blocks.try_next().await? {
        let block = repaired(block).with_context(|| source.describe(first))?;
        match &mut bundle {
            Some(bundle) => bundle.push(block).await?,
            None => bundle = Some(BundleWriter::start(target, block).await?),
        }
    }
    if let Some(bundle) = bundle
        && !bundle.finish().await?
        && target.first_of_bundle(first).await?.is_some_and(|held| repaired(held).is_ok())
    {
        bail!(
            "{} exists with broken hashes, and is not overwritten: repair into another store",
            target.describe(first)
        );
    }
    Ok(())
}

/// `block` with its payload's hashes repaired. They must then be its id and its parent's.
pub(super) fn repaired(block: Block) -> anyhow::Result<Block> {
    let repair = |broken: &Bytes, id: &str| -> anyhow::Result<Bytes> {
        ensure!(const_hex::encode(broken) != id, "block {} is healthy: its hashes need no repair", block.number);
        let hash = const_hex::decode_to_array::<_, 32>(base64_simd::STANDARD.encode_to_string(broken));
        let hash = hash.ok().filter(|hash| const_hex::encode(hash) == id);
        let hash = hash.with_context(|| format!("block {}: a repaired hash is not the id {id:?}", block.number))?;
        Ok(Bytes::copy_from_slice(&hash))
    };
    let mut payload = payload(&block)?;
    payload.hash = repair(&payload.hash, &block.id)?;
    let header = payload.header.get_or_insert_default();
    header.previous_ledger_hash = repair(&header.previous_ledger_hash, &block.parent_id)?;
    Ok(with_payload(block, &payload))
}
