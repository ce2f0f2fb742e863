//! The real stellar-core. Its `run` listens on every interface, so `.ci/long` gives it a network with loopback alone.

use std::fs;
use std::process::Command;

use firestellar::block::proto::stellar::Block;
use prost::Message;

use crate::core_config;
use crate::fixture::{Folder, line, number, numbers, stand_in, wait_for_block, whole_lines};
use crate::support::process::{Running, Signal, free_port, peer, run};
use crate::support::{shared, standalone};

fn fetch(folder: &Folder, arguments: &str) -> Command {
    let mut command = folder.fetch(&format!("captive-core {arguments}"));
    command.arg("--stellar-core-bin").arg(peer("CORE"));
    command.args(["--network-passphrase", standalone().passphrase()]);
    command
}

fn with_recorded_archive() -> (Folder, String) {
    let folder = Folder::new();
    folder.write("archive/unpacked", "");
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(shared("ledgers/standalone/history-archive.tar.gz")).arg("-C").arg(folder.path("archive"));
    run(&mut tar).succeeded();
    let roots = folder.path("archive").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let root = roots.chain([folder.path("archive")]).find(|root| root.join(".well-known").exists()).unwrap();
    (folder, format!("--stellar-core-backfill-events --stellar-core-history-archive-urls {}", root.display()))
}

/// Without the one event that holds a wall-clock time.
fn repeatable(line: &str) -> Block {
    let payload = base64_simd::STANDARD.decode_to_vec(line.rsplit(' ').next().unwrap()).unwrap();
    let mut block = Block::decode(&payload[..]).unwrap();
    for events in block.transactions.iter_mut().filter_map(|transaction| transaction.events.as_mut()) {
        events.diagnostic_events_xdr.retain(|event| !event.windows(17).any(|text| text == b"invoke_time_nsecs"));
    }
    block
}

#[track_caller]
fn assert_recorded(lines: &[String]) {
    assert_eq!(lines.iter().map(|line| number(line)).collect::<Vec<_>>(), (2..=330).collect::<Vec<_>>());
    for replayed in lines {
        assert!(repeatable(replayed) == repeatable(line(number(replayed))), "ledger {}", number(replayed));
    }
}

#[test]
#[ignore = "needs stellar-core and ../shared"]
fn a_replay_gives_the_recorded_blocks() {
    let (folder, flags) = with_recorded_archive();
    assert_recorded(&whole_lines(&run(&mut fetch(&folder, &format!("2 --stop-block 330 {flags}"))).succeeded().stdout));
}

#[test]
#[ignore = "needs stellar-core and ../shared"]
fn a_replay_goes_on_after_stops_and_kills() {
    let (folder, flags) = with_recorded_archive();
    let arguments = format!("2 --stop-block 330 {flags}");
    let (mut lines, mut was_stopped) = (Vec::new(), false);
    for (sequence, signal) in [(30, Signal::TERM), (70, Signal::KILL), (120, Signal::INT), (170, Signal::TERM)] {
        let mut running = Running::start(&mut fetch(&folder, &arguments));
        running.wait_until("it is in mid-stream", |running| numbers(&running.stdout()).last() >= Some(&sequence));
        let ended = running.stop(signal);
        assert!(!was_stopped || ended.stderr.contains("reusing core's storage"), "{}", ended.stderr);
        was_stopped = ended.status.success();
        assert_eq!(was_stopped, signal != Signal::KILL);
        lines.extend(whole_lines(&ended.stdout));
    }
    lines.extend(whole_lines(&run(&mut fetch(&folder, &arguments)).succeeded().stdout));
    assert!(lines.len() <= 330);
    lines.dedup_by_key(|line| number(line));
    assert_recorded(&lines);
}

#[test]
#[ignore = "needs stellar-core"]
fn core_accepts_each_preset() {
    for network in ["mainnet", "testnet", "futurenet"] {
        let folder = Folder::new();
        run(&mut core_config::fetch(&folder, &stand_in(2), &format!("--network {network}"))).succeeded();
        folder.write("real/stellar-core.cfg", fs::read(folder.path("captive-core/stellar-core.conf")).unwrap());
        run(Command::new(peer("CORE")).arg("new-db").current_dir(folder.path("real"))).succeeded();
    }
}

/// A network of one validator, with a ledger a second and a checkpoint every eight. `core.cfg` follows it.
fn start_validator(folder: &Folder) -> Running {
    folder.write("validator/stellar-core.cfg", "");
    let core = |arguments: &str| {
        let mut command = Command::new(peer("CORE"));
        command.args(arguments.split(' ')).current_dir(folder.path("validator"));
        command
    };
    let keys = run(&mut core("gen-seed")).succeeded().stdout;
    let key = |letter| keys.split_whitespace().find(|word| word.len() == 56 && word.starts_with(letter)).unwrap();
    let (port, archive) = (free_port(), folder.path("archive").display().to_string());
    let common = format!(
        "NETWORK_PASSPHRASE = {:?}\nARTIFICIALLY_ACCELERATE_TIME_FOR_TESTING = true\nNTP_DRIFT_CHECK_SERVER = ''\n\
         HTTP_PORT = 0\nLOG_FILE_PATH = ''\nUNSAFE_QUORUM = true\nFAILURE_SAFETY = 0\n\
         [QUORUM_SET]\nTHRESHOLD_PERCENT = 100\nVALIDATORS = [{:?}]\n[HISTORY.h]\nget = 'cp {archive}/{{0}} {{1}}'\n",
        standalone().passphrase(),
        key('G'),
    );
    let validator = format!(
        "NODE_SEED = {:?}\nNODE_IS_VALIDATOR = true\nPEER_PORT = {port}\n{common}\
         put = 'cp {{0}} {archive}/{{1}}'\nmkdir = 'mkdir -p {archive}/{{0}}'\n",
        key('S')
    );
    folder.write("validator/stellar-core.cfg", validator);
    folder.write("core.cfg", format!("PEER_PORT = {}\nKNOWN_PEERS = ['127.0.0.1:{port}']\n{common}", free_port()));
    run(&mut core("new-db")).succeeded();
    run(&mut core("new-hist h")).succeeded();
    Running::start(&mut core("run"))
}

#[test]
#[ignore = "needs stellar-core"]
fn a_live_validator_is_followed_across_a_stop_and_a_kill() {
    let folder = Folder::new();
    let _validator = start_validator(&folder);
    let mut lines = Vec::new();
    for signal in [Signal::TERM, Signal::KILL, Signal::INT] {
        let mut running = Running::start(&mut fetch(&folder, "2 --stellar-core-conf core.cfg"));
        wait_for_block(&mut running, lines.len() as u32 + 15);
        let ended = running.stop(signal);
        assert!(signal != Signal::KILL || ended.stderr.contains("reusing core's storage"), "{}", ended.stderr);
        lines.extend(whole_lines(&ended.stdout));
    }
    lines.dedup();

    let arguments = format!("2 --stop-block {} --stellar-core-conf core.cfg --ignore-cursor", lines.len() + 1);
    assert_eq!(lines, whole_lines(&run(&mut fetch(&folder, &arguments)).succeeded().stdout));
}

#[test]
#[ignore = "needs stellar-core and ../shared"]
fn a_taken_peer_port_is_named_and_costs_no_storage() {
    let (folder, flags) = with_recorded_archive();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let quorum = fs::read_to_string(stand_in(2).path("core.toml")).unwrap();
    let port = taken.local_addr().unwrap().port();
    folder.write("core.cfg", format!("PEER_PORT = {port}\n{}{quorum}", core_config::REFUSED_KEYS));
    let arguments = format!("2 --stellar-core-conf core.cfg {flags}");
    run(&mut fetch(&folder, &format!("{arguments} --stop-block 10"))).succeeded();
    let failed = run(&mut fetch(&folder, &arguments)).failed(1, &["Address already in use"]);
    assert!(!failed.stderr.contains("building core's storage"), "{}", failed.stderr);
}
