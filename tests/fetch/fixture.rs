//! A folder to run `fetch` in, the sample's ledgers, and the lines that they must give.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use firestellar::stellar_xdr::LedgerCloseMetaV2;
use tempfile::TempDir;

use crate::support::core::StandInCore;
use crate::support::process::{Running, firestellar, run};
use crate::support::{self, framed, sample, standalone};

pub const INIT: &str = "FIRE INIT 3.0 sf.stellar.type.v1.Block\n";

static LEDGERS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(sample);
static LINES: LazyLock<Vec<String>> =
    LazyLock::new(|| whole_lines(&run(&mut firestellar("fetch sample")).succeeded().stdout));

pub fn ledgers(range: RangeInclusive<u32>) -> &'static [Vec<u8>] {
    &LEDGERS[*range.start() as usize - 2..*range.end() as usize - 1]
}

pub fn ledger(sequence: u32) -> Vec<u8> {
    LEDGERS[sequence as usize - 2].clone()
}

/// A ledger from 64 on, changed by `edit`.
pub fn edited(sequence: u32, edit: impl FnOnce(&mut LedgerCloseMetaV2)) -> Vec<u8> {
    support::edited(&ledger(sequence), edit)
}

/// A valid ledger of another chain: the one after it does not link to it.
pub fn twin(sequence: u32) -> Vec<u8> {
    edited(sequence, |meta| meta.ledger_header.header.id_pool += 1)
}

/// The block lines of a run, without a last one that a kill cut short.
pub fn whole_lines(stdout: &str) -> Vec<String> {
    assert!(stdout.starts_with(INIT) || INIT.starts_with(stdout), "{stdout:.80}");
    stdout.split_inclusive('\n').skip(1).filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
}

pub fn number(line: &str) -> u32 {
    line.split(' ').nth(2).unwrap().parse().unwrap()
}

pub fn numbers(stdout: &str) -> Vec<u32> {
    whole_lines(stdout).iter().map(|line| number(line)).collect()
}

pub fn line(sequence: u32) -> &'static str {
    &LINES[sequence as usize - 2]
}

/// The output is exactly the sample's lines for `range`.
#[track_caller]
pub fn assert_lines(stdout: &str, range: RangeInclusive<u32>) {
    assert_eq!(numbers(stdout), range.clone().collect::<Vec<_>>());
    let expected: String = range.flat_map(|sequence| [line(sequence), "\n"]).collect();
    assert!(stdout.strip_prefix(INIT) == Some(&expected), "the lines have the right numbers, but differ");
}

#[track_caller]
pub fn wait_for_block(running: &mut Running, sequence: u32) {
    running.wait_until(&format!("block {sequence} is out"), |running| numbers(&running.stdout()).contains(&sequence));
}

pub fn stand_in(last: u32) -> StandInCore {
    StandInCore::new(ledgers(2..=last), &standalone())
}

/// A working directory, with the cursor in `state`.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn write_ledgers(&self, name: &str, ledgers: &[Vec<u8>]) {
        self.write(name, framed(ledgers));
    }

    pub fn fetch(&self, arguments: &str) -> Command {
        let mut command = firestellar(&format!("fetch --state-dir state {arguments}"));
        command.current_dir(&self.0);
        command
    }

    pub fn fetch_core(&self, core: &StandInCore, arguments: &str) -> Command {
        let mut command = self.fetch(&format!("captive-core {arguments}"));
        command.args(core.flags());
        command
    }

    pub fn cursor(&self) -> Option<u32> {
        let cursor: serde_json::Value = serde_json::from_slice(&fs::read(self.path("state/cursor.json")).ok()?).ok()?;
        Some(cursor["LastFiredBlock"]["num"].as_u64()? as u32)
    }
}
