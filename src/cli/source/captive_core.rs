//! The flags of the `captive-core` source.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use firestellar::source::{CoreOptions, CoreSource};
use tracing::Level;

use super::{NetworkName, RangeArgs};
use crate::cli::arguments::duration;
use crate::cli::usage;

#[derive(Args)]
pub(in crate::cli) struct CoreArgs {
    /// The first ledger wanted
    #[arg(value_name = "FIRST")]
    pub(super) first: u32,

    /// The stellar-core binary, of protocol 23 or later [default: /usr/bin/stellar-core]
    #[arg(long, value_name = "PATH")]
    stellar_core_bin: Option<PathBuf>,

    /// A stellar-core config to use in place of the network's preset
    #[arg(long, value_name = "PATH")]
    stellar_core_conf: Option<std::ffi::OsString>,

    /// History archives, separated by commas, in place of the preset's
    #[arg(long, value_name = "URLS")]
    stellar_core_history_archive_urls: Vec<String>,

    /// The folder for core's database and buckets, which later runs reuse [default: ./captive-core]
    #[arg(long, value_name = "DIR")]
    stellar_core_storage: Option<PathBuf>,

    /// The lowest level of core's log lines to show
    #[arg(long, value_name = "LEVEL", ignore_case = true, default_value = "info")]
    stellar_core_log_level: LogLevel,

    /// Give ledgers from before protocol 23 the unified events that they have in data lakes
    #[arg(long)]
    stellar_core_backfill_events: bool,

    /// How long core may go without a ledger before that is an error [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    stellar_core_stall_timeout: Option<Duration>,

    /// The Go tool's name for --network
    #[arg(long, value_name = "NETWORK", ignore_case = true, hide_short_help = true, hide_possible_values = true)]
    stellar_core_network: Option<NetworkName>,

    /// The Go tool's name for --network-passphrase
    #[arg(long, value_name = "PASSPHRASE", hide_short_help = true)]
    stellar_core_network_passphrase: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

impl CoreArgs {
    pub(super) async fn open(&self, range: &RangeArgs) -> anyhow::Result<CoreSource> {
        let expectations =
            range.expectations_or(self.stellar_core_network, self.stellar_core_network_passphrase.as_deref())?;
        // Parsed here because clap would repeat a bad value, and with it a key, in its error.
        let urls = self.stellar_core_history_archive_urls.iter().flat_map(|urls| urls.split([',', ' ', '\n']));
        let archives = urls.filter(|url| !url.is_empty()).zip(1..).map(|(url, position)| {
            url.parse()
                .map_err(|error| usage(format!("--stellar-core-history-archive-urls number {position}: {error}")))
        });

        let mut options = CoreOptions::default();
        options.archives = archives.collect::<anyhow::Result<_>>()?;
        options.program = self.stellar_core_bin.clone().unwrap_or(options.program);
        options.config = self.stellar_core_conf.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from);
        options.storage = self.stellar_core_storage.clone().unwrap_or(options.storage);
        options.backfill_events = self.stellar_core_backfill_events;
        options.patience = self.stellar_core_stall_timeout.filter(|limit| !limit.is_zero()).unwrap_or(options.patience);
        options.log_level = match self.stellar_core_log_level {
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Info => Level::INFO,
            LogLevel::Warn => Level::WARN,
            LogLevel::Error => Level::ERROR,
        };
        Ok(CoreSource::open(options, expectations).await?)
    }
}
