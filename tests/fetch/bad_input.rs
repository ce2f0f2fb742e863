//! A bad ledger stops the run after every good one, with a cursor that resumes at the bad one.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use firestellar::stellar_xdr::{
    ContractEvent, ContractEventBody, ContractEventV0, DiagnosticEvent, ScVal, TransactionMeta,
};

use crate::fixture::{Folder, assert_lines, edited, ledger, ledgers, stand_in, twin};
use crate::support::framed;
use crate::support::process::{Running, run};

/// It has transactions.
const BAD: u32 = 158;

/// A ledger in which these words stand before the XDR of an event's value.
pub fn with_words_before_a_value(words: &[u32]) -> Vec<u8> {
    const MARK: u32 = 0xfeed_beef;
    let marked = edited(BAD, |meta| {
        let TransactionMeta::V4(meta) = &mut meta.tx_processing.iter_mut().next().unwrap().tx_apply_processing else {
            panic!("an older meta");
        };
        let body = ContractEventBody::V0(ContractEventV0 { topics: Default::default(), data: ScVal::U32(MARK) });
        let event =
            DiagnosticEvent { in_successful_contract_call: true, event: ContractEvent { body, ..Default::default() } };
        meta.diagnostic_events = vec![event].try_into().unwrap();
    });
    let at = marked.windows(4).position(|word| word == MARK.to_be_bytes()).unwrap() - 4;
    let words: Vec<_> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
    [&marked[..at], &words, &marked[at..]].concat()
}

pub fn nested(depth: usize) -> Vec<u8> {
    let vector_of_one = [16, 1, 1];
    with_words_before_a_value(&vector_of_one.repeat(depth))
}

/// Frames that stand in place of the good one, with what the error must say.
fn bad_frames() -> Vec<(Vec<u8>, &'static str)> {
    let frame = |xdr: Vec<u8>| framed(&[xdr]);
    let mut wrong_hash = ledger(BAD);
    let hash = firestellar::ledger::Ledger::parse(ledger(BAD), &crate::support::standalone()).unwrap().hash().to_vec();
    let at = wrong_hash.windows(32).position(|bytes| bytes == hash).unwrap();
    wrong_hash[at] ^= 1;
    vec![
        (vec![0xff; 8], "exceeds the limit"),
        (vec![0x7f; 8], "not the start of a frame"),
        (frame(nested(100_000)), "nest deeper"),
        (frame([&[0, 0, 0, 9], &ledger(BAD)[4..]].concat()), "upgrade"),
        (frame([ledger(BAD), vec![0; 4]].concat()), "invalid XDR"),
        (frame(edited(BAD, |meta| meta.ledger_header.header.ledger_version = 31)), "upgrade firestellar"),
        (frame(wrong_hash), "header does not match"),
        (frame(edited(BAD, |meta| meta.ledger_header.header.tx_set_result_hash.0[0] ^= 1)), "results do not match"),
        (frame(edited(BAD, |meta| meta.ledger_header.header.scp_value.tx_set_hash.0[0] ^= 1)), "set does not match"),
        (frame(ledger(BAD + 1)), "ledger 159 came"),
        (frame(ledger(BAD - 1)), "ledger 157 came"),
    ]
}

#[test]
fn a_bad_ledger_in_a_file_stops_the_run_after_the_good_ones() {
    let cut = framed(&[ledger(BAD)])[..200].to_vec();
    let lying_length = [&0x8fff_ffff_u32.to_be_bytes()[..], &ledger(BAD)].concat();
    let truncated = [(cut, "truncated"), (lying_length, "truncated"), (vec![0x80, 0], "truncated")];
    for (frame, cause) in bad_frames().into_iter().chain(truncated) {
        let folder = Folder::new();
        folder.write("input.xdr", [framed(ledgers(155..=BAD - 1)), frame].concat());
        let failed = run(&mut folder.fetch("file input.xdr")).failed(1, &["input.xdr", "ledger 158", cause]);
        assert_lines(&failed.stdout, 155..=BAD - 1);
        assert_lines(&run(&mut folder.fetch("sample --stop-block 160")).succeeded().stdout, BAD..=160);
    }
}

#[test]
fn c5_a_bad_ledger_from_core_stops_the_run_and_core() {
    let core = stand_in(170);
    for (frame, cause) in bad_frames() {
        let folder = Folder::new();
        core.set_frame(BAD, &frame);
        let failed = run(&mut folder.fetch_core(&core, "155")).failed(1, &["stellar-core", "ledger 158", cause]);
        assert_lines(&failed.stdout, 155..=BAD - 1);
        assert_eq!(folder.cursor(), Some(BAD - 1));
        assert!(!core.exists());
    }
}

#[test]
fn nesting_as_deep_as_core_allows_is_data() {
    let folder = Folder::new();
    // Core counts at least four levels for each vector.
    folder.write("input", nested(1500 / 4));
    run(&mut folder.fetch("file input")).succeeded();
}

#[test]
fn a_broken_link_is_an_error() {
    let folder = Folder::new();
    folder.write_ledgers("input", &[twin(100), ledger(101)]);
    run(&mut folder.fetch("file input")).failed(1, &["ledger 101", "not from one chain"]);
    assert_eq!(folder.cursor(), Some(100));
}

#[test]
fn a_wrong_network_is_named_with_the_right_one() {
    let folder = Folder::new();
    folder.write_ledgers("input", ledgers(BAD..=160));
    run(&mut folder.fetch("file input --network testnet")).failed(1, &["ledger 158", "testnet", "standalone"]);
    run(&mut folder.fetch("sample --network mainnet")).failed(1, &["mainnet", "standalone"]);
    assert_eq!(folder.cursor(), None);
}

#[test]
fn a_closed_stdout_is_an_error_that_names_the_ledger_after_the_cursor() {
    let folder = Folder::new();
    let mut running = Running::start_with_stdout(&mut folder.fetch("sample"), Stdio::piped());
    BufReader::new(running.child.stdout.take().unwrap()).lines().nth(3).unwrap().unwrap();
    let failed = running.wait();
    failed.failed(1, &[&format!("ledger {}", folder.cursor().unwrap() + 1), "stdout", "Broken pipe"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_and_loses_nothing() {
    let folder = Folder::new();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Running::start_with_stdout(&mut folder.fetch("sample"), full).wait().failed(1, &["stdout", "No space left"]);
    assert_eq!(folder.cursor(), None);

    run(&mut folder.fetch("sample --stop-block 5")).succeeded();
    // No file may grow, so the output goes through a pipe.
    let script =
        r#"set -o pipefail; (trap '' XFSZ; ulimit -f 0; exec "$0" fetch sample --state-dir state) 2>&1 | cat >&2"#;
    let mut limited = std::process::Command::new("bash");
    limited.args(["-c", script, env!("CARGO_BIN_EXE_firestellar")]).current_dir(folder.path(""));
    run(&mut limited).failed(1, &["ledger 6", "cursor.json", "too large"]);
    assert_lines(&run(&mut folder.fetch("sample --stop-block 8")).succeeded().stdout, 6..=8);
}
