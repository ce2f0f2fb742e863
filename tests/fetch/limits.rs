//! Input past a limit is refused with the cause, under a cap on memory and CPU time.

use std::io::{self, Read};
use std::process::Command;

use firestellar::stellar_xdr::{
    HostFunction, InvokeHostFunctionOp, LedgerCloseMeta, LedgerCloseMetaV0, Limits, Operation, OperationBody,
    Transaction, TransactionEnvelope, TransactionResultMeta, TransactionV1Envelope, WriteXdr,
};

use crate::bad_input::{nested, with_words_before_a_value};
use crate::files::gzip;
use crate::fixture::{Folder, assert_lines, ledgers, stand_in};
use crate::support::process::{self, Finished, firestellar, run};
use crate::support::rpc::RpcServer;
use crate::support::{framed, standalone};

const MIB: usize = 1 << 20;

fn capped(command: &Command, input_mib: usize) -> Finished {
    run(&mut process::capped(command, input_mib))
}

/// `start` and then 4 GiB of `filler`, as zstd and as gzip.
fn bombs(start: &[u8], filler: u8) -> [Vec<u8>; 2] {
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    [zstd, gzip].map(|pack| [pack(start), pack(&vec![filler; 4 * MIB]).repeat(1024)].concat())
}

#[test]
fn compressed_files_unpack_no_further_than_a_limit() {
    let endless_bytes = with_words_before_a_value(&[13, u32::MAX]);
    let cases: [(&[u8], _, _, _); 6] = [
        (&[0x90, 0, 0, 1], 0, 0, "a frame of 268435457 bytes exceeds the limit"),
        (&[0x90, 0, 0, 0], 0, 256, "bytes follow the end"),
        (&endless_bytes, 0, 256, "exceeds the limit of 268435456"),
        (&[], 0, 0, "header does not match"),
        (b"kAAAAQAA", b'A', 0, "exceeds the limit"),
        (b"AAAA", b'?', 0, "line 1 is not base64"),
    ];
    let folder = Folder::new();
    for (start, filler, mib, cause) in cases {
        for bomb in bombs(start, filler) {
            folder.write("bomb", bomb);
            capped(&folder.fetch("file bomb"), mib).failed(1, &["bomb", cause]);
        }
    }
}

#[test]
fn every_verb_refuses_a_ledger_past_a_limit() {
    let (folder, [oversized, _]) = (Folder::new(), bombs(&[0x90, 0, 0, 1], 0));
    for (input, cause) in [(oversized, "exceeds the limit"), (framed(&[nested(100_000)]), "limit of 1500")] {
        folder.write("input", input);
        for verb in ["extract", "store", "serve --listen 127.0.0.1:0"] {
            let mut command = firestellar(&format!("{verb} file input"));
            capped(command.current_dir(folder.path("")), 0).failed(1, &["input", cause]);
        }
    }
}

#[test]
fn a_length_reserves_no_memory() {
    let folder = Folder::new();
    let frame = [&[0x90, 0, 0, 0], &ledgers(2..=2)[0][..]].concat();
    for input in [frame, with_words_before_a_value(&[13, 200 << 20]), with_words_before_a_value(&[16, 1, u32::MAX])] {
        folder.write("input", input);
        capped(&folder.fetch("file input"), 0).failed(1, &["input"]);
    }
}

#[test]
fn deep_nesting_is_refused_from_every_source() {
    let (folder, core, server) = (Folder::new(), stand_in(158), RpcServer::start(ledgers(157..=158), &standalone()));
    let deep = nested(100_000);
    folder.write("input", [framed(ledgers(157..=157)), framed(std::slice::from_ref(&deep))].concat());
    core.close(158, &deep);
    server.node().replace(158, &deep);
    let rpc = folder.fetch(&format!("rpc 157 --endpoints {}", server.url));
    for mut command in [folder.fetch("file input"), folder.fetch_core(&core, "157"), rpc] {
        let failed = capped(command.arg("--ignore-cursor"), 0).failed(1, &["ledger 158", "limit of 1500"]);
        assert_lines(&failed.stdout, 157..=157);
    }
}

#[test]
fn core_s_endless_frame_or_log_line_takes_no_memory() {
    let (folder, core) = (Folder::new(), stand_in(9));
    core.before(8, "head -c 120000000 /dev/zero | tr '\\0' ' ' >&2");
    core.before(9, "printf '\\377\\377\\377\\377' >&3; head -c 200000000 /dev/zero >&3");
    assert_lines(
        &capped(&folder.fetch_core(&core, "2"), 0).failed(1, &["ledger 9", "exceeds the limit"]).stdout,
        2..=8,
    );
}

#[test]
fn an_rpc_reply_unpacks_no_further_than_a_limit() {
    let mut zstd = Vec::new();
    zstd::stream::copy_encode(io::repeat(b' ').take(400 * MIB as u64), &mut zstd, 1).unwrap();
    for (method, encoding, body, mib, limit) in [
        ("getLedgers", "zstd", zstd.clone(), 384, "402653184"),
        ("getHealth", "zstd", zstd, 0, "1048576"),
        ("getNetwork", "gzip", gzip(&vec![b' '; 128 * MIB]), 0, "1048576"),
    ] {
        let server = RpcServer::start(ledgers(2..=2), &standalone());
        server.node().canned.insert(method, (encoding, body.into()));
        let folder = Folder::new();
        let failed = capped(&folder.fetch(&format!("rpc 2 --endpoints {}", server.url)), mib);
        assert!(!failed.failed(1, &[&server.url, "exceeds the limit", limit]).stderr.contains("trying again"));
    }
}

#[test]
fn results_that_repeat_one_envelope_cannot_blow_up_a_block() {
    let function = HostFunction::UploadContractWasm(vec![0; MIB].try_into().unwrap());
    let body =
        OperationBody::InvokeHostFunction(InvokeHostFunctionOp { host_function: function, ..Default::default() });
    let operations = vec![Operation { source_account: None, body }].try_into().unwrap();
    let tx = Transaction { operations, ..Default::default() };
    let envelope = TransactionEnvelope::Tx(TransactionV1Envelope { tx, ..Default::default() });
    let mut result = TransactionResultMeta::default();
    result.result.transaction_hash.0 = envelope.hash(*standalone().id()).unwrap();
    let mut meta = LedgerCloseMetaV0 { tx_processing: vec![result; 10_000].try_into().unwrap(), ..Default::default() };
    (meta.ledger_header.header.ledger_seq, meta.tx_set.txs) = (7, vec![envelope].try_into().unwrap());

    let folder = Folder::new();
    folder.write_ledgers("input", &[LedgerCloseMeta::V0(meta).to_xdr(Limits::none()).unwrap()]);
    capped(&folder.fetch("file input --skip-hash-checks"), 0).failed(1, &["ledger 7", "repeat envelopes"]);
}
