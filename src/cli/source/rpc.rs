//! The flags of the `rpc` source.

use std::num::NonZeroU32;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use firestellar::source::{Bound, RpcEndpoint, RpcOptions, RpcSource};

use super::{NetworkName, RangeArgs};
use crate::cli::arguments::duration;
use crate::cli::usage;

#[derive(Args)]
pub(in crate::cli) struct RpcArgs {
    /// The first ledger wanted: a number, `latest`, or a UTC date or time
    #[arg(value_name = "FIRST")]
    pub(super) first: Bound,

    /// An RPC server's URL. Repeat it for failover, the preferred one first
    #[arg(long, required = true, value_name = "URL")]
    endpoints: Vec<String>,

    /// A header to send, as 'Name: value'. With several endpoints, say to which: '2=Name: value'
    #[arg(long, value_name = "HEADER")]
    rpc_header: Vec<String>,

    /// The pause between polls for a new ledger [default: 250ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    latest_block_retry_interval: Option<Duration>,

    /// The deadline of one request [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_block_fetch_duration: Option<Duration>,

    /// The most ledgers to fetch ahead [default: what fits in 48 MiB and 8 requests]
    #[arg(long, value_name = "LEDGERS")]
    block_fetch_batch_size: Option<u32>,

    /// How long to keep trying while every endpoint fails [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    retry_for: Option<Duration>,

    /// The Go tool's name for --network
    #[arg(long, value_name = "NETWORK", ignore_case = true, hide_short_help = true, hide_possible_values = true)]
    stellar_rpc_network: Option<NetworkName>,

    /// The Go tool's name for --network-passphrase
    #[arg(long, value_name = "PASSPHRASE", hide_short_help = true)]
    stellar_rpc_network_passphrase: Option<String>,

    /// The Go tool's older form of --network: mainnet if true, testnet if false
    #[arg(long, value_name = "BOOL", hide_short_help = true, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    is_mainnet: Option<bool>,

    /// Has no effect, as in the Go tool
    #[arg(long, value_name = "DURATION", value_parser = duration, hide_short_help = true)]
    interval_between_fetch: Option<Duration>,

    /// Has no effect, as in the Go tool
    #[arg(long, value_name = "COUNT", hide_short_help = true)]
    transaction_fetch_limit: Option<u64>,
}

impl RpcArgs {
    pub(super) async fn connect(&self, range: &RangeArgs) -> anyhow::Result<RpcSource> {
        let by_switch =
            self.is_mainnet.map(|mainnet| if mainnet { NetworkName::Mainnet } else { NetworkName::Testnet });
        let expectations = range
            .expectations_or(self.stellar_rpc_network.or(by_switch), self.stellar_rpc_network_passphrase.as_deref())?;

        let mut options = RpcOptions::default();
        options.poll_interval = self.latest_block_retry_interval.unwrap_or(options.poll_interval);
        options.timeout = self.max_block_fetch_duration.filter(|limit| !limit.is_zero()).unwrap_or(options.timeout);
        options.ledgers_ahead = self.block_fetch_batch_size.and_then(NonZeroU32::new);
        options.patience = self.retry_for.unwrap_or(options.patience);
        Ok(RpcSource::connect(self.endpoints()?, options, expectations).await?)
    }

    /// Parsed here because clap would repeat a bad value, and with it a key, in its error.
    fn endpoints(&self) -> anyhow::Result<Vec<RpcEndpoint>> {
        // One environment variable holds several, separated by spaces.
        let urls = self.endpoints.iter().flat_map(|urls| urls.split_whitespace()).zip(1..);
        let mut endpoints = urls
            .map(|(url, position)| {
                url.parse().map_err(|error| usage(format!("--endpoints number {position}: {error}")))
            })
            .collect::<anyhow::Result<Vec<RpcEndpoint>>>()?;

        let only_one = (endpoints.len() == 1).then_some(1);
        for header in self.rpc_header.iter().flat_map(|headers| headers.lines()) {
            let numbered = header.split_once('=').and_then(|(number, rest)| Some((number.trim().parse().ok()?, rest)));
            // A key meant for one provider must not go to another.
            let (position, header): (usize, _) =
                numbered.or(only_one.map(|position| (position, header))).ok_or_else(|| {
                    usage("with several endpoints, --rpc-header must say for which, as in '2=Name: value'")
                })?;
            let endpoint = position.checked_sub(1).and_then(|index| endpoints.get_mut(index));
            let endpoint = endpoint.ok_or_else(|| usage(format!("--rpc-header: there is no endpoint {position}")))?;
            endpoint.add_header(header).map_err(|error| usage(format!("--rpc-header: {error}")))?;
        }
        Ok(endpoints)
    }
}
