//! The flags that choose a source and a range, shared by every verb.

mod captive_core;
mod datalake;
mod rpc;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand, ValueEnum};
use firestellar::ledger::Checks;
use firestellar::network::{KnownNetwork, Network};
use firestellar::source::{Bound, Expectations, FIRST_LEDGER, FileSource, LedgerRange, Source};
use futures::future::OptionFuture;

use super::usage;

#[derive(Subcommand)]
#[command(subcommand_help_heading = "Sources", subcommand_value_name = "SOURCE", disable_help_subcommand = true)]
pub(super) enum SourceCommand {
    /// Run stellar-core, which replays the history archives and follows the network
    CaptiveCore(captive_core::CoreArgs),
    /// Read from Stellar RPC servers, which keep about a week of ledgers
    Rpc(rpc::RpcArgs),
    /// Read from a data lake: the public one, which has every ledger, or your own
    Datalake(datalake::DataLakeArgs),
    /// Read files of ledgers: framed streams, batches or single ledgers; raw or base64; plain, zstd or gzip
    File {
        /// The files, in any order, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,

        #[command(flatten)]
        start: FileStart,
    },
    /// Read the built-in chain: ledgers 2 to 330 of a private network
    Sample(FileStart),
}

#[derive(Args)]
pub(super) struct FileStart {
    /// The first ledger wanted [default: the input's first]
    #[arg(long, value_name = "LEDGER")]
    start_block: Option<u32>,
}

/// The flags that every source takes.
#[derive(Args)]
#[command(next_help_heading = "Range and network")]
pub(super) struct RangeArgs {
    /// The last ledger wanted; for datalake and rpc also `latest`, or a UTC date or time [default: the end of a file; other sources follow the network]
    #[arg(long, global = true, value_name = "LEDGER")]
    pub(super) stop_block: Option<Bound>,

    /// The network that the ledgers must be from [default: the source's own; testnet for captive-core]
    #[arg(long, global = true, ignore_case = true)]
    network: Option<NetworkName>,

    /// The passphrase of the network, for one that has no name
    #[arg(long, global = true, value_name = "PASSPHRASE")]
    network_passphrase: Option<String>,

    /// Do not check the hashes of headers, transaction sets and results. Order and links are still checked
    #[arg(long, global = true)]
    skip_hash_checks: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum NetworkName {
    #[value(alias = "pubnet")]
    Mainnet,
    Testnet,
    Futurenet,
    /// The one that the passphrase names
    Custom,
}

/// A source, ready to be read, and the ledgers that the user wants from it.
pub(super) struct Opened {
    pub(super) source: Arc<dyn Source>,
    pub(super) range: LedgerRange,
    /// The start is `latest`. Where an earlier run stopped comes first then, or each restart would leave a gap.
    pub(super) from_latest: bool,
}

impl SourceCommand {
    pub(super) async fn open(self, args: &RangeArgs) -> anyhow::Result<Opened> {
        let (source, first): (Arc<dyn Source>, Bound) = match self {
            Self::CaptiveCore(core) => (Arc::new(core.open(args).await?), Bound::Ledger(core.first)),
            Self::Rpc(rpc) => (Arc::new(rpc.connect(args).await?), rpc.first),
            Self::Datalake(lake) => (Arc::new(lake.open(args).await?), lake.first),
            Self::File { paths, start } => {
                let expectations = args.expectations()?;
                // Not one of the runtime's threads, which the process waits for: standard input may never speak.
                let (sender, opened) = tokio::sync::oneshot::channel();
                std::thread::spawn(move || sender.send(FileSource::open(&paths, expectations)).ok());
                start.of(opened.await??)
            }
            Self::Sample(start) => start.of(FileSource::sample(args.expectations()?)?),
        };
        if !source.is_seekable() && args.stop_block.is_some_and(|last| !matches!(last, Bound::Ledger(_))) {
            return Err(usage("--stop-block must be a ledger number: only datalake and rpc can search"));
        }
        let from_latest = first == Bound::Latest;
        let (start, first) = (first, first.first(&*source).await?);
        if first < FIRST_LEDGER {
            return Err(usage(format!(
                "ledger {first} has no meta: {FIRST_LEDGER} is the first ledger that can be supplied"
            )));
        }
        let last = OptionFuture::from(args.stop_block.map(|last| last.last(&*source))).await.transpose()?;
        let range = LedgerRange { first, last };
        match (start, args.stop_block.filter(|_| range.ends_before(first))) {
            (_, None) => Ok(Opened { source, range, from_latest }),
            (Bound::Ledger(_) | Bound::Latest, Some(Bound::Ledger(last))) => {
                Err(usage(format!("--stop-block {last} is below the first ledger, {first}")))
            }
            (_, Some(end)) => Err(usage(format!("{source} has no ledger from {start} to --stop-block {end}"))),
        }
    }
}

impl FileStart {
    fn of(self, source: FileSource) -> (Arc<dyn Source>, Bound) {
        let first = self.start_block.unwrap_or(source.first());
        (Arc::new(source), Bound::Ledger(first))
    }
}

impl RangeArgs {
    pub(super) fn stops_at_latest(&self) -> bool {
        self.stop_block == Some(Bound::Latest)
    }

    pub(super) fn expectations(&self) -> anyhow::Result<Expectations> {
        self.expectations_or(None, None)
    }

    /// Merges our network flags with the Go tool's names for them. A passphrase beats a name, as it does there.
    fn expectations_or(&self, name: Option<NetworkName>, passphrase: Option<&str>) -> anyhow::Result<Expectations> {
        let passphrase = self.network_passphrase.as_deref().or(passphrase).filter(|text| !text.is_empty());
        let network = match (passphrase, self.network.or(name)) {
            (Some(passphrase), _) => Some(Network::new(passphrase)),
            (None, Some(NetworkName::Custom)) => return Err(usage("a custom network needs --network-passphrase")),
            (None, name) => name.and_then(NetworkName::known).map(Network::from),
        };
        Ok(Expectations { network, checks: if self.skip_hash_checks { Checks::Structure } else { Checks::All } })
    }
}

impl NetworkName {
    fn known(self) -> Option<KnownNetwork> {
        match self {
            Self::Mainnet => Some(KnownNetwork::Mainnet),
            Self::Testnet => Some(KnownNetwork::Testnet),
            Self::Futurenet => Some(KnownNetwork::Futurenet),
            Self::Custom => None,
        }
    }
}
