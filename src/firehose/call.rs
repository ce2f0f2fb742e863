//! The life of one call: its admission by key and by limit, and the log line and metrics that it ends with.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{Code, Status};

use super::service::Method;
use super::settings::Settings;

/// Decides which calls are answered.
pub(super) struct Gate {
    /// Digests, so that the time that a comparison takes tells nothing about a key.
    keys: HashSet<[u8; 32]>,
    places: Arc<Semaphore>,
    max_streams: usize,
}

/// Logs itself when it is dropped, which is also how a client's going away shows.
pub(super) struct Call {
    pub(super) method: Method,
    /// What was asked for.
    pub(super) request: String,
    peer: SocketAddr,
    started: Instant,
    messages: u64,
    bytes: u64,
    outcome: Option<Status>,
    place: Option<OwnedSemaphorePermit>,
    meters: Meters,
}

struct Meters {
    active: metrics::Gauge,
    messages: metrics::Counter,
    bytes: metrics::Counter,
}

impl Gate {
    pub(super) fn new(settings: &Settings) -> Self {
        let max_streams = settings.max_streams.min(Semaphore::MAX_PERMITS);
        let keys = settings.api_keys.iter().map(|key| Sha256::digest(&key.0).into()).collect();
        Self { keys, places: Arc::new(Semaphore::new(max_streams)), max_streams }
    }

    pub(super) fn admit(&self, call: &mut Call, headers: &HeaderMap) -> Result<(), Status> {
        if !self.keys.is_empty() && !offered_keys(headers).any(|key| self.keys.contains(&Sha256::digest(key)[..])) {
            return Err(Status::unauthenticated("a valid API key is needed, as x-api-key or as a bearer token"));
        }
        // The code is firecore's, and makes clients try again.
        let full = |_| Status::unavailable(format!("the server is at its limit of {} streams", self.max_streams));
        call.place = Some(self.places.clone().try_acquire_owned().map_err(full)?);
        Ok(())
    }
}

fn offered_keys(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
    text("x-api-key").into_iter().chain(bearer).map(str::trim)
}

impl Call {
    pub(super) fn start(method: Method, peer: SocketAddr) -> Self {
        let labels = [("method", method.name())];
        let meters = Meters {
            active: metrics::gauge!("firestellar_serve_active_requests", &labels),
            messages: metrics::counter!("firestellar_serve_sent_messages_total", &labels),
            bytes: metrics::counter!("firestellar_serve_sent_bytes_total", &labels),
        };
        meters.active.increment(1);
        let (request, started) = (String::new(), Instant::now());
        Self { method, request, peer, started, messages: 0, bytes: 0, outcome: None, place: None, meters }
    }

    pub(super) fn sent(&mut self, bytes: usize) {
        self.messages += 1;
        self.bytes += bytes as u64;
        self.meters.messages.increment(1);
        self.meters.bytes.increment(bytes as u64);
    }

    pub(super) fn end(mut self, outcome: &Status) {
        self.outcome = Some(outcome.clone());
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (code, error) = self.outcome.as_ref().map_or((Code::Cancelled, ""), |end| (end.code(), end.message()));
        let (method, code) = (self.method.name(), format!("{code:?}"));
        tracing::info!(
            method,
            peer = %self.peer,
            request = (!self.request.is_empty()).then_some(&*self.request),
            code,
            error = (!error.is_empty()).then_some(error),
            messages = self.messages,
            bytes = self.bytes,
            millis = self.started.elapsed().as_millis() as u64,
            "request ended"
        );
        self.meters.active.decrement(1);
        metrics::counter!("firestellar_serve_requests_total", "method" => method, "code" => code).increment(1);
    }
}
