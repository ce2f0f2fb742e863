//! Ledgers from Stellar RPC. The *pool* fails over between *servers*, each reached through its *transport*.

mod address;
mod failure;
mod pool;
mod server;
mod transport;

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryFutureExt;

pub use self::address::{InvalidEndpoint, RpcEndpoint};
use self::pool::Pool;
use self::server::Server;
use self::transport::Transport;
use super::prefetch::{Window, prefetch};
use super::retry::{DEFAULT_PATIENCE, with_causes};
use super::{Expectations, LedgerRange, Ledgers, Source, SourceError};
use crate::network::Network;

const REQUESTS_IN_FLIGHT: usize = 8;
const READ_AHEAD_BYTES: usize = 48 << 20;

/// How an [`RpcSource`] paces itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RpcOptions {
    /// The pause between asking for the newest ledger.
    pub poll_interval: Duration,
    /// The deadline of one request.
    pub timeout: Duration,
    /// The most ledgers to fetch ahead. Memory is bounded in any case.
    pub ledgers_ahead: Option<NonZeroU32>,
    /// How long to keep trying while every endpoint fails.
    pub patience: Duration,
}

impl Default for RpcOptions {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(250),
            // Above the server's own 25 seconds, so that its verdict arrives first.
            timeout: Duration::from_secs(30),
            ledgers_ahead: None,
            patience: DEFAULT_PATIENCE,
        }
    }
}

/// One or more Stellar RPC servers of one network.
pub struct RpcSource {
    pool: Arc<Pool>,
}

impl RpcSource {
    /// Waits until an endpoint says which network it is on. Earlier endpoints are preferred.
    pub async fn connect(
        endpoints: Vec<RpcEndpoint>,
        options: RpcOptions,
        expectations: Expectations,
    ) -> Result<Self, SourceError> {
        let client = Transport::client().map_err(|error| SourceError::failed("rpc", with_causes(&error)))?;
        let several = endpoints.len() > 1;
        let servers = endpoints.into_iter().zip(1..).map(|(endpoint, position)| {
            let name = if several { format!("endpoint {position} ({endpoint})") } else { endpoint.to_string() };
            Arc::new(Server::new(name, Transport::new(endpoint, client.clone()), options.timeout))
        });
        let pool = Pool::connect(servers.collect(), expectations.network, expectations.checks, options).await?;
        Ok(Self { pool: Arc::new(pool) })
    }
}

#[async_trait]
impl Source for RpcSource {
    fn network(&self) -> Option<&Network> {
        Some(&self.pool.network)
    }

    fn is_seekable(&self) -> bool {
        true
    }

    async fn available(&self) -> Result<Option<RangeInclusive<u32>>, SourceError> {
        self.pool.available().await.map(Some)
    }

    fn stream(&self, range: LedgerRange, parent: Option<[u8; 32]>) -> Ledgers {
        let pool = self.pool.clone();
        let ledgers = pool.options.ledgers_ahead.map_or(u32::MAX, NonZeroU32::get);
        let window = Window { pages: REQUESTS_IN_FLIGHT, ledgers, bytes: READ_AHEAD_BYTES };
        let confirmed = async move {
            if parent.is_none() {
                pool.confirm_one_chain(range.first).await?;
            }
            Ok(prefetch(pool, window, range, parent))
        };
        Box::pin(confirmed.try_flatten_stream())
    }
}

impl fmt::Display for RpcSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.pool.servers().iter().map(|server| server.name.clone()).collect();
        f.write_str(&names.join(", "))
    }
}
