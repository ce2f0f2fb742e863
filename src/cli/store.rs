//! `store`: one-block files and merged bundles.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use firestellar::source::{LedgerRange, Shard, Source};
use firestellar::store::{BUNDLE_BLOCKS, StoreWriter};
use tokio_util::sync::CancellationToken;

use super::progress::Progress;
use super::source::{RangeArgs, SourceCommand};
use super::stores::{DEFAULT_DATA_DIR, StoreFlags};
use super::usage;

const SHARD_UNIT: NonZeroU32 = NonZeroU32::new(BUNDLE_BLOCKS as u32).unwrap();

#[derive(Args)]
pub(super) struct StoreArgs {
    #[command(subcommand)]
    source: SourceCommand,

    /// Write only part I of N of the range, from 0/N to N-1/N. Parts end on bundle boundaries. Needs --stop-block
    #[arg(long, global = true, value_name = "I/N")]
    pub(super) shard: Option<Shard>,

    #[command(flatten)]
    stores: StoreFlags,

    #[command(flatten)]
    range: RangeArgs,
}

pub(super) async fn run(args: StoreArgs, stop: &CancellationToken) -> anyhow::Result<()> {
    let Some(Some((source, writer))) = stop.run_until_cancelled(prepare(args)).await.transpose()? else {
        return Ok(());
    };
    let total = writer.missing().iter().map(|gap| Some(u64::from(gap.last? - gap.first) + 1)).sum();
    let mut progress = Progress::start(total);
    writer.fill(&*source, stop, |ledger, _| progress.advance(ledger.sequence(), ledger.close_time())).await?;
    progress.finish();
    Ok(())
}

/// `None` for a shard that has no ledgers.
async fn prepare(args: StoreArgs) -> anyhow::Result<Option<(Arc<dyn Source>, StoreWriter)>> {
    let stores = args.stores.open(Path::new(DEFAULT_DATA_DIR))?;
    let mut opened = args.source.open(&args.range).await?;
    if let Some(shard) = args.shard {
        let LedgerRange { first, last } = opened.range;
        let last = last.filter(|_| !opened.from_latest && !args.range.stops_at_latest());
        let last = last
            .ok_or_else(|| usage("--shard needs the same range in every shard: give --stop-block, and not `latest`"))?;
        let Some(share) = shard.share(first..=last, SHARD_UNIT) else {
            tracing::info!("shard {shard} is empty: the range has fewer bundles than there are shards");
            return Ok(None);
        };
        opened.range = LedgerRange { first: *share.start(), last: Some(*share.end()) };
    }
    let writer = args.stores.open_writer(stores, &opened).await?;
    Ok(Some((opened.source, writer)))
}
