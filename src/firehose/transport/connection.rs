//! Accepts connections and runs HTTP/1.1 or HTTP/2 on each, with or without TLS.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Request;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_util::sync::CancellationToken;

use super::Protocols;
use super::batched::Batched;
use crate::firehose::server::ServeError;
use crate::firehose::settings::Tls;

/// For the TLS handshake, and then for the first request.
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);

// As firecore has them.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// Far above the server's usual limit on streams, which refuses a call where this would make it wait.
const MAX_STREAMS_PER_CONNECTION: u32 = 10_000;

/// A connection may be idle, so a listener takes more of them than the server takes streams.
const CONNECTIONS_PER_STREAM: usize = 10;
const MIN_CONNECTION_LIMIT: usize = 100;

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(in crate::firehose) fn tls_acceptor(tls: &Tls) -> Result<TlsAcceptor, ServeError> {
    let pem = |text: &'_ str| text.trim_start_matches('\u{feff}').as_bytes().to_vec();
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem(&tls.certificates)).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| ServeError::Tls("the certificate is not in PEM form".into()))?;
    // The parser's own message may quote the key.
    let key = PrivateKeyDer::from_pem_slice(&pem(&tls.key.0));
    let key = key.map_err(|_| ServeError::Tls("the key is not an unencrypted private key in PEM form".into()))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| ServeError::Tls(error.to_string()))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// Serves until `draining`, then until every connection has ended. Dropping the future drops the connections.
pub(in crate::firehose) async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    protocols: Protocols,
    max_streams: usize,
    draining: CancellationToken,
) {
    let limit = max_streams.saturating_mul(CONNECTIONS_PER_STREAM).max(MIN_CONNECTION_LIMIT);
    let (mut connections, mut warned) = (JoinSet::new(), None::<Instant>);
    loop {
        let accepted = tokio::select! {
            () = draining.cancelled() => break,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let (socket, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= limit {
            if warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
                tracing::warn!("closing new connections, such as {peer}'s: the server is at its limit of {limit}");
                warned = Some(Instant::now());
            }
            continue;
        }
        _ = socket.set_nodelay(true);
        let (tls, protocols, draining) = (tls.clone(), protocols.clone(), draining.clone());
        connections.spawn(async move {
            let Some(tls) = tls else {
                return Batched::run(socket, |socket| converse(socket, peer, protocols, draining)).await;
            };
            match draining.run_until_cancelled(tokio::time::timeout(OPENING_TIMEOUT, tls.accept(socket))).await {
                Some(Ok(Ok(socket))) => {
                    Batched::run(socket, |socket| converse(socket, peer, protocols, draining)).await
                }
                Some(Ok(Err(error))) => tracing::debug!("{peer}: the TLS handshake failed: {error}"),
                Some(Err(_)) | None => {}
            }
        });
    }
    drop(listener);
    connections.join_all().await;
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: SocketAddr,
    protocols: Protocols,
    draining: CancellationToken,
) {
    let was_used = Arc::new(AtomicBool::new(false));
    let used = was_used.clone();
    let service = tower::service_fn(move |request: Request<_>| {
        used.store(true, Ordering::Relaxed);
        protocols.clone().respond(peer, request.map(Body::new))
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(OPENING_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(service)));

    let stays_silent = async {
        tokio::time::sleep(OPENING_TIMEOUT).await;
        !was_used.load(Ordering::Relaxed)
    };
    let outcome = tokio::select! {
        outcome = connection.as_mut() => outcome,
        true = stays_silent => return,
        () = draining.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!("{peer}: the connection failed: {error}");
    }
}
