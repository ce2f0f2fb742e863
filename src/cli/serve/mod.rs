//! `serve`: the Firehose API over the stores, a lake and live blocks, which come from a source or from relayers.

mod listen;
mod settings;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use firestellar::firehose::{self, History, Hub, LakeHistory};
use firestellar::network::{KnownNetwork, Network};
use firestellar::source::{self, DataLakeOptions, DataLakeSource, Expectations, Source};
use firestellar::store::BlockStores;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use self::settings::ServerArgs;
use super::progress::Progress;
use super::source::{Opened, RangeArgs, SourceCommand};
use super::stores::{DEFAULT_DATA_DIR, StoreFlags, open_storage};
use super::usage;

#[derive(Args)]
pub(super) struct ServeArgs {
    /// Without one, it is a replica, which writes nothing
    #[command(subcommand)]
    source: Option<SourceCommand>,

    /// Where to listen: host:port, or :port for every interface. Repeatable
    #[arg(long, global = true, value_name = "ADDR", value_delimiter = ',', value_parser = listen::address)]
    #[arg(default_value = "127.0.0.1:10015", alias = "firehose-grpc-listen-addr")]
    listen: Vec<String>,

    /// Make the blocks that the stores lack from this data lake: a path, a URL, or `public` for the network's own
    #[arg(long, global = true, value_name = "URL")]
    history_lake: Option<String>,

    /// How many of the newest blocks stay in memory, within 256 MiB
    #[arg(long, global = true, value_name = "N", default_value_t = 500)]
    live_blocks: usize,

    #[command(flatten)]
    server: ServerArgs,

    #[command(flatten)]
    stores: StoreFlags,

    #[command(flatten)]
    range: RangeArgs,
}

pub(super) async fn run(args: ServeArgs, stop: &CancellationToken) -> anyhow::Result<()> {
    if args.source.is_none() && args.range.stop_block.is_some() {
        return Err(usage("--stop-block needs a source"));
    }
    let mut settings = args.server.settings()?;
    let is_demo = matches!(args.source, Some(SourceCommand::Sample(_))) && args.stores.data_dir.is_none();
    let scratch = is_demo.then(tempfile::tempdir).transpose().context("cannot make a temporary folder")?;
    let stores = args.stores.open(scratch.as_ref().map_or(Path::new(DEFAULT_DATA_DIR), |folder| folder.path()))?;
    let listeners = listen::bind(&args.listen, &settings).await?;

    let mut histories: Vec<Arc<dyn History>> = vec![Arc::new(stores.clone())];
    let open = async {
        let opened = OptionFuture::from(args.source.map(|source| source.open(&args.range))).await.transpose()?;
        let stated = args.range.expectations()?;
        settings.network = opened.as_ref().and_then(|opened| opened.source.network().cloned()).or(stated.network);
        if let Some(url) = &args.history_lake {
            let lake = open_lake(url, Expectations { network: settings.network.take(), ..stated }).await?;
            settings.network = lake.network().cloned();
            histories.push(Arc::new(LakeHistory::new(Arc::new(lake))));
        }
        anyhow::Ok(opened)
    };
    let Some(opened) = stop.run_until_cancelled(open).await.transpose()? else { return Ok(()) };

    // Blocks keep coming while the server drains, and a source that fails drains the server.
    let (hub, stop_serving, stop_reading) = (Hub::new(args.live_blocks), stop.child_token(), CancellationToken::new());
    let serve = async {
        let _stop_reading = stop_reading.drop_guard_ref();
        firehose::serve(listeners, hub.clone(), histories, settings, &stop_serving).await
    };
    let read = async {
        let Some(opened) = opened else { return Ok(()) };
        store_and_publish(opened, &args.stores, stores, &hub, &stop_reading)
            .await
            .inspect_err(|_| stop_serving.cancel())
    };
    let (served, read) = tokio::join!(serve, read);
    read.and(served.map_err(Into::into))
}

async fn store_and_publish(
    opened: Opened,
    flags: &StoreFlags,
    stores: BlockStores,
    hub: &Hub,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let Some(writer) = stop.run_until_cancelled(flags.open_writer(stores, &opened)).await.transpose()? else {
        return Ok(());
    };
    let mut progress = Progress::start(None);
    let filled = writer.fill(&*opened.source, stop, |ledger, block| {
        hub.publish(block.clone());
        progress.advance(ledger.sequence(), ledger.close_time());
    });
    filled.await?;
    progress.finish();
    if !stop.is_cancelled() {
        hub.finalize_head();
        tracing::info!("the source has ended; still serving");
    }
    Ok(())
}

async fn open_lake(url: &str, mut expectations: Expectations) -> anyhow::Result<DataLakeSource> {
    let storage = if url.trim().eq_ignore_ascii_case("public") {
        let network: &Network = expectations.network.get_or_insert(KnownNetwork::Mainnet.into());
        source::public_lake(network, Default::default())
            .await?
            .ok_or_else(|| usage(format!("{network} has no public lake")))?
    } else {
        open_storage(url)?
    };
    Ok(DataLakeSource::open(storage, DataLakeOptions::default(), expectations).await?)
}
