//! What can be chosen about a server.

use std::fmt;
use std::time::Duration;

use url::Url;

use crate::network::Network;

/// The settings of [`serve`](super::serve). Start from the default and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Blocks from any other are refused. Unset, it is that of the history, if that is a known one.
    pub network: Option<Network>,
    /// The name that `EndpointInfo` gives the chain. Unset, it is `stellar` for mainnet, else like `stellar-testnet`.
    pub chain_name: Option<String>,
    /// Its other names. If there are none, mainnet and testnet have their usual one.
    pub chain_aliases: Vec<String>,
    /// The features that `EndpointInfo` lists.
    pub block_features: Vec<String>,
    /// Where streams start at the earliest. Unset, it is the lowest block that anything holds.
    pub first_streamable_block: Option<u64>,
    /// How many calls are answered at once. Further ones are refused.
    pub max_streams: usize,
    /// How long a history may take over one reply.
    pub history_timeout: Duration,
    /// How long the server goes on after a stop, while it reports that it is not ready.
    pub shutdown_delay: Duration,
    /// How long calls that have an end may then take to reach it.
    pub drain_timeout: Duration,
    /// If there are any, a call must bring one.
    pub api_keys: Vec<Secret>,
    /// If set, every listener speaks TLS.
    pub tls: Option<Tls>,
    /// The live feeds to read.
    pub relayers: Relayers,
    /// Where to register the first listener.
    pub consul: Option<Consul>,
}

/// Text that is never logged.
#[derive(Clone)]
pub struct Secret(pub String);

/// A server's identity.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The certificate chain, as PEM.
    pub certificates: String,
    /// The private key, as PEM.
    pub key: Secret,
}

/// Servers of `sf.bstream.v1.BlockStream`.
#[derive(Clone, Debug, Default)]
pub struct Relayers {
    /// Each `http://host:port` or `https://host:port`.
    pub urls: Vec<Url>,
    /// Sent to each.
    pub api_key: Option<Secret>,
    /// Certificates to trust in place of the system's, as PEM.
    pub certificates: Option<String>,
    /// A feed that sends no block for this long is opened again. Unset, it is 30 seconds.
    pub timeout: Option<Duration>,
}

/// A registration with a Consul agent.
#[derive(Clone, Debug)]
pub struct Consul {
    /// The agent's HTTP API.
    pub agent: Url,
    /// The name that all replicas share.
    pub service: String,
    /// The host by which clients reach this replica. Unset, it is the listener's, or the agent's if that is any.
    pub address: Option<String>,
    /// The ACL token.
    pub token: Option<Secret>,
}

impl Settings {
    /// The chain's name and aliases.
    pub(super) fn chain_names(&self) -> (String, Vec<String>) {
        /// Name and alias in The Graph's registry of networks, which firecore and its clients go by.
        const REGISTERED: [[&str; 2]; 2] = [["stellar", "stellar-mainnet"], ["stellar-testnet", "stellar-soroban"]];
        let network = self.network.as_ref().and_then(Network::known).map_or("unknown", |known| known.name());
        let name = self.chain_name.clone().unwrap_or_else(|| format!("stellar-{network}"));
        match REGISTERED.into_iter().find(|names| names.contains(&name.as_str())) {
            Some([name, alias]) if self.chain_aliases.is_empty() => (name.into(), vec![alias.into()]),
            Some([name, _]) => (name.into(), self.chain_aliases.clone()),
            None => (name, self.chain_aliases.clone()),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            network: None,
            chain_name: None,
            chain_aliases: Vec::new(),
            block_features: Vec::new(),
            first_streamable_block: None,
            max_streams: 1000,
            history_timeout: Duration::from_secs(30),
            shutdown_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(10),
            api_keys: Vec::new(),
            tls: None,
            relayers: Relayers::default(),
            consul: None,
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::KnownNetwork::{Mainnet, Testnet};

    #[test]
    fn chains_have_their_registered_names_and_an_unknown_one_is_not_mainnet() {
        for (network, stated, expected) in [
            (Some(Mainnet), None, "stellar stellar-mainnet"),
            (Some(Testnet), None, "stellar-testnet stellar-soroban"),
            (None, None, "stellar-unknown"),
            (None, Some("stellar-mainnet"), "stellar stellar-mainnet"),
            (Some(Mainnet), Some("mine"), "mine"),
        ] {
            let (network, chain_name) = (network.map(Network::from), stated.map(String::from));
            let (name, aliases) = Settings { network, chain_name, ..Settings::default() }.chain_names();
            assert_eq!([vec![name], aliases].concat().join(" "), expected);
        }
    }
}
