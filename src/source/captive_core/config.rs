//! The config that core is given: a preset or the user's file, made safe for a captive core and filled in.

use std::fs;

use toml::{Table, Value, toml};

use super::CoreOptions;
use super::storage::CONFIG;
use crate::network::{KnownNetwork, Network};
use crate::source::{SourceError, SourceFault};

/// With these, a validator's own config would make a second copy of the validator, or take the pipe from us.
const DROPPED_KEYS: [&str; 7] = [
    "CATCHUP_RECENT",
    "COMMANDS",
    "MANUAL_CLOSE",
    "METADATA_OUTPUT_STREAM",
    "NODE_HOME_DOMAIN",
    "NODE_IS_VALIDATOR",
    "NODE_SEED",
];

/// In a file with a seed, these name that node's own files, which `new-db` would wipe.
const NODE_FILE_KEYS: [&str; 3] = ["BUCKET_DIR_PATH", "DATABASE", "LOG_FILE_PATH"];

/// Core has come to refuse these. Older files still have them, since the Go tool leaves them out.
const RETIRED_KEYS: [&str; 5] = [
    "DEPRECATED_SQL_LEDGER_STATE",
    "EXPERIMENTAL_BUCKETLIST_DB",
    "EXPERIMENTAL_BUCKETLIST_DB_INDEX_CUTOFF",
    "EXPERIMENTAL_BUCKETLIST_DB_INDEX_PAGE_SIZE_EXPONENT",
    "KNOWN_CURSORS",
];

/// The keys that decide what a ledger's meta holds start with these.
const META_KEYS: [&str; 4] = ["BACKFILL_", "EMIT_", "ENABLE_SOROBAN_", "NETWORK_PASSPHRASE"];

pub(super) struct Config {
    pub(super) text: String,
    pub(super) network: Network,
    /// The commands that fetch file `{0}` of an archive to `{1}`.
    pub(super) archives: Vec<String>,
    /// Without a quorum, core can only replay the archives.
    pub(super) has_quorum: bool,
}

impl Config {
    pub(super) fn build(options: &CoreOptions, stated: Option<Network>) -> Result<Self, SourceError> {
        let origin = options.config.as_ref().map_or("captive core".into(), |path| path.display().to_string());
        let failed = |cause: String| SourceError::failed(&origin, cause);
        let (mut table, network) = match &options.config {
            Some(path) => {
                let text = fs::read_to_string(path).map_err(|error| failed(error.to_string()))?;
                if fs::canonicalize(path).is_ok_and(|path| {
                    fs::canonicalize(&options.storage).is_ok_and(|folder| folder.join(CONFIG) == path)
                }) {
                    return Err(failed("core's storage keeps a generated file of that name: move it elsewhere".into()));
                }
                let table = parse(&text).map_err(failed)?;
                let network = network_of(&table, stated).map_err(|fault| SourceError::new(&origin, fault))?;
                (table, network)
            }
            None => {
                let network = stated.unwrap_or(KnownNetwork::Testnet.into());
                let mut table = parse(preset(&network)).map_err(failed)?;
                let validators = table.get_mut("VALIDATORS").and_then(Value::as_array_mut).into_iter().flatten();
                for (validator, url) in validators.filter_map(Value::as_table_mut).zip(options.archives.iter().cycle())
                {
                    validator.insert("HISTORY".into(), url.get_command().into());
                }
                (table, network)
            }
        };
        make_captive(&mut table).map_err(failed)?;

        if archive_commands(&table).is_empty() {
            let archive = |(url, number): (&super::ArchiveUrl, usize)| {
                (format!("h{number}"), Table::from_iter([("get".into(), url.get_command().into())]).into())
            };
            table.insert("HISTORY".into(), Table::from_iter(options.archives.iter().zip(0..).map(archive)).into());
        }
        let archives = archive_commands(&table);
        if archives.is_empty() {
            let cause = format!("no history archive is known for {network}: give --stellar-core-history-archive-urls");
            return Err(failed(cause));
        }
        let has_quorum = table.contains_key("VALIDATORS") || table.contains_key("QUORUM_SET");
        fill_in(&mut table, &network, has_quorum, options.backfill_events);
        let text = toml::to_string(&table).map_err(|error| failed(error.to_string()))?;
        Ok(Self { text, network, archives, has_quorum })
    }

    /// Whether core writes the same meta under this config as under the `other` text.
    pub(super) fn gives_the_meta_of(&self, other: &str) -> bool {
        let shaping = |text: &str| {
            let mut table: Table = text.parse().unwrap_or_default();
            table.retain(|key, _| META_KEYS.iter().any(|start| key.starts_with(start)));
            table
        };
        shaping(&self.text) == shaping(other)
    }
}

fn preset(network: &Network) -> &'static str {
    match network.known() {
        Some(KnownNetwork::Mainnet) => include_str!("presets/mainnet.toml"),
        Some(KnownNetwork::Testnet) => include_str!("presets/testnet.toml"),
        Some(KnownNetwork::Futurenet) => include_str!("presets/futurenet.toml"),
        Some(KnownNetwork::Standalone) | None => "",
    }
}

/// An error names the line but does not quote it, since it may hold a seed.
fn parse(text: &str) -> Result<Table, String> {
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.split('\n').count(), error.message())
    })?;
    match table.keys().find(|key| **key != key.to_uppercase()) {
        Some(key) => Err(format!("stellar-core's keys are upper case, and {key:?} is not")),
        None => Ok(table),
    }
}

fn network_of(table: &Table, stated: Option<Network>) -> Result<Network, SourceFault> {
    match (stated, table.get("NETWORK_PASSPHRASE").and_then(Value::as_str).map(Network::new)) {
        (Some(stated), Some(found)) if stated != found => Err(SourceFault::OtherNetwork { stated, found }),
        (stated, found) => Ok(stated.or(found).unwrap_or(KnownNetwork::Testnet.into())),
    }
}

/// Takes out all that would let core vote, publish or wipe another node's data.
fn make_captive(table: &mut Table) -> Result<(), String> {
    let node_files = if table.contains_key("NODE_SEED") { &NODE_FILE_KEYS[..] } else { &[] };
    for key in [&DROPPED_KEYS, node_files, &RETIRED_KEYS].concat() {
        if table.remove(key).is_some() {
            tracing::warn!("{key} is left out of the captive core's config");
        }
    }
    if table.get("DATABASE").and_then(Value::as_str).is_some_and(|url| !url.starts_with("sqlite3://")) {
        return Err("DATABASE must be a sqlite3:// one, since a captive core wipes it".into());
    }
    let archives = table.get_mut("HISTORY").and_then(Value::as_table_mut).into_iter().flatten();
    archives
        .filter_map(|(_, archive)| archive.as_table_mut())
        .for_each(|archive| archive.retain(|key, _| key == "get"));
    Ok(())
}

fn archive_commands(table: &Table) -> Vec<String> {
    let named = table.get("HISTORY").and_then(Value::as_table).into_iter().flat_map(Table::values);
    let validators = table.get("VALIDATORS").and_then(Value::as_array).into_iter().flatten();
    let commands = named.map(|archive| archive.get("get")).chain(validators.map(|validator| validator.get("HISTORY")));
    commands.filter_map(|command| Some(command?.as_str()?.to_owned())).collect()
}

/// The keys that shape the meta are the Go tool's, so that blocks are the same.
fn fill_in(table: &mut Table, network: &Network, has_quorum: bool, backfill_events: bool) {
    let defaults = toml! {
        DATABASE = "sqlite3://stellar.db"
        LOG_FILE_PATH = ""
        HTTP_PORT = 0
        BUCKETLIST_DB_INDEX_PAGE_SIZE_EXPONENT = 12
        BUCKETLIST_DB_MEMORY_FOR_CACHING = 0
        BACKFILL_RESTORE_META = true
        EMIT_CLASSIC_EVENTS = true
        EMIT_SOROBAN_TRANSACTION_META_EXT_V1 = true
        ENABLE_DIAGNOSTICS_FOR_TX_SUBMISSION = true
        ENABLE_SOROBAN_DIAGNOSTIC_EVENTS = true
    };
    for (key, value) in defaults {
        table.entry(key).or_insert(value);
    }
    table.insert("NETWORK_PASSPHRASE".into(), network.passphrase().into());
    // Otherwise a core with an empty database skips to a recent checkpoint. Any other core ignores it.
    table.insert("CATCHUP_COMPLETE".into(), true.into());
    if backfill_events {
        table.extend(toml! {
            BACKFILL_STELLAR_ASSET_EVENTS = true
            EMIT_CLASSIC_EVENTS = true
            EMIT_LEDGER_CLOSE_META_EXT_V1 = true
        });
    }
    if !has_quorum {
        // Core wants a quorum even for a replay, which never consults it. This is the key of all zeros.
        table.extend(toml! {
            UNSAFE_QUORUM = true
            FAILURE_SAFETY = 0
            [QUORUM_SET]
            THRESHOLD_PERCENT = 100
            VALIDATORS = ["GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF"]
        });
    }
}
