//! The real firecore and the Go tool, on stores that we wrote, and we on theirs.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::fixture::*;
use crate::support::firecore::{self, Firecore};
use crate::support::process::{firestellar, peer, run};
use crate::support::shared;
use crate::tools::{json_values, with_broken_hashes};

/// Runs firecore's reader and merger on the sample's blocks `first` to `last`.
fn firecore_writes(stores: &Stores, first_streamable: u32, first: u64, last: u64) {
    let lines = run(&mut firestellar(&format!("fetch sample --start-block {first} --stop-block {last}"))).succeeded();
    let path = stores.folder.path().join("lines");
    fs::write(&path, lines.stdout).unwrap();
    Firecore::store(&path, stores.folder.path(), first_streamable);
}

fn numbers(blocks: &[Value], pointer: &str) -> Vec<u64> {
    let number = |block: &Value| block.pointer(pointer).unwrap_or_else(|| panic!("{block}")).to_string();
    blocks.iter().map(|block| number(block).trim_matches('"').parse().unwrap()).collect()
}

#[test]
#[ignore = "needs firecore"]
fn firecore_prints_checks_and_serves_our_store() {
    let stores = Stores::of_sample(2..=330);
    let (merged, one_blocks) = (stores.location(MERGED), stores.location(ONE));
    let printed =
        firecore::json_lines(&mut firecore::tools(&format!("print merged-blocks {merged} 100:200 --output jsonl")));
    assert!(numbers(&printed, "/number").into_iter().eq(100..=199));
    let loose = run(&mut firecore::tools(&format!("print one-block {one_blocks} 320"))).succeeded().stdout;
    assert!(loose.contains(&sample(320..=320)[0].id), "{loose}");
    let report = run(&mut firecore::tools(&format!("check merged-blocks {merged} --validate-payloads -r 2:299")))
        .succeeded()
        .stdout;
    assert!(report.contains("No hole found") && !report.contains('❌'), "{report}");

    let mut server = Firecore::start("firehose", stores.folder.path(), 2, &[]);
    server.wait_for_firehose();
    let client = format!("firehose-client {} 2:298 --plaintext --output jsonl", server.firehose);
    let served = firecore::json_lines(&mut firecore::tools(&client));
    assert!(numbers(&served, "/block/number").into_iter().eq(2..=298));
}

#[test]
#[ignore = "needs firecore"]
fn each_carries_on_from_the_other_to_the_same_bundles() {
    let ours = Stores::of_sample(2..=330);

    let begun_by_firecore = Stores::on_disk();
    firecore_writes(&begun_by_firecore, 2, 2, 250);
    run(&mut firestellar(&format!("tool-check-merged-blocks {}", begun_by_firecore.location(MERGED)))).succeeded();
    let log = run(&mut begun_by_firecore.command("sample")).succeeded().stderr;
    assert!(log.contains("at ledger 250"), "{log}");
    assert!(begun_by_firecore.contents(MERGED) == ours.contents(MERGED));
    begun_by_firecore.assert_holds(ONE, &sample(200..=330));

    let begun_by_us = Stores::of_sample(2..=150);
    firecore_writes(&begun_by_us, 2, 151, 330);
    assert!(begun_by_us.contents(MERGED) == ours.contents(MERGED));
    assert!(begun_by_us.contents(ONE).split_off("0000000300") == ours.contents(ONE));
}

#[test]
#[ignore = "needs firecore"]
fn we_complete_firecores_short_first_bundle() {
    let stores = Stores::on_disk();
    firecore_writes(&stores, 167, 167, 210);
    assert!(stores.contents(MERGED) == Stores::of_sample(167..=210).contents(MERGED));
    stores.store_sample(2..=166).succeeded();
    stores.assert_holds(MERGED, &sample(2..=199));
}

fn go_tool(arguments: &str) -> String {
    run(Command::new(peer("GO")).args(arguments.split_whitespace())).succeeded().stdout
}

/// Our newer schema has more union arms, each shown as null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        value => value,
    }
}

#[test]
#[ignore = "needs the Go tool and ../shared"]
fn blocks_decode_as_in_the_go_tool() {
    let stores = Stores::of_sample(2..=299);
    let mainnet = Stores::on_disk();
    run(mainnet.command("file").arg(shared("ledgers/mainnet/63092982-63093001.xdr.zst"))).succeeded();
    // The Go tool fails on text that is not UTF-8, and on protocol 28.
    for (stores, range) in
        [(&stores, "2:19"), (&stores, "21:83"), (&stores, "96:150"), (&stores, "161:298"), (&mainnet, "63092982:+4")]
    {
        let arguments = format!("tool-decode-block {} {range}", stores.location(MERGED));
        let (ours, theirs) = (run(&mut firestellar(&arguments)).succeeded().stdout, go_tool(&arguments));
        let [ours, theirs] = [ours, theirs].map(|text| without_nulls(json_values(&text).into()));
        assert!(ours == theirs && ours[0].is_object(), "blocks {range} differ");
    }
}

#[test]
#[ignore = "needs the Go tool"]
fn hashes_are_repaired_as_by_the_go_tool() {
    let (broken, ours, theirs) = (Stores::on_disk(), Stores::on_disk(), Stores::on_disk());
    broken.put_bundles(&with_broken_hashes(sample(100..=299)));
    let fix = |target: &Stores| {
        format!("fix fix-block-hashes {} {} 100:300", broken.location(MERGED), target.location(MERGED))
    };
    run(&mut firestellar(&fix(&ours))).succeeded();
    go_tool(&fix(&theirs));
    ours.assert_equals(&theirs);
    assert_eq!(ours.numbers(MERGED), [100, 200]);
}
