//! Runs the parts together: feeds, followers, listeners, readiness and discovery, and the order in which they stop.

use std::collections::BTreeSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, pending};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::chain::Chain;
use super::consul::Registration;
use super::follow::follow;
use super::history::History;
use super::hub::Hub;
use super::relayer::Relayer;
use super::service::{Method, Service};
use super::settings::Settings;
use super::survey::{Survey, survey};
use super::transport::{Protocols, accept, tls_acceptor};
use crate::memory::keep_freed_memory;

/// How long the last status of a stream that was cut short may take to reach its client.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ServeError {
    #[error("cannot use a listener: {0}")]
    Listener(io::Error),
    #[error("cannot use the TLS certificate and key: {0}")]
    Tls(String),
    #[error("cannot use the relayer {address}: {cause}")]
    Relayer { address: String, cause: String },
    #[error("cannot serve history: {0}")]
    History(String),
    #[error("cannot use Consul: {0}")]
    Consul(String),
    #[error("the built-in Protobuf descriptors are damaged: {0}")]
    Descriptors(String),
}

/// Serves the chain that `hub` and `histories` hold until `stop`, then drains.
///
/// A block is read from the first of `histories` that has it, and each must answer at the start. The server is ready
/// while the hub has a block and its histories answer, as far as the first that had blocks at the start.
pub async fn serve(
    listeners: Vec<TcpListener>,
    hub: Hub,
    histories: Vec<Arc<dyn History>>,
    mut settings: Settings,
    stop: &CancellationToken,
) -> Result<(), ServeError> {
    keep_freed_memory();
    let addresses: Vec<_> =
        listeners.iter().map(TcpListener::local_addr).collect::<Result<_, _>>().map_err(ServeError::Listener)?;
    let tls = settings.tls.as_ref().map(tls_acceptor).transpose()?;
    let relayers = settings.relayers.urls.iter().map(|url| Relayer::new(url, &settings.relayers));
    let relayers: Vec<_> = relayers.collect::<Result<_, _>>()?;
    let consul = settings.consul.as_ref().zip(addresses.first());
    let registration =
        consul.map(|(consul, address)| Registration::new(consul, *address, tls.is_some())).transpose()?;

    let chain = Arc::new(Chain::new(hub.clone(), histories, settings.history_timeout, settings.first_streamable_block));
    let Some(found) = stop.run_until_cancelled(survey(&chain, settings.network.take())).await else {
        return Ok(());
    };
    let Survey { network, needed_histories } = found?;
    settings.network = network;
    let (draining, closing) = (CancellationToken::new(), CancellationToken::new());
    let (reporter, health) = tonic_health::server::health_reporter();
    let mut readiness = Readiness { reporter, ready: watch::Sender::new(false) };
    readiness.set(false).await;
    let service = Service::new(chain.clone(), &settings, draining.clone(), closing.clone());
    let protocols = Protocols::new(service, health, readiness.ready.subscribe())?;

    // Dropping the set ends them.
    let mut feeds = JoinSet::new();
    let unsound = watch::Sender::new((0..needed_histories).collect::<BTreeSet<_>>());
    for (rank, history) in chain.histories.iter().cloned().enumerate() {
        let (chain, unsound) = (chain.clone(), unsound.clone());
        let report = move |is_sound: bool| {
            unsound.send_modify(|ranks| {
                _ = if is_sound || rank >= needed_histories { ranks.remove(&rank) } else { ranks.insert(rank) }
            });
        };
        feeds.spawn(async move { follow(&chain, &*history, report).await });
    }
    for relayer in relayers {
        feeds.spawn(relayer.feed(hub.clone(), settings.network.clone()));
    }
    for address in &addresses {
        tracing::info!("listening on {address}{}", if tls.is_some() { " with TLS" } else { "" });
    }

    let accepting = listeners
        .into_iter()
        .map(|listener| accept(listener, tls.clone(), protocols.clone(), settings.max_streams, draining.clone()));
    let mut accepting = pin!(join_all(accepting));
    let until_drain = async {
        let registered = async {
            match &registration {
                Some(registration) => registration.maintain(readiness.ready.subscribe()).await,
                None => pending().await,
            }
        };
        stop.run_until_cancelled(async { tokio::join!(readiness.track(&hub, unsound.subscribe()), registered) }).await;
        readiness.set(false).await;
        if let Some(registration) = &registration {
            registration.leave().await;
        }
        tokio::time::sleep(settings.shutdown_delay).await;
    };
    tokio::select! {
        () = until_drain => {}
        _ = &mut accepting, if !addresses.is_empty() => return Ok(()),
    }

    draining.cancel();
    readiness.end_watches().await;
    if timeout(settings.drain_timeout, &mut accepting).await.is_err() {
        closing.cancel();
        _ = timeout(FAREWELL_TIME, accepting).await;
    }
    Ok(())
}

/// One answer for gRPC health checks, `/healthz` and Consul.
struct Readiness {
    reporter: HealthReporter,
    ready: watch::Sender<bool>,
}

impl Readiness {
    fn services() -> impl Iterator<Item = &'static str> {
        Method::ALL.into_iter().map(Method::service).chain([""])
    }

    async fn set(&self, is_ready: bool) {
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in Self::services() {
            self.reporter.set_service_status(service, status).await;
        }
        metrics::gauge!("firestellar_serve_ready").set(u8::from(is_ready));
        self.ready.send_replace(is_ready);
    }

    async fn track(&self, hub: &Hub, mut unsound: watch::Receiver<BTreeSet<usize>>) {
        hub.until(|blocks| blocks.head().is_some()).await;
        let mut is_ready = false;
        while unsound.wait_for(|ranks| ranks.is_empty() != is_ready).await.is_ok() {
            is_ready = !is_ready;
            self.set(is_ready).await;
            let head = hub.head().unwrap_or_default();
            tracing::info!("{}, at block {head}", if is_ready { "ready" } else { "not ready" });
        }
    }

    /// A client that watches our health would otherwise keep its connection open.
    async fn end_watches(&mut self) {
        for service in Self::services() {
            self.reporter.clear_service_status(service).await;
        }
    }
}
