//! The `rpc` source, through loopback servers.

use std::process::Command;
use std::time::Duration;

use firestellar::network::KnownNetwork;

use crate::fixture::{Folder, assert_lines, edited, ledger, ledgers, numbers, twin, wait_for_block};
use crate::support::process::{Finished, Running, Signal, free_port, run};
use crate::support::rpc::{Fault, RpcServer};
use crate::support::{shared, standalone};

fn server(last: u32) -> RpcServer {
    RpcServer::start(ledgers(2..=last), &standalone())
}

fn command(folder: &Folder, servers: &[&RpcServer], arguments: &str) -> Command {
    let mut command = folder.fetch(&format!("rpc {arguments} --latest-block-retry-interval 10ms"));
    command.args(servers.iter().map(|server| format!("--endpoints={}", server.url)));
    command
}

fn fetch(servers: &[&RpcServer], arguments: &str) -> Finished {
    run(&mut command(&Folder::new(), servers, arguments))
}

#[test]
fn it_gives_the_lines_of_a_file_in_few_compressed_pages() {
    let server = server(330);
    server.node().gzip = true;
    assert_lines(&fetch(&[&server], "2 --stop-block 330").succeeded().stdout, 2..=330);
    let node = server.node();
    assert!(node.calls_of("getLedgers").len() < 10);
    assert!(node.calls[0].headers["accept-encoding"].to_str().unwrap().contains("gzip"));
}

#[test]
fn r1_unknown_fields_and_either_type_of_time_are_accepted() {
    let server = server(20);
    server.node().is_from_the_future = true;
    assert_lines(&fetch(&[&server], "2 --stop-block 20").succeeded().stdout, 2..=20);
    server.node().is_unhealthy = true;
    assert_lines(&fetch(&[&server], "2 --stop-block 20").succeeded().stdout, 2..=20);
}

#[test]
fn r2_the_tip_is_followed_without_gap_or_repeat() {
    for is_version_22 in [false, true] {
        let (folder, server) = (Folder::new(), server(30));
        server.node().latest = 10;
        server.node().is_version_22 = is_version_22;
        let mut running = Running::start(&mut command(&folder, &[&server], "2"));
        for latest in [10, 11, 12, 20, 30] {
            // A load balancer's next node may not have the ledger that the last one announced.
            let behind = format!(
                "must be between the oldest ledger: 2 and the latest ledger: {} for this",
                folder.cursor().unwrap_or(1)
            );
            server.node().faults.push_back(Fault::Error(-32600, behind));
            server.node().latest = latest;
            wait_for_block(&mut running, latest);
        }
        assert_lines(&running.stop(Signal::TERM).succeeded().stdout, 2..=30);
    }
}

#[test]
fn r3_a_start_below_every_retention_names_the_oldest_ledger() {
    for is_version_22 in [false, true] {
        let (one, other) = (server(60), server(60));
        (one.node().oldest, other.node().oldest) = (50, 40);
        (one.node().is_version_22, other.node().is_version_22) = (is_version_22, is_version_22);
        let failed = fetch(&[&one, &other], "30").failed(1, &["ledger 30", "oldest ledger available is 40"]);
        assert_eq!(numbers(&failed.stdout), [0; 0]);
        assert_lines(&fetch(&[&one, &other], "45 --stop-block 60").succeeded().stdout, 45..=60);
    }
}

#[test]
fn a_server_with_a_lake_behind_it_serves_below_its_window() {
    let server = server(60);
    server.node().oldest = 50;
    server.node().has_datastore = true;
    assert_lines(&fetch(&[&server], "10 --stop-block 60").succeeded().stdout, 10..=60);
}

#[test]
fn r4_passing_faults_leave_no_trace() {
    let server = server(100);
    server.node().max_limit = 7;
    let faults = [
        Fault::Status(500),
        Fault::Status(503),
        Fault::Status(504),
        Fault::Status(429),
        Fault::Status(404),
        Fault::Hang,
        Fault::HalfReply,
        Fault::NotJson,
        Fault::Error(-32001, "request exceeded processing limit threshold".into()),
        Fault::Error(-32603, "error fetching ledgers from datastore".into()),
    ];
    server.node().faults.extend(faults.into_iter().flat_map(|fault| [Fault::None, fault]));
    assert_lines(&fetch(&[&server], "2 --stop-block 100 --max-block-fetch-duration 1s").succeeded().stdout, 2..=100);
    assert!(server.node().faults.is_empty());
}

#[test]
fn r4_retry_after_is_honoured() {
    let server = server(5);
    server.node().faults.push_back(Fault::RetryAfter(2));
    assert_lines(&fetch(&[&server], "2 --stop-block 5").succeeded().stdout, 2..=5);
    let node = server.node();
    let pages = node.calls_of("getLedgers");
    assert!(pages[1].at - pages[0].at >= Duration::from_secs(2));
}

#[test]
fn r5_a_start_above_the_tip_warns_and_waits() {
    let (folder, server) = (Folder::new(), server(60));
    server.node().latest = 20;
    let mut running = Running::start(&mut command(&folder, &[&server], "50 --stop-block 52"));
    running.wait_until("it warns", |running| {
        running.stderr().lines().any(|line| ["WARN", "ledger 50", "is 20"].iter().all(|text| line.contains(text)))
    });
    server.node().latest = 60;
    assert_lines(&running.wait().succeeded().stdout, 50..=52);
}

#[test]
fn pages_shrink_to_what_the_server_delivers() {
    let server = server(150);
    server.node().times_out_above = Some(10);
    assert_lines(&fetch(&[&server], "2 --stop-block 150").succeeded().stdout, 2..=150);
}

#[test]
fn an_endpoint_that_stays_down_is_an_error_with_the_cause() {
    let arguments = format!("2 --retry-for 1s --endpoints http://127.0.0.1:{}", free_port());
    fetch(&[], &arguments).failed(1, &["http://127.0.0.1:", "refused"]);
}

#[test]
fn another_endpoint_takes_over_from_one_that_dies_or_lags() {
    let (folder, dying, lagging, good) = (Folder::new(), server(30), server(30), server(30));
    (dying.node().latest, lagging.node().latest, good.node().latest) = (10, 10, 10);
    let mut running = Running::start(&mut command(&folder, &[&dying, &lagging, &good], "2 --stop-block 30"));
    wait_for_block(&mut running, 10);
    drop(dying);
    (lagging.node().latest, good.node().latest) = (15, 30);
    assert_lines(&running.wait().succeeded().stdout, 2..=30);
}

#[test]
fn an_endpoint_on_another_network_is_never_used() {
    let (other, good) = (server(20), server(20));
    other.node().passphrase = "Test SDF Network ; September 2015".into();
    fetch(&[&other, &good], "2").failed(1, &["testnet", "standalone"]);
    fetch(&[&good], "2 --stellar-rpc-network mainnet").failed(1, &["mainnet", "standalone"]);

    let folder = Folder::new();
    let mut stated = command(&folder, &[&other, &good], "2 --stop-block 20");
    assert_lines(&run(stated.args(["--network-passphrase", standalone().passphrase()])).succeeded().stdout, 2..=20);
    assert!(other.node().calls_of("getLedgers").is_empty());
}

#[test]
fn a_wrong_ledger_never_reaches_the_output() {
    let unlinked = edited(100, |meta| {
        meta.ledger_header.header.previous_ledger_hash.0[0] ^= 1;
    });
    for wrong in [ledger(101), ledger(100)[..500].to_vec(), unlinked] {
        let (bad, good) = (server(110), server(110));
        bad.node().replace(100, &wrong);
        assert_lines(&fetch(&[&bad], "95").failed(1, &["ledger 100", &bad.url]).stdout, 95..=99);
        assert_lines(&fetch(&[&bad, &good], "95 --stop-block 110").succeeded().stdout, 95..=110);
    }
}

#[test]
fn endpoints_on_different_chains_of_one_network_are_an_error() {
    let (reset, good) = (server(110), server(110));
    reset.node().replace(100, &twin(100));
    assert_eq!(numbers(&fetch(&[&reset, &good], "100").failed(1, &["ledger 100", "another chain"]).stdout), [0; 0]);
}

#[test]
fn keys_reach_the_server_but_never_the_log() {
    let server = server(5);
    let echo = "bad key path-secret query-secret header-secret password-secret";
    server.node().faults.extend([Fault::Error(-32603, echo.into()), Fault::HalfReply, Fault::Status(401)]);
    let url = format!("{}/v1/path-secret?key=query-secret", server.url.replace("//", "//me:password-secret@"));
    let arguments = format!("2 --log-level trace --endpoints {url} --rpc-header X-Key:header-secret");
    let failed = fetch(&[], &arguments).failed(1, &["401", &server.url]);
    assert!(failed.stderr.contains("bad key") && !failed.stderr.contains("secret"), "{}", failed.stderr);
    let node = server.node();
    assert_eq!(node.calls[0].uri, "/v1/path-secret?key=query-secret");
    assert_eq!(node.calls[0].headers["x-key"], "header-secret");
}

#[test]
fn a_hole_in_the_server_is_an_error_and_not_the_tip() {
    let (holed, good) = (server(20), server(20));
    let empty = r#"{"result": {"ledgers": [], "latestLedger": 20, "oldestLedger": 2, "cursor": "9"}}"#;
    holed.node().canned.insert("getLedgers", ("identity", empty.into()));
    fetch(&[&holed], "10 --retry-for 1s").failed(1, &["ledger 10", "empty", "reached ledger 20"]);
    assert_lines(&fetch(&[&holed, &good], "10 --stop-block 20").succeeded().stdout, 10..=20);
}

#[test]
fn a_pause_longer_than_our_patience_is_named() {
    let server = server(5);
    server.node().faults.push_back(Fault::RetryAfter(3600));
    fetch(&[&server], "2").failed(1, &["429", "3600 seconds"]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_replies_are_understood() {
    let server = server(2);
    let reply_to = |method, file: &str| {
        let body = std::fs::read(shared(&format!("replies/rpc/{file}.json"))).unwrap();
        server.node().canned.insert(method, ("identity", body.into()));
    };
    ["getNetwork", "getHealth", "getLatestLedger", "getLedgers"].into_iter().for_each(|name| reply_to(name, name));
    let fetched = fetch(&[&server], "36233 --stop-block 36233 --network testnet").succeeded();
    assert!(
        fetched.stdout.contains("FIRE BLOCK 36233 434de11b427aa4b6f8cda259ac2111a6aa148d2ab6b4c7affe864e94a9f4bd80 ")
    );
    fetch(&[&server], "36233 --network mainnet").failed(1, &[KnownNetwork::Testnet.passphrase()]);

    let warns_of_tip = |tip: &str| {
        let folder = Folder::new();
        Running::start(&mut command(&folder, &[&server], "4000000")).wait_for_log(&format!("is {tip}: waiting"));
    };
    for (file, causes) in [
        ("error-start-before-oldest", &["ledger 36233", "datastore", "oldest ledger is 3609804"][..]),
        ("error-unknown-method", &["no getLedgers"]),
        ("error-limit-201", &["limit must not exceed 200"]),
        ("error-start-wrong-type", &["invalid parameters"]),
        ("error-cursor-and-start", &["cannot both be set"]),
    ] {
        reply_to("getLedgers", file);
        fetch(&[&server], "36233 --retry-for 0s").failed(1, causes);
    }
    warns_of_tip("3730763");
    reply_to("getHealth", "error-unknown-method");
    warns_of_tip("3730795");

    // The node that answers getLedgers trails the one that answers getHealth.
    reply_to("getLedgers", "error-start-after-latest");
    server.node().canned.remove("getHealth");
    server.node().latest = 5_696_321;
    let folder = Folder::new();
    let mut waiting = Running::start(&mut command(&folder, &[&server], "5696321 --retry-for 0s"));
    waiting.wait_until("it asks again", |_| server.node().calls_of("getHealth").len() >= 3);
    waiting.stop(Signal::TERM).succeeded();
}
