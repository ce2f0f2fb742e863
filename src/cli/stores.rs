//! The flags that name the block stores, shared by `store` and `serve`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use firestellar::storage::Storage;
use firestellar::store::{BlockStores, MergedStore, OneBlockStore, StoreWriter, Suffix, WriterOptions};

use super::source::Opened;
use super::usage;

/// As in firecore.
pub(super) const DEFAULT_DATA_DIR: &str = "./firehose-data";

#[derive(Args)]
#[command(next_help_heading = "Stores")]
pub(super) struct StoreFlags {
    /// The folder whose storage/ holds the stores, as firecore's does [default: ./firehose-data]
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) data_dir: Option<PathBuf>,

    /// Where bundles are kept: a path, or a file://, s3://, gs:// or az:// URL [default: {data-dir}/storage/merged-blocks]
    #[arg(long, global = true, value_name = "URL")]
    common_merged_blocks_store_url: Option<String>,

    /// Where one-block files are kept [default: {data-dir}/storage/one-blocks]
    #[arg(long, global = true, value_name = "URL")]
    common_one_block_store_url: Option<String>,

    /// Where blocks that are off the chain are kept [default: {data-dir}/storage/forked-blocks]
    #[arg(long, global = true, value_name = "URL")]
    common_forked_blocks_store_url: Option<String>,

    /// Ends the names of the one-block files written, to tell writers apart [default: default]
    #[arg(long, global = true, value_name = "SUFFIX")]
    reader_node_one_block_suffix: Option<Suffix>,

    /// Remove forked blocks once they are this many blocks old [default: 50000]
    #[arg(long, global = true, value_name = "BLOCKS")]
    merger_prune_forked_blocks_after: Option<u64>,
}

impl StoreFlags {
    /// The stores that the flags name, with `default_dir` in place of a missing `--data-dir`.
    pub(super) fn open(&self, default_dir: &Path) -> anyhow::Result<BlockStores> {
        let data_dir = self.data_dir.as_deref().unwrap_or(default_dir);
        if data_dir.to_string_lossy().contains("://") {
            return Err(usage("--data-dir is a folder on disk; URLs go in the --common-*-store-url flags"));
        }
        let data_dir = std::path::absolute(data_dir).with_context(|| format!("--data-dir {}", data_dir.display()))?;
        let open = |url: &Option<String>| {
            let url = url.as_ref().filter(|url| !url.trim().is_empty());
            url.map(|url| open_storage(&in_data_dir(url, &data_dir))).transpose()
        };
        let defaults = BlockStores::in_folder(&data_dir)?;
        let stores = BlockStores {
            merged: open(&self.common_merged_blocks_store_url)?.map_or(defaults.merged, MergedStore::new),
            one_blocks: open(&self.common_one_block_store_url)?.map_or(defaults.one_blocks, OneBlockStore::new),
            forked: open(&self.common_forked_blocks_store_url)?.map_or(defaults.forked, OneBlockStore::new),
        };
        if !stores.are_apart() {
            return Err(usage("the merged, one-block and forked stores each need a place of their own"));
        }
        Ok(stores)
    }

    /// A writer of the range of `opened`. It logs where it starts.
    pub(super) async fn open_writer(&self, stores: BlockStores, opened: &Opened) -> anyhow::Result<StoreWriter> {
        let (source, mut range) = (&opened.source, opened.range);
        if opened.from_latest
            && let Some(first) = StoreWriter::latest_start(&stores).await?
        {
            range.first = first;
        }
        let mut options = WriterOptions::default();
        options.suffix = self.reader_node_one_block_suffix.clone().unwrap_or(options.suffix);
        options.keep_forks_for = self.merger_prune_forked_blocks_after.unwrap_or(options.keep_forks_for);
        let writer = StoreWriter::open(stores.clone(), range, options).await?;
        match writer.missing().first() {
            None => tracing::info!("{stores} holds the range already"),
            Some(gap) if gap.first == range.first => tracing::info!("starting at ledger {}, from {source}", gap.first),
            Some(gap) => tracing::info!("resuming {stores} at ledger {}, from {source}", gap.first),
        }
        Ok(writer)
    }
}

/// Parsed here because clap would repeat a bad location, and with it a key, in its error.
pub(super) fn open_storage(location: &str) -> anyhow::Result<Storage> {
    Storage::open(location).map_err(|error| usage(error.to_string()))
}

/// Fills in firecore's `{data-dir}`. The result is a plain path, since the folder's name may not suit a URL.
fn in_data_dir(url: &str, data_dir: &Path) -> String {
    url.replace("file://{data-dir}", "{data-dir}").replace("{data-dir}", &data_dir.to_string_lossy())
}
