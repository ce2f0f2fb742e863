//! The config that core is given.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use firestellar::stellar_xdr::{GeneralizedTransactionSet, TransactionSetV1};
use toml::Table;

use crate::fixture::{Folder, edited, stand_in};
use crate::support::core::StandInCore;
use crate::support::process::run;

/// For a ledger without transactions, which fits any network, and an archive on disk that names none.
pub fn fetch(folder: &Folder, core: &StandInCore, flags: &str) -> Command {
    let empty = edited(100, |meta| {
        let header = &mut meta.ledger_header.header;
        let set = TransactionSetV1 { previous_ledger_hash: header.previous_ledger_hash.clone(), ..Default::default() };
        (meta.tx_set, meta.tx_processing) = (GeneralizedTransactionSet::V1(set), Default::default());
        header.ledger_seq = 2;
    });
    core.close(2, &empty);
    fs::write(core.path("archive/.well-known/stellar-history.json"), r#"{"currentLedger": 63}"#).unwrap();
    let mut command =
        folder.fetch(&format!("captive-core 2 --stop-block 2 --ignore-cursor --skip-hash-checks {flags}"));
    command.arg("--stellar-core-bin").arg(core.program());
    command.arg("--stellar-core-history-archive-urls").arg(format!("{0},{0}/", core.archive_url()));
    command
}

fn config(folder: &Folder, flags: &str) -> Table {
    run(&mut fetch(folder, &stand_in(2), flags)).succeeded();
    let path = folder.path("captive-core/stellar-core.conf");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    fs::read_to_string(path).unwrap().parse().unwrap()
}

#[test]
fn presets_have_their_validators_the_go_tool_s_events_and_no_admin_port() {
    for (flags, passphrase, validators) in [
        ("", "Test SDF Network ; September 2015", 3),
        ("--stellar-core-network mainnet", "Public Global Stellar Network ; September 2015", 21),
        ("--network futurenet", "Test SDF Future Network ; October 2022", 1),
    ] {
        let config = config(&Folder::new(), flags);
        assert_eq!(config["NETWORK_PASSPHRASE"].as_str(), Some(passphrase));
        assert_eq!(config["HTTP_PORT"].as_integer(), Some(0));
        assert_eq!(config["EMIT_CLASSIC_EVENTS"].as_bool(), Some(true));
        assert!(!config.contains_key("BACKFILL_STELLAR_ASSET_EVENTS"));
        assert_eq!(config["VALIDATORS"].as_array().unwrap().len(), validators);
        for validator in config["VALIDATORS"].as_array().unwrap() {
            stellar_strkey::ed25519::PublicKey::from_string(validator["PUBLIC_KEY"].as_str().unwrap()).unwrap();
            assert!(validator["HISTORY"].as_str().unwrap().starts_with("curl -sfg file:///"));
        }
    }
}

#[test]
fn a_flag_gives_old_ledgers_the_events_of_a_lake() {
    let config = config(&Folder::new(), "--stellar-core-backfill-events");
    assert_eq!(config["BACKFILL_STELLAR_ASSET_EVENTS"].as_bool(), Some(true));
}

#[test]
fn a_validator_s_own_file_keeps_its_settings_but_cannot_vote_or_publish() {
    let folder = Folder::new();
    let text = "NETWORK_PASSPHRASE = 'Mine \" ; 2020'\nHTTP_PORT = 8000\nKNOWN_PEERS = ['127.0.0.1:1']\n\
                EMIT_CLASSIC_EVENTS = false\nNODE_SEED = 'SSECRET'\nNODE_IS_VALIDATOR = true\n\
                [HISTORY.own]\nget = 'cp /none/{0} {1}'\nput = 'cp {0} /none/{1}'\n";
    folder.write("clean.cfg", text);
    folder.write("windows.cfg", format!("\u{feff}\r\n{}", text.replace('\n', "  \r\n\r\n ")));
    let clean = config(&folder, "--stellar-core-conf clean.cfg");
    assert_eq!(config(&folder, "--stellar-core-conf windows.cfg"), clean);

    assert_eq!(clean["NETWORK_PASSPHRASE"].as_str(), Some("Mine \" ; 2020"));
    assert_eq!((clean["HTTP_PORT"].as_integer(), clean["EMIT_CLASSIC_EVENTS"].as_bool()), (Some(8000), Some(false)));
    assert!(clean.contains_key("KNOWN_PEERS") && !clean.contains_key("NODE_SEED"));
    assert!(!clean.contains_key("NODE_IS_VALIDATOR") && clean["HISTORY"]["own"].get("put").is_none());
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let (folder, core) = (Folder::new(), stand_in(2));
    for (text, cause) in [
        ("HTTP_PORT = 0\nNODE_SEED = SSECRET self\n", "line 2"),
        ("DATABASE = 'postgresql://password=SSECRET'", "sqlite3"),
        ("NETWORK_PASSPHRASE = 'Other'", "not on testnet"),
        ("http_port = 0", "upper case"),
    ] {
        folder.write("core.cfg", text);
        let mut command = fetch(&folder, &core, "--stellar-core-conf core.cfg --network testnet");
        assert!(!run(&mut command).failed(1, &["core.cfg", cause]).stderr.contains("SSECRET"));
    }
}

#[test]
fn a_network_without_validators_can_be_replayed_but_not_followed() {
    let (folder, core) = (Folder::new(), stand_in(2));
    run(&mut fetch(&folder, &core, "--network-passphrase Mine")).succeeded();
    run(&mut fetch(&folder, &core, "--network-passphrase Mine --stop-block 64"))
        .failed(1, &["validators", "at most 63"]);
}

#[test]
fn a_node_s_own_database_and_buckets_are_left_to_it() {
    let folder = Folder::new();
    let files = "DATABASE = 'sqlite3:///node/stellar.db'\nBUCKET_DIR_PATH = '/node/buckets'\n";
    folder.write("node.cfg", format!("NODE_SEED = 'SSECRET'\n{files}"));
    assert!(!config(&folder, "--stellar-core-conf node.cfg").to_string().contains("/node/"));
    folder.write("captive.cfg", files);
    assert_eq!(config(&folder, "--stellar-core-conf captive.cfg")["BUCKET_DIR_PATH"].as_str(), Some("/node/buckets"));
}

/// Keys that the Go tool leaves out, and with which core would not run.
pub const REFUSED_KEYS: &str =
    "DEPRECATED_SQL_LEDGER_STATE = false\nEXPERIMENTAL_BUCKETLIST_DB = true\nMANUAL_CLOSE = true\n";

#[test]
fn keys_that_core_would_refuse_are_left_out() {
    let folder = Folder::new();
    folder.write("old.cfg", REFUSED_KEYS);
    assert_eq!(config(&folder, "--stellar-core-conf old.cfg").keys().find(|key| REFUSED_KEYS.contains(*key)), None);
}

#[test]
fn the_user_s_file_is_never_overwritten() {
    let (folder, text) = (Folder::new(), "NODE_SEED = 'SSECRET'\n");
    folder.write("stellar-core.conf", text);
    run(&mut fetch(&folder, &stand_in(2), "--stellar-core-conf stellar-core.conf --stellar-core-storage ."))
        .failed(1, &["stellar-core.conf", "move it"]);
    assert_eq!(fs::read_to_string(folder.path("stellar-core.conf")).unwrap(), text);
}
