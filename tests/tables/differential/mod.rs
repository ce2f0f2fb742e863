//! Our rows beside those of stellar-extract, stellar-etl and the Go SDK, column by column.
//!
//! Every column of a peer's row must equal ours, and every row must have a partner, unless one of the [rules]
//! explains it.

mod etl;
mod rules;
mod sdk;
mod stellar_extract;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use firestellar::extract::{Options, Table, Tables};
use serde_json::{Map, Value};

use self::rules::RULES;
use crate::{support, tables_of};

type Row = Map<String, Value>;

/// The column of a mismatch that is about a whole row.
const ROW: &str = "(row)";

/// The ledger files that both stellar-extract and stellar-etl were run on.
const SETS: [&str; 4] = ["mainnet-36154623", "mainnet-53312000", "mainnet-60661500-60661501", "standalone-events"];

/// A value that differs. A row without a partner has null on the other side.
struct Mismatch<'a> {
    peer: &'a str,
    table: &'a str,
    column: &'a str,
    ours: &'a Value,
    theirs: &'a Value,
    our_row: &'a Value,
    their_row: &'a Value,
}

#[derive(Default)]
struct Comparison {
    /// The unexplained mismatches of each column: how many, and the first.
    unexplained: BTreeMap<String, (usize, String)>,
    used: BTreeSet<&'static str>,
    equal: usize,
}

impl Comparison {
    /// Pairs rows by the values of `key`, in order where several share them.
    fn tables(&mut self, peer: &str, table: &str, key: &[&str], ours: Vec<Value>, theirs: Vec<Value>) {
        let key_of = |row: &Value| key.iter().map(|column| row[column].to_string()).collect::<Vec<_>>();
        let mut waiting: BTreeMap<_, VecDeque<&Value>> = BTreeMap::new();
        ours.iter().for_each(|row| waiting.entry(key_of(row)).or_default().push_back(row));
        let mut pairs: Vec<_> = theirs
            .iter()
            .map(|row| (waiting.get_mut(&key_of(row)).and_then(VecDeque::pop_front).unwrap_or(&Value::Null), row))
            .collect();
        pairs.extend(waiting.into_values().flatten().map(|row| (row, &Value::Null)));

        for (our_row, their_row) in pairs {
            let whole = Mismatch { peer, table, column: ROW, ours: our_row, theirs: their_row, our_row, their_row };
            match their_row.as_object().filter(|_| !our_row.is_null()) {
                None => self.check(&whole),
                Some(columns) => columns.iter().for_each(|(column, theirs)| {
                    self.check(&Mismatch { column, ours: &our_row[column], theirs, ..whole });
                }),
            }
        }
    }

    fn check(&mut self, mismatch: &Mismatch) {
        let Mismatch { peer, table, column, ours, theirs, our_row, .. } = mismatch;
        if ours == theirs {
            self.equal += 1;
        } else if let Some((name, _)) = RULES.iter().find(|(_, explains)| explains(mismatch)) {
            self.used.insert(name);
        } else {
            let side = if *column == ROW && ours.is_null() { " of theirs" } else { "" };
            let example = || {
                let (ledger, operation) = (&our_row["ledger_sequence"], &our_row["operation_id"]);
                format!("ours {:.700}, theirs {:.700} in {ledger}/{operation}", ours.to_string(), theirs.to_string())
            };
            self.unexplained.entry(format!("{peer} {table}.{column}{side}")).or_insert_with(|| (0, example())).0 += 1;
        }
    }

    fn assert_all_explained(&self, at_least_equal: usize) {
        let lines: Vec<_> =
            self.unexplained.iter().map(|(at, (count, first))| format!("{at} x{count}: {first}")).collect();
        assert!(lines.is_empty(), "unexplained differences:\n{}", lines.join("\n"));
        assert!(self.equal >= at_least_equal, "only {} values were equal", self.equal);
    }
}

/// The ledger file that a name in `../shared/expected` stands for.
fn ledger_file(set: &str) -> std::path::PathBuf {
    support::shared(&format!("ledgers/{}.xdr.zst", set.replacen('-', "/", 1)))
}

fn extract_file(path: &Path, options: &Options) -> Vec<Tables> {
    support::read_ledgers(path).iter().map(|xdr| tables_of(xdr, &support::network_of(path), options)).collect()
}

/// Each table's rows as JSON.
fn by_table(ledgers: &[Tables]) -> BTreeMap<String, Vec<Value>> {
    let mut all: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for tables in ledgers {
        let Value::Object(tables) = serde_json::to_value(tables).unwrap() else { panic!() };
        for (name, rows) in tables {
            let Value::Array(rows) = rows else { panic!() };
            all.entry(name).or_default().extend(rows);
        }
    }

    // What the rules need to know about a row's operation.
    let kind = |row: &Value| (row["operation_id"].as_i64(), (row["op_type"].clone(), row["soroban_operation"].clone()));
    let kinds: BTreeMap<_, _> = all["operations"].iter().map(kind).collect();
    for name in ["effects", "trades", "contract_creations"] {
        for row in all.get_mut(name).unwrap() {
            (row["op_type"], row["host_function"]) = kinds[&row["operation_id"].as_i64()].clone();
        }
    }
    all
}

/// A peer writes no file for a table without rows.
fn read_rows(path: &Path) -> Vec<Row> {
    let Ok(mut bytes) = std::fs::read(path) else { return Vec::new() };
    if path.extension().unwrap() == "zst" {
        bytes = zstd::decode_all(&bytes[..]).unwrap();
    }
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn rows_equal_the_peers_but_for_the_named_rules() {
    let mut comparison = Comparison::default();
    for set in SETS {
        let ours = by_table(&extract_file(&ledger_file(set), &Options { raw_xdr: true, ..Options::default() }));
        let folder = support::shared(&format!("expected/stellar-extract/{set}"));
        stellar_extract::compare(&mut comparison, &ours, &folder, "jsonl.zst");
        etl::compare(&mut comparison, &ours, &support::shared(&format!("expected/stellar-etl/{set}")));
    }
    sdk::compare(&mut comparison);
    comparison.assert_all_explained(900_000);
    let unused: Vec<_> = RULES.iter().map(|(name, _)| name).filter(|name| !comparison.used.contains(*name)).collect();
    assert!(unused.is_empty(), "no difference needs {unused:?}");
}

#[test]
fn the_docs_list_every_rule_in_order() {
    let page = include_str!("../../../docs/table-differences.md");
    let listed: Vec<_> = page.lines().filter_map(|line| Some(line.strip_prefix("| **")?.split_once("**")?.0)).collect();
    assert_eq!(listed, RULES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs ../shared"]
fn row_counts_are_those_of_an_independent_model() {
    use Table::*;
    let expected = [
        (Ledgers, [1, 1, 2, 329]),
        (Transactions, [190, 163, 501, 764]),
        (Operations, [265, 234, 998, 1404]),
        (Effects, [11, 357, 720, 1974]),
        (Trades, [1, 29, 29, 130]),
        (Accounts, [212, 191, 522, 1006]),
        (Trustlines, [114, 99, 527, 674]),
        (AccountSigners, [1, 16, 33, 86]),
        (NativeBalances, [212, 191, 522, 1006]),
        (Offers, [159, 90, 347, 238]),
        (ClaimableBalances, [0, 57, 0, 50]),
        (LiquidityPools, [0, 13, 11, 74]),
        (ConfigSettings, [0, 0, 0, 46]),
        (Ttl, [0, 9, 19, 116]),
        (ContractEvents, [0, 21, 5552, 6082]),
        (ContractData, [0, 10, 93, 112]),
        (ContractCode, [0, 0, 0, 12]),
        (ContractCreations, [0, 0, 0, 19]),
        (TokenTransfers, [196, 296, 1096, 1953]),
        (EvictedKeys, [0, 0, 0, 52]),
        (RestoredKeys, [0, 0, 0, 8]),
    ];
    let sets = SETS.map(|set| extract_file(&ledger_file(set), &Options::default()));
    let count = |table| sets.each_ref().map(|set| set.iter().map(|tables| tables.row_count(table)).sum::<usize>());
    assert_eq!(Table::ALL.map(|table| (table, count(table))), expected);

    let deleted = |table: Table| {
        let (flag, mut rows) = (table.columns().iter().position(|column| column.name == "deleted").unwrap(), 0);
        let mut count = |column, cell: firestellar::extract::Cell| {
            rows += usize::from(column == flag && cell == firestellar::extract::Cell::Bool(true))
        };
        sets.iter().flatten().for_each(|tables| tables.visit(table, &mut count));
        rows
    };
    let tables = [
        Accounts,
        AccountSigners,
        Trustlines,
        Offers,
        ClaimableBalances,
        LiquidityPools,
        Ttl,
        ContractData,
        ContractCode,
    ];
    assert_eq!(tables.map(deleted), [8, 10, 16, 148, 23, 6, 36, 30, 2]);
}

mod peer {
    use super::*;

    /// Runs the real stellar-extract on every mainnet, testnet and standalone file.
    #[test]
    #[ignore = "needs ../shared and stellar-extract"]
    fn a_fresh_run_of_stellar_extract_differs_only_by_the_named_rules() {
        let mut comparison = Comparison::default();
        for (path, network) in
            support::shared_ledger_files().into_iter().filter(|(_, network)| network.known().is_some())
        {
            let folder = tempfile::tempdir().unwrap();
            let stream = folder.path().join("ledgers.xdr");
            std::fs::write(&stream, support::framed(&support::read_ledgers(&path))).unwrap();
            let mut dump = std::process::Command::new(support::process::peer("EXTRACT"));
            support::process::run(dump.arg("dump").arg(&stream).arg(network.passphrase()).arg(folder.path()))
                .succeeded();
            stellar_extract::compare(
                &mut comparison,
                &by_table(&extract_file(&path, &Options::default())),
                folder.path(),
                "jsonl",
            );
        }
        comparison.assert_all_explained(2_000_000);
    }
}
