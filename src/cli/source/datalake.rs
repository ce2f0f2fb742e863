//! The flags of the `datalake` source.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use clap::Args;
use firestellar::network::KnownNetwork;
use firestellar::source::{self, Bound, DataLakeOptions, DataLakeSource};
use firestellar::storage::{Storage, StorageOptions};

use super::RangeArgs;
use crate::cli::arguments::duration;
use crate::cli::usage;

#[derive(Args)]
pub(in crate::cli) struct DataLakeArgs {
    /// The first ledger wanted: a number, `latest`, or a UTC date or time
    #[arg(value_name = "FIRST")]
    pub(super) first: Bound,

    /// The lake: a path, or an s3://, gs://, az:// or https:// URL [default: the network's public lake]
    #[arg(long, value_name = "URL")]
    url: Option<String>,

    /// For a lake without a manifest: Galexie's ledgers_per_file
    #[arg(long, value_name = "COUNT")]
    ledgers_per_batch: Option<NonZeroU32>,

    /// For a lake without a manifest: Galexie's files_per_partition
    #[arg(long, value_name = "COUNT")]
    batches_per_partition: Option<NonZeroU32>,

    /// The most objects to request at once [default: 64; fewer for large batches]
    #[arg(long, value_name = "COUNT")]
    lake_requests: Option<NonZeroUsize>,

    /// The pause between polls for a new ledger [default: 500ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    latest_block_retry_interval: Option<Duration>,

    /// How long the lake may stay silent before a request is tried again [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_block_fetch_duration: Option<Duration>,

    /// How long to keep trying a request to the lake [default: 3m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    retry_for: Option<Duration>,
}

impl DataLakeArgs {
    pub(super) async fn open(&self, range: &RangeArgs) -> anyhow::Result<DataLakeSource> {
        let mut expectations = range.expectations()?;
        let mut access = StorageOptions::default();
        access.timeout = self.max_block_fetch_duration.filter(|limit| !limit.is_zero()).unwrap_or(access.timeout);
        access.retry_for = self.retry_for.unwrap_or(access.retry_for);

        let mut options = DataLakeOptions::default();
        options.ledgers_per_batch = self.ledgers_per_batch;
        options.batches_per_partition = self.batches_per_partition;
        options.requests = self.lake_requests;
        options.poll_interval = self.latest_block_retry_interval.unwrap_or(options.poll_interval);
        options.patience = access.retry_for;
        if let Bound::Ledger(first) = self.first {
            options.expected_ledger = Some(first);
        }

        let storage = match &self.url {
            Some(url) => Storage::open_with(url, access).map_err(|error| usage(format!("--url {error}")))?,
            None => {
                let network = expectations.network.get_or_insert(KnownNetwork::Mainnet.into());
                let lake = source::public_lake(network, access).await?;
                lake.ok_or_else(|| usage(format!("{network} has no public lake: name one with --url")))?
            }
        };
        Ok(DataLakeSource::open(storage, options, expectations).await?)
    }
}
