//! `extract` and `tables`, through the command and the library.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod clouds;
mod command;
mod exactly_once;
mod faults;
mod manifest;
mod readers;
mod stream;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;

use firestellar::extract::{self, Table};
use firestellar::ledger::Ledger;
use tempfile::TempDir;

use crate::support::files_under;
use crate::support::process::{Finished, firestellar, run};

/// An output folder.
struct Out(TempDir);

impl Out {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The output of one undisturbed run.
    #[track_caller]
    fn of(arguments: &str) -> Self {
        let out = Self::new();
        out.extract(arguments).succeeded();
        out
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = firestellar(&format!("extract {arguments} --out"));
        command.arg(self.0.path());
        command
    }

    fn extract(&self, arguments: &str) -> Finished {
        run(&mut self.command(arguments))
    }

    /// Every file, drafts too, by name.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let read = |path: PathBuf| {
            let name = path.strip_prefix(self.0.path()).unwrap().to_str().unwrap().to_owned();
            Some((name, fs::read(path).ok()?))
        };
        files_under(self.0.path()).into_iter().filter_map(read).collect()
    }

    /// The first and last ledger of each of the table's published files.
    fn ranges(&self, table: &str) -> Vec<(u32, u32)> {
        let range = |path: &PathBuf| {
            let (first, last) = path.file_stem()?.to_str()?.split_once('-')?;
            Some((first.parse().ok()?, last.parse().ok()?))
        };
        files_under(&self.path(table)).iter().filter_map(range).collect()
    }

    /// The table's JSON lines, in the order of their files' names.
    fn lines(&self, table: Table) -> String {
        let files = files_under(&self.path(table.name())).into_iter();
        let lines = files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        lines.map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    #[track_caller]
    fn assert_equals(&self, other: &Self) {
        let (ours, theirs) = (self.files(), other.files());
        assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>());
        ours.iter().for_each(|(name, content)| assert!(*content == theirs[name], "{name} differs"));
    }

    /// It has the rows of these ledgers of the sample in `tables`, each once and in order.
    #[track_caller]
    fn assert_has(&self, tables: &[Table], ledgers: RangeInclusive<u32>) {
        for &table in tables {
            assert!(
                self.lines(table) == sample_lines(table, ledgers.clone()),
                "{table}: {:?}",
                self.ranges(table.name())
            );
        }
    }
}

/// The sample's first ledger without a transaction.
fn first_empty_ledger() -> u32 {
    (2..).find(|&sequence| sample_lines(Table::Transactions, [sequence]).is_empty()).unwrap()
}

/// The library's rows for these ledgers of the sample, as serde writes them.
fn sample_lines(table: Table, ledgers: impl IntoIterator<Item = u32>) -> String {
    static TABLES: std::sync::LazyLock<Vec<BTreeMap<String, String>>> = std::sync::LazyLock::new(|| {
        let lines = |xdr: &Vec<u8>| {
            let ledger = Ledger::parse(xdr, &support::standalone()).unwrap();
            let tables = extract::tables(&ledger, extract::TableSet::ALL, &Default::default()).unwrap();
            let json = serde_json::to_string(&tables).unwrap();
            let rows: BTreeMap<String, Vec<&serde_json::value::RawValue>> = serde_json::from_str(&json).unwrap();
            rows.into_iter().map(|(name, rows)| (name, rows.iter().map(|row| format!("{row}\n")).collect())).collect()
        };
        support::sample().iter().map(lines).collect()
    });
    ledgers.into_iter().map(|sequence| &*TABLES[sequence as usize - 2][table.name()]).collect()
}
