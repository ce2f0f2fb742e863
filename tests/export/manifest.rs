//! Outputs that a run's rows do not belong in, and files that are not ours.

use std::fs;

use firestellar::extract::Table;

use crate::support::{framed, sample};
use crate::{Out, first_empty_ledger};

const FIRST_RUN: &str = "sample --format jsonl --tables ledgers --stop-block 20";
const SECOND_RUN: &str = "sample --format jsonl --tables ledgers --stop-block 40";
const MANIFEST: &str = "_firestellar.json";

#[test]
fn a_run_that_disagrees_is_refused_and_changes_nothing() {
    let out = Out::of(FIRST_RUN);
    let before = out.files();
    for (flag, cause) in [
        ("--era-id x", "era_id is null there, but \"x\" in this run"),
        ("--ledger-range-size 5", "ledger_range_size is 10000 there, but 5"),
        ("--ledger-range 5", "ledger_range is null there"),
        ("--raw-xdr", "raw_xdr is false there"),
        ("--no-diagnostic-events", "diagnostic_events is true there"),
        ("--transfers-from-operations", "transfers_from_operations is false there"),
        ("--ledgers-per-file 7", "ledgers_per_file is 1000 there"),
    ] {
        out.extract(&format!("{SECOND_RUN} {flag}")).failed(1, &[MANIFEST, cause]);
    }
    assert!(out.files() == before);

    let clean = fs::read_to_string(out.path(MANIFEST)).unwrap();
    for (from, to, cause) in [
        ("Standalone", "Other", "network_passphrase is \"Other Network"),
        ("\"schema_version\": 1", "\"schema_version\": 99", "schema version is 99"),
        ("\"layout_version\": 1", "\"layout_version\": 99", "layout version is 99"),
        ("\"raw_xdr\"", "\"new_option\"", "unknown field `new_option`"),
        ("}", "", "cannot be read"),
    ] {
        fs::write(out.path(MANIFEST), clean.replace(from, to)).unwrap();
        out.extract(SECOND_RUN).failed(1, &[MANIFEST, cause]);
    }
    fs::remove_file(out.path(MANIFEST)).unwrap();
    out.extract(SECOND_RUN).failed(1, &[MANIFEST, "it is missing"]);
}

#[test]
fn the_first_releases_manifest_opens_however_an_editor_saved_it() {
    let manifest = r#"{
        "layout_version": 1, "schema_version": 1, "ledgers_per_file": 25,
        "network_passphrase": "Standalone Network ; February 2017",
        "options": {"diagnostic_events": true, "era_id": null, "ledger_range": null, "ledger_range_size": 10000,
                    "raw_xdr": false, "transfers_from_operations": false}
    }"#;
    let out = Out::new();
    fs::write(out.path(MANIFEST), format!("\u{feff}\n{manifest}\n").replace('\n', " \r\n\r\n")).unwrap();
    out.extract(SECOND_RUN).succeeded();
    assert_eq!(out.ranges("ledgers"), [(2, 24), (25, 40)]);
}

#[test]
fn another_chain_of_the_same_network_is_refused() {
    let out = Out::of(FIRST_RUN);
    let path = out.path("_hashes/0000000000/0000000020");
    let hash = fs::read_to_string(&path).unwrap();
    fs::write(&path, "ab".repeat(32)).unwrap();
    out.extract(SECOND_RUN).failed(1, &["ledger 20", hash.trim(), "another chain"]);
    assert_eq!(out.ranges("ledgers"), [(2, 20)]);

    fs::write(&path, format!("\u{feff}{}\r\n", hash.to_uppercase())).unwrap();
    out.extract(SECOND_RUN).succeeded();
}

#[test]
fn a_refusal_that_comes_while_later_files_are_written_leaves_no_draft() {
    let out = Out::of("sample --ledgers-per-file 10 --stop-block 19");
    fs::write(out.path("_hashes/0000000000/0000000019"), "ab".repeat(32)).unwrap();
    out.extract("sample").failed(1, &["another chain"]);
    assert_eq!(out.files().keys().find(|name| name.ends_with(".tmp")), None);
}

#[test]
fn the_network_of_ledgers_without_transactions_is_not_guessed() {
    let (out, input) = (Out::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&input, framed(&sample()[first_empty_ledger() as usize - 2..][..1])).unwrap();
    let arguments = format!("file {}", input.path().display());
    out.extract(&arguments).failed(1, &["state --network"]);
    out.extract(&format!("{arguments} --network testnet")).succeeded();
}

#[test]
fn files_of_others_are_never_removed() {
    let out = Out::of(FIRST_RUN);
    let theirs = ["notes.txt", "ledgers/notes.draft.tmp", "ledgers/0000000000/.hidden.jsonl", "other/.a.draft.tmp"];
    for name in theirs {
        fs::create_dir_all(out.path(name).parent().unwrap()).unwrap();
        fs::write(out.path(name), "").unwrap();
    }
    out.extract(SECOND_RUN).succeeded();
    out.assert_has(&[Table::Ledgers], 2..=40);

    let ours = out.path("ledgers/0000000000/0000000002-0000000020.jsonl");
    for (name, cause) in [("0000000002-0000000020 copy", "move it away"), ("0000000015-0000000016", "overlaps")] {
        let copy = ours.with_file_name(format!("{name}.jsonl"));
        fs::copy(&ours, &copy).unwrap();
        out.extract(SECOND_RUN).failed(1, &[name, cause]);
        fs::remove_file(copy).unwrap();
    }
    assert!(theirs.iter().all(|name| out.path(name).exists()));
}
