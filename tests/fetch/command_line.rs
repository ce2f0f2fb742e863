//! The Go tool's command lines, usage errors, logs and metrics.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::fixture::{Folder, assert_lines, ledgers, wait_for_block};
use crate::support::process::{Running, firestellar, free_port, run};
use crate::support::rpc::{Fault, RpcServer};
use crate::support::standalone;

#[test]
fn the_go_tool_s_flags_and_variables_work() {
    let (folder, server) = (Folder::new(), RpcServer::start(ledgers(2..=20), &standalone()));
    let mut command = firestellar(
        "fetch --block-fetch-batch-size 3 rpc 5 --interval-between-fetch 0s --latest-block-retry-interval 1m30s \
         --max-block-fetch-duration 90000ms --transaction-fetch-limit 200 --stellar-rpc-network custom \
         --ignore-cursor=false --stop-block 9",
    );
    command
        .env("FIRESTELLAR_FETCH_RPC_ENDPOINTS", format!("{0} {0}", server.url))
        .env("FIRESTELLAR_FETCH_RPC_STATE_DIR", folder.path("state"))
        .env("FIRESTELLAR_FETCH_RPC_STELLAR_RPC_NETWORK_PASSPHRASE", standalone().passphrase())
        .env("FIRESTELLAR_FETCH_RPC_STOP_BLOCK", "7");
    assert_lines(&run(&mut command).succeeded().stdout, 5..=9);
    assert_eq!(folder.cursor(), Some(9));
}

#[test]
fn usage_errors_exit_with_2() {
    let folder = Folder::new();
    run(&mut folder.fetch("sample --start-block 9 --stop-block 8")).failed(2, &["--stop-block 8", "9"]);
    run(&mut folder.fetch("sample --network custom")).failed(2, &["--network-passphrase"]);
    run(&mut folder.fetch("rpc 2")).failed(2, &["--endpoints"]);
    let failed = run(&mut folder.fetch("rpc 2 --endpoints ftp://host/secret-key")).failed(2, &["--endpoints number 1"]);
    assert!(!failed.stderr.contains("secret-key"));
}

#[test]
fn logs_can_be_json() {
    let finished = run(&mut firestellar("fetch sample --stop-block 3 --log-format json")).succeeded();
    let lines: Vec<serde_json::Value> = finished.stderr.lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines[0]["message"].as_str().unwrap().contains("starting at ledger 2"));
}

#[test]
fn metrics_show_the_head_the_drift_and_retries() {
    let (folder, server, port) = (Folder::new(), RpcServer::start(ledgers(2..=20), &standalone()), free_port());
    server.node().faults.push_back(Fault::Status(503));
    let arguments = format!("rpc 2 --endpoints {} --metrics-listen 127.0.0.1:{port}", server.url);
    let mut running = Running::start(&mut folder.fetch(&arguments));
    wait_for_block(&mut running, 20);
    running.wait_until("the metrics show ledger 20", |_| {
        let (mut connection, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        connection.read_to_string(&mut page).unwrap();
        ["\nfirestellar_head_ledger 20\n", "\nfirestellar_retries_total 1\n", "\nfirestellar_head_drift_seconds "]
            .iter()
            .all(|line| page.contains(line))
    });
}

#[test]
fn a_stray_word_that_may_hold_a_key_is_not_repeated() {
    for (arguments, place) in [
        ("rpc 2 --endpoints http://127.0.0.1:1/a http://127.0.0.1:1/secret-key", "word 8"),
        ("rpc http://127.0.0.1:1/secret-key", "word 5"),
        ("rpc 2 --endpoints http://127.0.0.1:1 --rpc-header X-Key: secret-key", "word 10"),
    ] {
        let failed = run(&mut Folder::new().fetch(arguments)).failed(2, &[place]);
        assert!(!failed.stderr.contains("secret-key"), "{}", failed.stderr);
    }
}
