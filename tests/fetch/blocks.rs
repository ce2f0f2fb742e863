//! What is in a line.

use std::collections::BTreeMap;
use std::fs;

use firestellar::block::proto::stellar::Block;
use prost::Message;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::fixture::{line, number, whole_lines};
use crate::support::process::{firestellar, run};
use crate::support::{long_chain, network_of, shared};

fn payload(line: &str) -> Vec<u8> {
    base64_simd::STANDARD.decode_to_vec(line.rsplit(' ').next().unwrap()).unwrap()
}

#[test]
fn f1_f2_every_meta_version_gives_a_block_that_links_to_the_last() {
    for sequence in 3..=330 {
        let fields: Vec<_> = line(sequence).split(' ').collect();
        let block = Block::decode(&payload(line(sequence))[..]).unwrap();
        let (parent, time) = ((sequence - 1).to_string(), block.created_at.unwrap().seconds * 1_000_000_000);
        let (id, parent_id) = (const_hex::encode(&block.hash), line(sequence - 1).split(' ').nth(3).unwrap());
        let expected = ["FIRE", "BLOCK", &sequence.to_string(), &id, &parent, parent_id, &parent, &time.to_string()];
        assert_eq!(fields[..8], expected);
        assert_eq!((block.number, block.hash.len()), (sequence.into(), 32));
        assert_eq!(const_hex::encode(block.header.unwrap().previous_ledger_hash), parent_id);
    }
}

#[test]
fn a_payload_is_what_the_generated_encoder_writes() {
    for payload in (2..=330).map(line).map(payload) {
        assert!(Block::decode(&payload[..]).unwrap().encode_to_vec() == payload);
    }
}

#[test]
fn ledgers_of_protocol_28_that_the_go_tool_cannot_read_have_their_transactions() {
    for sequence in 158..=160 {
        assert!(!Block::decode(&payload(line(sequence))[..]).unwrap().transactions.is_empty());
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_line_has_the_digest_of_the_go_tool() {
    let mut files = BTreeMap::<String, Vec<(u32, String)>>::new();
    for table in ["core-tests", "mainnet", "standalone", "testnet"] {
        for row in fs::read_to_string(shared(&format!("expected/fire/{table}.tsv"))).unwrap().lines().skip(1) {
            let [file, ledger, digest] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
            files.entry(file.into()).or_default().push((ledger.parse().unwrap(), digest.into()));
        }
    }
    assert_eq!(files.values().map(Vec::len).sum::<usize>(), 16_143);

    files.par_iter().for_each(|(file, expected)| {
        let path = shared(&format!("ledgers/{file}"));
        let mut command = firestellar("fetch file --network-passphrase");
        let lines = whole_lines(&run(command.arg(network_of(&path).passphrase()).arg(&path)).succeeded().stdout);
        for (ledger, digest) in expected {
            let line = &lines[(ledger - number(&lines[0])) as usize];
            assert_eq!(const_hex::encode(Sha256::digest(line)), *digest, "{file}: ledger {ledger}");
        }
    });
}

#[test]
#[ignore = "needs ../shared and Python"]
fn millisecond_close_times_give_blocks_in_whole_seconds() {
    let chain = long_chain::stream("testnet/3678072-3678073", 12, &["--millis"]);
    let lines = whole_lines(&run(firestellar("fetch file").arg(chain)).succeeded().stdout);
    assert_eq!(lines.len(), 12);
    for line in lines {
        let block = Block::decode(&payload(&line)[..]).unwrap();
        assert_eq!((block.header.unwrap().ledger_version, block.created_at.unwrap().nanos), (30, 0));
        assert!(line.split(' ').nth(7).unwrap().ends_with("000000000"));
    }
}
