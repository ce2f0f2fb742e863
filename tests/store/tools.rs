//! The commands that decode, check, compare and repair stores.

use std::fs;

use firestellar::block::Block;
use firestellar::block::proto::stellar;
use firestellar::stellar_xdr::{self as xdr, Limits, WriteXdr};
use prost::Message;
use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::process::{Finished, Running, Unprivileged, firestellar, on_full_disk, run, set_modes};
use crate::support::rpc::RpcServer;
use crate::support::{self, standalone};

fn tool(command: &str, stores: &[&Stores], arguments: &str) -> Finished {
    let locations: Vec<_> = stores.iter().map(|stores| stores.location(MERGED)).collect();
    run(&mut firestellar(&format!("{command} {} {arguments}", locations.join(" "))))
}

fn bundled(blocks: &[Block]) -> Stores {
    let stores = Stores::on_disk();
    stores.put_bundles(blocks);
    stores
}

fn payload(block: &Block) -> stellar::Block {
    stellar::Block::decode(block.payload.clone().unwrap().value).unwrap()
}

fn edit(block: &mut Block, change: impl FnOnce(&mut stellar::Block)) {
    let mut payload = payload(block);
    change(&mut payload);
    block.payload.as_mut().unwrap().value = payload.encode_to_vec().into();
}

/// As the Go tool wrote them before v1.1.0.
pub(crate) fn with_broken_hashes(mut blocks: Vec<Block>) -> Vec<Block> {
    let broken = |hash: &[u8]| base64_simd::STANDARD.decode_to_vec(const_hex::encode(hash)).unwrap().into();
    for block in &mut blocks {
        edit(block, |payload| {
            payload.hash = broken(&payload.hash);
            let header = payload.header.as_mut().unwrap();
            header.previous_ledger_hash = broken(&header.previous_ledger_hash);
        });
    }
    blocks
}

pub(crate) fn json_values(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

#[test]
fn decode_prints_the_range_in_the_go_tools_layout() {
    let stores = bundled(&sample(2..=299));
    let decode = |arguments| json_values(&tool("tool-decode-block", &[&stores], arguments).succeeded().stdout);
    let numbers =
        |arguments| decode(arguments).iter().map(|block| block["number"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(numbers("98:102"), [98, 99, 100, 101]);
    assert_eq!(numbers("1_99:+2"), [199, 200]);
    assert_eq!(numbers(":4"), [2, 3]);
    assert_eq!(numbers("0:300").len(), 298);

    let claims = tool("tool-decode-block", &[&stores], "21:83").succeeded().stdout;
    assert!(claims.contains(r#""abs_before": "+292277026596-12-04T15:30:07Z""#));

    let block = decode("2").remove(0);
    assert_eq!(block["hash"], sample(2..=2)[0].id);
    assert_eq!(block["header"]["total_coins"], json!(1_000_000_000_000_000_000u64));
    let transaction = &block["transactions"][0];
    assert_eq!(transaction["CreatedAt"], json!({"seconds": 1404302405, "nanos": 0}));
    let inner = &transaction["EnvelopeXdr"]["V0"]["Tx"];
    assert_eq!(inner["SourceAccountEd25519"], "c3b96I5M1hzA+ylKF4az8dBh9fLxyldGX6qTIhG5RtY=");
    assert_eq!(inner["Memo"], json!({"Type": 0, "Text": null, "Id": null, "Hash": null, "RetHash": null}));
    assert_eq!(
        inner["Operations"][0]["Body"]["CreateAccountOp"],
        json!({"Destination": "GAVHPMAXIBVHNLYZGN32AOJTWZBKZTR6R3G6JQWBB2OP3CD6532L7F4T", "StartingBalance": 1_000_000_000_000u64})
    );

    let only = format!("2:20 --trx-hash {}", transaction["Hash"].as_str().unwrap().to_uppercase());
    let filtered = decode(&only);
    assert_eq!(
        filtered.iter().filter_map(|block| block.get("transactions")).collect::<Vec<_>>(),
        [&json!([transaction])]
    );

    tool("tool-decode-block", &[&stores], "299:301").failed(1, &["0000000300.dbin.zst is missing"]);
    tool("tool-decode-block", &[&stores], "1").failed(1, &["lacks block 1"]);
    tool("tool-decode-block", &[&stores], "5:5").failed(2, &["holds no block"]);
    tool("tool-decode-block", &[&stores], "five").failed(2, &["A:+COUNT"]);

    let mut command = firestellar(&format!("tool-decode-block {} 2:300", stores.location(MERGED)));
    let mut running = Running::start_with_stdout(&mut command, std::process::Stdio::piped());
    drop(running.child.stdout.take());
    assert_eq!(running.wait().succeeded().stderr, "");
}

#[test]
fn decode_takes_any_text_and_the_deepest_nesting() {
    let mut blocks = sample(99..=99);
    let mut envelope = xdr::TransactionV1Envelope::default();
    envelope.tx.memo = xdr::Memo::Text(b"a\xff\"".to_vec().try_into().unwrap());
    let call =
        xdr::InvokeContractArgs { args: [xdr::ScVal::U32(0x7e57_ab1e)].try_into().unwrap(), ..Default::default() };
    let call =
        xdr::InvokeHostFunctionOp { host_function: xdr::HostFunction::InvokeContract(call), auth: Default::default() };
    let operation = xdr::Operation { source_account: None, body: xdr::OperationBody::InvokeHostFunction(call) };
    envelope.tx.operations = [operation].try_into().unwrap();
    let mut bytes = xdr::TransactionEnvelope::Tx(envelope).to_xdr(Limits::none()).unwrap();
    let value_at = bytes.windows(4).position(|word| word == [0x7e, 0x57, 0xab, 0x1e]).unwrap() - 4;
    let vector_of_one = [16u32, 1, 1].map(u32::to_be_bytes).concat();
    bytes.splice(value_at..value_at, vector_of_one.repeat(firestellar::ledger::xdr::MAX_NESTING as usize - 1));
    let result_xdr = payload(&sample(2..=2)[0]).transactions.remove(0).result_xdr;
    edit(&mut blocks[0], |payload| {
        payload.transactions =
            vec![stellar::Transaction { envelope_xdr: bytes.into(), result_xdr, ..Default::default() }];
    });
    let mut command = firestellar("tool-decode-block");
    let stores = bundled(&blocks);
    let printed = run(command.args([stores.location(MERGED), "99".into()])).succeeded().stdout;
    assert!(printed.contains(r#""Text": "a\\xff\"""#) && printed.contains(&format!(r#""U32": {}"#, 0x7e57_ab1e)));
}

#[test]
fn check_names_each_problem_and_redoing_its_ranges_clears_them() {
    let ledgers = other_chain(999, u32::MAX);
    let (blocks, stores) = (blocks_of(&ledgers), Stores::on_disk());
    let at = |first: usize, last: usize| blocks[first - 2..=last - 2].to_vec();
    let mut unlinked = at(800, 899);
    unlinked[0].parent_id = "00".repeat(32);
    edit(&mut unlinked[0], |payload| payload.header.as_mut().unwrap().previous_ledger_hash = vec![0; 32].into());
    stores.put_bundles(
        &[at(50, 99), at(200, 299), at(330, 499), at(500, 550), at(600, 799), unlinked, at(900, 999)].concat(),
    );

    let report = tool("tool-check-merged-blocks", &[&stores], "").failed(1, &["did not pass"]).stdout;
    let report = report.replace(&format!("{}/", stores.location(MERGED)), "");
    let expected = format!(
        "- hole: blocks 100 to 199 are missing\n\
         - hole: blocks 300 to 329 are missing\n\
         - 0000000500.dbin.zst is damaged: it ends at block 550\n\
         - broken link: the parent of block 800 in 0000000800.dbin.zst is {:?}, but block 799 is {:?}\n\
         Remove: 0000000500.dbin.zst\nRemove: 0000000700.dbin.zst\nRemove: 0000000800.dbin.zst\n\
         Redo: 100 --stop-block 199\nRedo: 300 --stop-block 329\nRedo: 500 --stop-block 599\nRedo: 700 --stop-block 899\n\
         Summary: 9 bundles checked, 4 problems\n",
        "00".repeat(32),
        blocks[797].id
    );
    assert_eq!(report, expected);

    let server = RpcServer::start(&ledgers, &standalone());
    for line in report.lines() {
        match line.split_once(": ").unwrap() {
            ("Remove", name) => fs::remove_file(stores.path(MERGED).join(name)).unwrap(),
            ("Redo", range) => {
                run(&mut stores.command(&format!("rpc {range} --skip-hash-checks --endpoints {}", server.url)))
                    .succeeded();
            }
            _ => {}
        }
    }
    assert_eq!(
        tool("tool-check-merged-blocks", &[&stores], "").succeeded().stdout,
        "Summary: 10 bundles checked, 0 problems\n"
    );
    tool("tool-check-merged-blocks", &[&stores], "150:250").succeeded();
    let beyond = tool("tool-check-merged-blocks", &[&stores], "0:1050").failed(1, &[]).stdout;
    assert!(beyond.contains("Redo: 2 --stop-block 49\nRedo: 1000 --stop-block 1049\n"), "{beyond}");

    stores.put(MERGED, "notes.txt", b"");
    assert!(tool("tool-check-merged-blocks", &[&stores], "").failed(1, &[]).stdout.contains("notes.txt"));
    tool("tool-check-merged-blocks", &[&Stores::on_disk()], "").failed(1, &["holds no bundle"]);
}

#[test]
fn check_takes_an_open_range_and_gives_only_advice_that_works() {
    let check = |stores: &Stores, range| tool("tool-check-merged-blocks", &[stores], range);
    let stores = bundled(&[sample(2..=199), sample(250..=299)].concat());
    assert!(check(&stores, "100:").failed(1, &[]).stdout.contains("Redo: 200 --stop-block 249\nSummary: 2 bundles"));
    check(&stores, "250:").succeeded();
    check(&stores, "300:").failed(1, &["holds no bundle from block 300"]);

    stores.put_one_blocks(ONE, &sample(300..=301), "a");
    let mut wrong_store = firestellar(&format!("tool-check-merged-blocks {}", stores.location(ONE)));
    assert_eq!(run(&mut wrong_store).failed(1, &["storage/merged-blocks"]).stdout, "");

    let upgraded_midway = bundled(&[with_broken_hashes(sample(100..=149)), sample(150..=199)].concat());
    let report = check(&upgraded_midway, "").failed(1, &[]).stdout;
    assert!(report.contains("Redo: 100 --stop-block 199") && !report.contains("fix-block-hashes"), "{report}");
}

#[test]
fn compare_names_the_first_ledger_transaction_and_field() {
    let (reference, mut blocks) = (bundled(&sample(2..=299)), sample(2..=199));
    let compare = |current: &Stores, arguments| tool("tool-compare-merged-blocks", &[&reference, current], arguments);
    let same = compare(&bundled(&blocks), "2:200").succeeded().stdout;
    assert!(
        same.contains("Summary: 198 compared, 0 different, 0 missing in current, 0 missing in reference"),
        "{same}"
    );

    let busy = blocks.iter().position(|block| payload(block).transactions.len() > 1).unwrap();
    let (number, hash) = (blocks[busy].number, const_hex::encode(&payload(&blocks[busy]).transactions[1].hash));
    edit(&mut blocks[busy], |payload| payload.transactions[1].application_order = 9);
    edit(&mut blocks[148], |payload| payload.header.as_mut().unwrap().base_fee = 7);
    blocks[158].id = fork(160).id;
    let current = bundled(&blocks);
    let first = format!("block {number}: transaction 2 ({hash}): application_order: 2 vs 9");
    let report = compare(&current, "0:202").failed(1, &[&first]).stdout;
    for line in [
        "- Block 150 differs: 1 field(s)\n    · header.base_fee: 100 vs 7\n- Block 160 differs: 1 field(s)\n    · id: ",
        "- Block 201 missing in current",
        "Summary: 198 compared, 3 different, 2 missing in current, 0 missing in reference",
    ] {
        assert!(report.contains(line), "{report}");
    }
    let stopped = compare(&current, "150:202 --stop-on-first-diff --diff=true").failed(1, &["block 150"]).stdout;
    assert!(stopped.contains("\"baseFee\": 7") && stopped.contains("1 compared, 1 different, 0 missing"), "{stopped}");

    tool("tool-compare-merged-blocks", &[&current, &reference], "200").failed(1, &["block 200: missing in reference"]);
    compare(&current, "500:600").failed(1, &["neither store"]);

    reference.put_one_blocks(ONE, &sample(149..=151), "a");
    reference.put_one_blocks(ONE, &sample(149..=149), "b");
    current.put_one_blocks(ONE, &blocks[147..=148], "c");
    let loose =
        format!("tool-compare-merged-blocks {} {} 100:200 --oneblock", reference.location(ONE), current.location(ONE));
    let report = run(&mut firestellar(&loose)).failed(1, &["block 150: header.base_fee"]).stdout;
    assert!(report.contains("2 compared, 1 different, 1 missing in current"), "{report}");
}

#[test]
fn compare_can_ignore_wall_clock_events_and_no_others() {
    let with_event = |name: &str, value: u64| {
        let mut event = xdr::DiagnosticEvent::default();
        let symbol = |text: &str| xdr::ScVal::Symbol(text.try_into().unwrap());
        let topics = [symbol("core_metrics"), symbol(name)].try_into().unwrap();
        event.event.body = xdr::ContractEventBody::V0(xdr::ContractEventV0 { topics, data: xdr::ScVal::U64(value) });
        let mut blocks = sample(2..=99);
        let event = event.to_xdr(Limits::none()).unwrap().into();
        edit(&mut blocks[0], |payload| {
            payload.transactions[0].events.as_mut().unwrap().diagnostic_events_xdr.push(event)
        });
        bundled(&blocks)
    };
    let compare =
        |name, flags| tool("tool-compare-merged-blocks", &[&with_event(name, 1), &with_event(name, 2)], flags);
    compare("invoke_time_nsecs", "2").failed(1, &["events.diagnostic_events_xdr[0]"]);
    compare("invoke_time_nsecs", "2 --ignore-nondeterministic").succeeded();
    compare("cpu_insn", "2 --ignore-nondeterministic").failed(1, &["events.diagnostic_events_xdr[0]"]);
}

#[test]
fn compare_with_rpc_reads_either_kind_of_store() {
    let (server, mut blocks) = (RpcServer::start(&support::sample(), &standalone()), sample(2..=99));
    edit(&mut blocks[0], |payload| payload.transactions.clear());
    let stores = bundled(&blocks);
    stores.put_one_blocks(ONE, &sample(320..=320), "a");
    let compare = |number: u32, part, flags| {
        run(&mut firestellar(&format!(
            "tool-compare-fetcher-blocks {number} {} {} {flags}",
            stores.location(part),
            server.url
        )))
    };
    assert!(compare(50, MERGED, "").succeeded().stdout.contains("identical"));
    compare(320, ONE, "").succeeded();
    let detailed =
        compare(2, MERGED, "--detailed-diff").failed(1, &["block 2", "1 vs 0 items", "transaction 1 (2143853e"]);
    assert!(detailed.stdout.contains("\"envelopeXdr\""));
    compare(150, MERGED, "").failed(1, &["does not hold block 150"]);
    compare(50, MERGED, "--network testnet").failed(1, &["standalone", "testnet"]);
    server.node().latest = 300;
    compare(320, ONE, "").failed(1, &["only reached ledger 300"]);
}

#[test]
fn fix_repairs_every_bundle_that_the_range_touches() {
    let (healthy, broken) = (bundled(&sample(2..=299)), bundled(&with_broken_hashes(sample(2..=299))));
    let fix = |source: &Stores, target: &Stores, arguments| tool("fix fix-block-hashes", &[source, target], arguments);
    let target = Stores::on_disk();
    for _ in 0..2 {
        fix(&broken, &target, "0:250").succeeded();
        target.assert_equals(&healthy);
    }

    let target = Stores::on_disk();
    fix(&broken, &target, "167:200").failed(2, &["--common-first-streamable-block=167"]);
    fix(&broken, &target, "167:200 --common-first-streamable-block 167").succeeded();
    target.assert_holds(MERGED, &sample(167..=199));
    fix(&broken, &target, "300:400").failed(1, &["0000000300.dbin.zst is missing"]);
    fix(&healthy, &target, "200:300").failed(1, &["block 200 is healthy"]);
    fix(&broken, &broken, "200:300").failed(1, &["exists with broken hashes"]);

    tool("tool-compare-merged-blocks", &[&broken, &healthy], "2:300").failed(1, &["block 2: hash: "]);
    tool("tool-compare-merged-blocks", &[&broken, &healthy], "2:300 --sanitize-reference").succeeded();
    tool("tool-compare-merged-blocks", &[&healthy, &broken], "2:300 --sanitize-current").succeeded();
    let report = tool("tool-check-merged-blocks", &[&broken], "").failed(1, &[]).stdout;
    assert!(report.contains("fix-block-hashes") && !report.contains("Remove"), "{report}");
}

#[test]
fn fix_names_a_full_disk_or_a_read_only_folder_and_a_rerun_finishes() {
    let (broken, target) = (bundled(&with_broken_hashes(sample(2..=199))), Stores::on_disk());
    let mut fix =
        firestellar(&format!("fix fix-block-hashes {} {} 0:200", broken.location(MERGED), target.location(MERGED)));
    set_modes(broken.folder.path(), "a+rX");
    set_modes(target.folder.path(), "a=rX");
    run(&mut Unprivileged::new().command(&fix)).failed(1, &["merged-blocks/0000000", "Permission denied"]);
    set_modes(target.folder.path(), "u+w");
    run(&mut on_full_disk(&fix, 20)).failed(1, &["merged-blocks/0000000", "File too large"]);
    target.put(MERGED, ".0000000000.dbin.zst.killed.draft.tmp", b"half");
    run(&mut fix).succeeded();
    target.assert_equals(&bundled(&sample(2..=199)));
}
