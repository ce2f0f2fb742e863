//! Reads a live feed into the hub, and opens it again whenever it fails, ends or falls silent.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::timeout;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};
use url::{Position, Url};

use super::hub::Hub;
use super::server::ServeError;
use super::settings::Relayers;
use super::survey::check_network;
use crate::block::proto::bstream::BlockRequest;
use crate::block::proto::bstream::block_stream_client::BlockStreamClient;
use crate::block::{Block, NetworkProof};
use crate::network::Network;
use crate::source::with_causes;
use crate::store::MAX_BLOCK_BYTES;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The blocks below its head that a feed is asked for. It spans a feed's timeout; history fills any longer gap.
const BURST: i64 = 10;

/// Room for a large block to arrive without waiting for an acknowledgement.
const WINDOW_BYTES: u32 = 8 << 20;

/// Blocks stay in memory until they are final, which in Stellar's feeds is one block later.
const MAX_BLOCKS_NOT_FINAL: u64 = 200;

pub(super) struct Relayer {
    address: String,
    endpoint: Endpoint,
    api_key: Option<AsciiMetadataValue>,
    timeout: Duration,
}

impl Relayer {
    pub(super) fn new(url: &Url, settings: &Relayers) -> Result<Self, ServeError> {
        let address = url[Position::BeforeHost..Position::AfterPort].to_owned();
        let unusable = |cause: String| ServeError::Relayer { address: address.clone(), cause };
        let mut endpoint = Endpoint::from_shared(format!("{}://{address}", url.scheme()));
        if url.scheme() == "https" {
            let tls = match &settings.certificates {
                Some(pem) => {
                    ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem.trim_start_matches('\u{feff}')))
                }
                None => ClientTlsConfig::new().with_native_roots(),
            };
            endpoint = endpoint.and_then(|endpoint| endpoint.tls_config(tls));
        }
        let endpoint = endpoint.map_err(|error| unusable(with_causes(&error)))?;
        let api_key = settings.api_key.as_ref().map(|key| key.0.parse::<AsciiMetadataValue>()).transpose();
        Ok(Self {
            endpoint: endpoint.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES),
            api_key: api_key.map_err(|_| unusable("its API key is not printable ASCII".into()))?,
            timeout: settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
            address,
        })
    }

    pub(super) async fn feed(self, hub: Hub, network: Option<Network>) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(2))
            .with_jitter()
            .without_max_times();
        let connected = metrics::gauge!("firestellar_serve_relayer_connected", "relayer" => self.address.clone());
        let (mut pauses, mut last_cause) = (backoff.build(), String::new());
        loop {
            let mut has_fed = false;
            let outcome = self.read(network.as_ref(), |block| {
                if !std::mem::replace(&mut has_fed, true) {
                    tracing::info!("relayer {}: feeding from block {}", self.address, block.number);
                    connected.set(1);
                }
                hub.push(block);
            });
            let cause = match outcome.await {
                Ok(()) => "the feed ended".to_owned(),
                Err(error) if error.is::<tokio::time::error::Elapsed>() => format!("no block for {:?}", self.timeout),
                Err(error) => match error.downcast_ref::<Status>() {
                    Some(status) => format!("{:?}: {}", status.code(), status.message()),
                    None => with_causes(&*error),
                },
            };
            connected.set(0);
            if has_fed {
                pauses = backoff.build();
            }
            if has_fed || cause != last_cause {
                tracing::warn!("relayer {}: {cause}; connecting again until it answers", self.address);
            }
            last_cause = cause;
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn read(
        &self,
        mut unproven: Option<&Network>,
        mut receive: impl FnMut(Block),
    ) -> Result<(), tower::BoxError> {
        let mut request =
            Request::new(BlockRequest { burst: BURST, requester: "firestellar".into(), ..BlockRequest::default() });
        if let Some(key) = &self.api_key {
            request.metadata_mut().insert("x-api-key", key.clone());
        }
        let channel = timeout(self.timeout, self.endpoint.connect()).await??;
        let mut client = BlockStreamClient::new(channel).max_decoding_message_size(MAX_BLOCK_BYTES);
        let mut blocks = timeout(self.timeout, client.blocks(request)).await??.into_inner();
        while let Some(block) = timeout(self.timeout, blocks.message()).await?? {
            if let Some(proof) = unproven.and_then(|_| NetworkProof::of(&block)) {
                check_network(&proof, unproven.take())?;
            }
            let Block { number, lib_num, .. } = block;
            if number.saturating_sub(lib_num) > MAX_BLOCKS_NOT_FINAL {
                let cause = format!("more than the limit of {MAX_BLOCKS_NOT_FINAL} below it");
                return Err(format!("the last final block of block {number} is {lib_num}, {cause}").into());
            }
            receive(block);
        }
        Ok(())
    }
}
