//! A lake's `.config.json`, and how it is reconciled with what the user stated.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::DataLakeOptions;
use super::layout::Layout;
use crate::network::Network;
use crate::source::{SourceError, SourceFault};
use crate::storage::Storage;

const NAME: &str = ".config.json";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    network_passphrase: Option<String>,
    compression: Option<String>,
    ledgers_per_batch: Option<NonZeroU32>,
    batches_per_partition: Option<NonZeroU32>,
}

/// The lake's layout and network. Each comes from the manifest or from the user, and never from a guess.
pub(super) async fn settle(
    storage: &Storage,
    options: &DataLakeOptions,
    stated: Option<Network>,
) -> Result<(Layout, Network), SourceError> {
    let failed = |cause: String| SourceError::failed(storage.describe(NAME), cause);
    let text = storage.read(NAME, MAX_BYTES).await?;
    let manifest: Manifest = match &text {
        Some(text) => crate::storage::parse_json(text).map_err(failed)?,
        None => Manifest::default(),
    };
    if let Some(other) = manifest.compression.filter(|name| !name.trim().eq_ignore_ascii_case("zstd")) {
        return Err(failed(format!("the compression is {other:?}, but only zstd can be read")));
    }

    let agreed = |key: &str, found: Option<NonZeroU32>, stated: Option<NonZeroU32>| match (found, stated) {
        (Some(found), Some(stated)) if found != stated => Err(failed(format!("{key} is {found}, not {stated}"))),
        _ => Ok(found.or(stated)),
    };
    let batch = agreed("ledgersPerBatch", manifest.ledgers_per_batch, options.ledgers_per_batch)?;
    let partition = agreed("batchesPerPartition", manifest.batches_per_partition, options.batches_per_partition)?;
    let found = manifest.network_passphrase.filter(|text| !text.is_empty()).map(|text| Network::new(&text));
    if let Some((found, stated)) = found.clone().zip(stated.clone()).filter(|(found, stated)| found != stated) {
        return Err(SourceError::new(storage, SourceFault::OtherNetwork { stated, found }));
    }

    match (batch, partition, found.or(stated)) {
        (Some(ledgers_per_batch), Some(batches_per_partition), Some(network)) => {
            Ok((Layout { ledgers_per_batch, batches_per_partition }, network))
        }
        (batch, partition, network) => {
            let lacking = [
                batch.is_none().then_some("--ledgers-per-batch"),
                partition.is_none().then_some("--batches-per-partition"),
                network.is_none().then_some("--network"),
            ];
            let flags = lacking.into_iter().flatten().collect::<Vec<_>>().join(", ");
            Err(failed(match text {
                Some(_) => format!("it is incomplete: state {flags}"),
                None => {
                    format!(
                        "there is no such file. Check the location; a lake without a manifest is read only by the \
                         datalake source, given {flags}"
                    )
                }
            }))
        }
    }
}
