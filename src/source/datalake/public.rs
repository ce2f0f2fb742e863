//! The lakes that anyone may read, from the AWS Open Data programme.

use crate::network::{KnownNetwork, Network};
use crate::source::SourceError;
use crate::storage::{Storage, StorageOptions};

/// The public lake of `network`, if it has one. Only testnet's takes a request to find.
pub async fn public_lake(network: &Network, options: StorageOptions) -> Result<Option<Storage>, SourceError> {
    let folder = match network.known() {
        Some(KnownNetwork::Mainnet) => "pubnet".to_owned(),
        Some(KnownNetwork::Testnet) => {
            let resets = Storage::open_with(&url("testnet"), options.clone())?;
            format!("testnet/{}", super::reporting_delay(&resets, last_reset(&resets)).await?)
        }
        Some(KnownNetwork::Futurenet | KnownNetwork::Standalone) | None => return Ok(None),
    };
    Ok(Some(Storage::open_with(&url(&folder), options)?))
}

/// It names the host, or `AWS_ENDPOINT_URL`, set for the user's own bucket, would redirect it.
fn url(folder: &str) -> String {
    format!(
        "s3://s3.us-east-2.amazonaws.com/aws-public-blockchain/v1.1/stellar/ledgers/{folder}\
         ?region=us-east-2&anonymous=true"
    )
}

/// Each reset of testnet starts a new lake, named by its date.
async fn last_reset(resets: &Storage) -> Result<jiff::civil::Date, SourceError> {
    let listing = resets.objects().list_with_delimiter(None).await.map_err(|error| resets.error("", &error))?;
    let dates = listing.common_prefixes.iter().filter_map(|folder| folder.filename()?.parse().ok());
    dates.max().ok_or_else(|| SourceError::failed(resets, "it has no folder named by a date: state the lake's URL"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_public_lake_is_read_anonymously_from_its_own_host() {
        assert_eq!(
            url("pubnet"),
            "s3://s3.us-east-2.amazonaws.com/aws-public-blockchain/v1.1/stellar/ledgers/pubnet?region=us-east-2&anonymous=true"
        );
    }

    #[tokio::test]
    async fn testnet_is_the_lake_of_the_last_reset() {
        let folder = tempfile::tempdir().unwrap();
        let resets = Storage::local(folder.path()).unwrap();
        assert!(last_reset(&resets).await.is_err());
        for name in ["2025-12-18", "2026-11-11", "2025-08-14", "scratch"] {
            resets.write(&format!("{name}/.config.json"), "{}".into()).await.unwrap();
        }
        assert_eq!(last_reset(&resets).await.unwrap().to_string(), "2026-11-11");
    }
}
