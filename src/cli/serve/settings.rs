//! The flags of the server itself: where it listens, who may call, its feeds, limits and discovery.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::RangedU64ValueParser;
use firestellar::firehose::{Consul, Relayers, Secret, Settings, Tls};
use url::Url;

use crate::cli::arguments::duration;
use crate::cli::usage;

#[derive(Args)]
pub(super) struct ServerArgs {
    #[command(flatten)]
    feeds: FeedArgs,

    #[command(flatten)]
    access: AccessArgs,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    discovery: DiscoveryArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Live feeds")]
struct FeedArgs {
    /// Take live blocks from this firestellar or firecore relayer: host:port, or https://host:port. Repeatable
    #[arg(long, global = true, value_name = "ADDR", value_delimiter = ',', value_parser = relayer_url)]
    #[arg(aliases = ["common-live-blocks-addr", "relayer-source"])]
    relayer: Vec<Url>,

    /// The API key that the relayers ask for
    #[arg(long, global = true, value_name = "KEY")]
    relayer_api_key: Option<String>,

    /// Trust these certificates (PEM) for relayers, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    relayer_ca: Option<PathBuf>,

    /// Connect again to a relayer that sends no block for this long [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    relayer_timeout: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Access")]
struct AccessArgs {
    /// Speak TLS with this certificate chain (PEM)
    #[arg(long, global = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key (PEM)
    #[arg(long, global = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Answer only calls that bring this key, as x-api-key or as a bearer token. Repeatable
    #[arg(long, global = true, value_name = "KEY", value_delimiter = ',')]
    api_key: Vec<String>,

    /// The same, for a file with one key on each line; # starts a comment line
    #[arg(long, global = true, value_name = "FILE")]
    api_key_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// How many calls are answered at once [default: 1000]
    #[arg(long, global = true, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_streams: Option<usize>,

    /// How long a store or lake may take over one reply [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    history_timeout: Option<Duration>,

    /// After a stop signal, keep serving for this long while reporting not ready [default: 0s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    #[arg(alias = "common-system-shutdown-signal-delay")]
    shutdown_delay: Option<Duration>,

    /// How long requests with a stop block may then take to finish [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    drain_timeout: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Discovery")]
struct DiscoveryArgs {
    /// Register with this Consul agent, such as 127.0.0.1:8500. CONSUL_HTTP_TOKEN holds its ACL token
    #[arg(long, global = true, value_name = "ADDR", value_parser = http_url)]
    consul: Option<Url>,

    /// The service that all replicas register as
    #[arg(long, global = true, value_name = "NAME", default_value = "firestellar")]
    consul_service: String,

    /// The host by which clients reach this replica [default: the listener's; the agent's when listening on every interface]
    #[arg(long, global = true, value_name = "HOST")]
    consul_address: Option<String>,

    /// The chain's name in EndpointInfo [default: stellar for mainnet, else like stellar-testnet, or stellar-unknown]
    #[arg(long, global = true, value_name = "NAME")]
    advertise_chain_name: Option<String>,

    /// The chain's other names in EndpointInfo
    #[arg(long, global = true, value_name = "NAMES", value_delimiter = ',')]
    advertise_chain_aliases: Vec<String>,

    /// The block features that EndpointInfo lists
    #[arg(long, global = true, value_name = "NAMES", value_delimiter = ',')]
    advertise_block_features: Vec<String>,

    /// Start no stream below this block [default: the lowest block that anything holds]
    #[arg(long, global = true, value_name = "BLOCK", alias = "common-first-streamable-block")]
    first_streamable_block: Option<u64>,
}

impl ServerArgs {
    /// Reads the files that the flags name.
    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        let Self { feeds, access, limits, discovery } = self;
        if feeds.relayer_ca.is_some() && feeds.relayer.iter().all(|url| url.scheme() != "https") {
            return Err(usage(
                "--relayer-ca needs a relayer that is reached by TLS: write --relayer https://host:port",
            ));
        }
        let mut settings = Settings::default();
        settings.relayers = Relayers {
            urls: feeds.relayer.clone(),
            api_key: feeds.relayer_api_key.as_deref().map(|key| Secret(key.trim().to_owned())),
            certificates: feeds.relayer_ca.as_deref().map(read_text).transpose()?,
            timeout: feeds.relayer_timeout,
        };
        settings.tls = access.tls()?;
        settings.api_keys = access.keys()?;
        settings.max_streams = limits.max_streams.unwrap_or(settings.max_streams);
        settings.history_timeout = limits.history_timeout.unwrap_or(settings.history_timeout);
        settings.shutdown_delay = limits.shutdown_delay.unwrap_or(settings.shutdown_delay);
        settings.drain_timeout = limits.drain_timeout.unwrap_or(settings.drain_timeout);
        settings.consul = discovery.consul.clone().map(|agent| Consul {
            agent,
            service: discovery.consul_service.clone(),
            address: discovery.consul_address.clone(),
            token: std::env::var("CONSUL_HTTP_TOKEN").ok().filter(|token| !token.is_empty()).map(Secret),
        });
        settings.chain_name.clone_from(&discovery.advertise_chain_name);
        settings.chain_aliases.clone_from(&discovery.advertise_chain_aliases);
        settings.block_features.clone_from(&discovery.advertise_block_features);
        settings.first_streamable_block = discovery.first_streamable_block;
        Ok(settings)
    }
}

impl AccessArgs {
    fn tls(&self) -> anyhow::Result<Option<Tls>> {
        match (&self.tls_cert, &self.tls_key) {
            (None, None) => Ok(None),
            (Some(chain), Some(key)) => Ok(Some(Tls { certificates: read_text(chain)?, key: Secret(read_text(key)?) })),
            _ => Err(usage("TLS needs both --tls-cert and --tls-key")),
        }
    }

    /// A key that turns out empty must not leave the server open.
    fn keys(&self) -> anyhow::Result<Vec<Secret>> {
        let is_ours = |name: &str| name.starts_with("FIRESTELLAR_SERVE_") && !name.contains("RELAYER");
        let mut empty =
            std::env::vars_os().filter(|(_, value)| value.is_empty()).flat_map(|(name, _)| name.into_string());
        if let Some(name) = empty.find(|name| is_ours(name) && name.contains("API_KEY")) {
            return Err(usage(format!("{name} is empty: give it a value, or unset it")));
        }
        let mut keys: Vec<_> = self.api_key.iter().map(|key| key.trim().to_owned()).collect();
        let is_key = |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        if !keys.iter().all(|key| is_key(key)) {
            return Err(usage("an API key is empty, or has a space or a character that is not ASCII"));
        }
        if let Some(path) = &self.api_key_file {
            let (text, name) = (read_text(path)?, path.display());
            let lines = text.lines().map(str::trim).zip(1..);
            for (key, line) in lines.filter(|(key, _)| !key.is_empty() && !key.starts_with('#')) {
                ensure!(is_key(key), "{name}, line {line}: the API key has a space or a character that is not ASCII");
                keys.push(key.to_owned());
            }
            ensure!(keys.len() > self.api_key.len(), "{name} holds no API key");
        }
        Ok(keys.into_iter().map(Secret).collect())
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Many tools take zero for no limit. Here it would fail every wait.
fn timeout(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|timeout| !timeout.is_zero()).ok_or_else(|| "it must be above zero".to_owned())
}

/// Also in firecore's forms, `:10014` and `dns:///host:10014`.
fn relayer_url(text: &str) -> Result<Url, String> {
    let url = http_url(text.trim().trim_start_matches("dns:///"))?;
    let has_port = url.port().is_some() || text.contains("://") || text.trim().ends_with(":80");
    if has_port { Ok(url) } else { Err("expected host:port".to_owned()) }
}

fn http_url(text: &str) -> Result<Url, String> {
    let full = match text.trim() {
        url if url.contains("://") => url.to_owned(),
        port if port.starts_with(':') => format!("http://127.0.0.1{port}"),
        address => format!("http://{address}"),
    };
    let url = Url::parse(&full).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "expected host:port, http://host:port or https://host:port".to_owned())
}
