//! Registers a replica with a Consul agent.
//!
//! The replica reports its own health within a time to live, so the agent needs no certificate, key or route to it.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use url::Url;

use super::server::ServeError;
use super::settings::{Consul, Secret};
use crate::source::with_causes;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const TIME_TO_LIVE: &str = "8s";
/// The least that Consul allows.
const REMOVED_AFTER: &str = "1m";

pub(super) struct Registration {
    client: reqwest::Client,
    agent: Url,
    token: Option<Secret>,
    id: String,
    definition: Value,
}

impl Registration {
    pub(super) fn new(consul: &Consul, listener: SocketAddr, is_tls: bool) -> Result<Self, ServeError> {
        let own_address = Some(listener.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        let address = consul.address.clone().or(own_address).unwrap_or_default();
        // The same after a restart, which so replaces what a crash left behind.
        let id = format!("{}-{address}-{}", consul.service, listener.port()).replace(':', "-");
        let definition = json!({
            "ID": id,
            "Name": consul.service,
            "Address": address,
            "Port": listener.port(),
            "Tags": [if is_tls { "tls" } else { "plaintext" }],
            "Check": { "CheckID": id, "TTL": TIME_TO_LIVE, "DeregisterCriticalServiceAfter": REMOVED_AFTER },
        });
        let client = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).no_proxy().build();
        let client = client.map_err(|error| ServeError::Consul(with_causes(&error)))?;
        Ok(Self { client, agent: consul.agent.clone(), token: consul.token.clone(), id, definition })
    }

    /// Reports for ever, and registers again whenever the agent has lost the replica.
    pub(super) async fn maintain(&self, mut ready: watch::Receiver<bool>) {
        let (mut is_registered, mut last_failure) = (false, None);
        loop {
            let status = if *ready.borrow_and_update() { "passing" } else { "critical" };
            let outcome = async {
                if !is_registered {
                    self.put(&["service", "register"], &self.definition).await?;
                    tracing::info!("registered with Consul as {}", self.id);
                }
                self.put(&["check", "update", &self.id], &json!({ "Status": status })).await
            };
            let failure = outcome.await.err();
            if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("{cause}; trying again until it works");
            }
            (is_registered, last_failure) = (failure.is_none(), failure);
            _ = tokio::time::timeout(REPORT_INTERVAL, ready.changed()).await;
        }
    }

    pub(super) async fn leave(&self) {
        match self.put(&["service", "deregister", &self.id], &json!({})).await {
            Ok(()) => tracing::info!("left Consul"),
            Err(cause) => tracing::warn!("{cause}; it will drop this replica when its check expires"),
        }
    }

    async fn put(&self, path: &[&str], body: &Value) -> Result<(), String> {
        let mut url = self.agent.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["v1", "agent"]).extend(path);
        }
        let mut request = self.client.put(url).json(body);
        if let Some(token) = &self.token {
            request = request.bearer_auth(&token.0);
        }
        let failed = |cause: String| format!("Consul at {}: {cause}", self.agent.origin().ascii_serialization());
        let response = request.send().await.map_err(|error| failed(with_causes(&error.without_url())))?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        Err(failed(format!("{status}: {:.200}", response.text().await.unwrap_or_default().trim())))
    }
}
