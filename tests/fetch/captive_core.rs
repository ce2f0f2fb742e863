//! The `captive-core` source, through the stand-in.

use std::fs;
use std::io::Read;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use firestellar::ledger::Ledger;

use crate::fixture::{Folder, assert_lines, edited, ledger, numbers, stand_in, wait_for_block};
use crate::support::core::StandInCore;
use crate::support::process::{Running, Signal, firestellar, run, wait_until};
use crate::support::{framed, standalone};

#[test]
fn a_published_range_is_replayed_from_the_archive() {
    let (folder, core) = (Folder::new(), stand_in(330));
    assert_lines(&run(&mut folder.fetch_core(&core, "2 --stop-block 330")).succeeded().stdout, 2..=330);
    assert_eq!(core.take_commands(), ["new-db", "catchup 330/329"]);
}

#[test]
fn c3_c4_the_first_ledger_is_the_one_asked_for() {
    let core = stand_in(140);
    for first in [2, 3, 62, 63, 64, 65, 127, 128, 130] {
        let (bounded, unbounded) = (Folder::new(), Folder::new());
        let arguments = format!("{first} --stop-block {}", first + 1);
        assert_lines(&run(&mut bounded.fetch_core(&core, &arguments)).succeeded().stdout, first..=first + 1);

        let mut running = Running::start(&mut unbounded.fetch_core(&core, &first.to_string()));
        wait_for_block(&mut running, first);
        let stopped = running.stop(Signal::TERM).succeeded();
        assert_lines(&stopped.stdout, first..=unbounded.cursor().unwrap());
    }
}

#[test]
fn c3_a_later_first_ledger_is_an_error_that_names_both() {
    let (folder, core) = (Folder::new(), stand_in(80));
    (64..=70).for_each(|sequence| core.set_frame(sequence, b""));
    let failed = run(&mut folder.fetch_core(&core, "70")).failed(1, &["ledger 70", "ledger 71"]);
    assert_eq!(numbers(&failed.stdout), [0; 0]);
}

#[test]
fn c4_ledgers_0_and_1_are_refused() {
    let (folder, core) = (Folder::new(), stand_in(5));
    for first in ["0", "1"] {
        run(&mut folder.fetch_core(&core, first)).failed(2, &["2 is the first ledger"]);
    }
}

#[test]
fn a_start_that_the_archive_has_not_published_is_waited_for() {
    let (folder, core) = (Folder::new(), stand_in(100));
    core.publish(63, 28);
    let mut running = Running::start(&mut folder.fetch_core(&core, "200 --stop-block 202"));
    running.wait_for_log("ledger 200 is wanted, but the history archives end at 63");
    running.wait_for_log("Streaming metadata");
    (101..=210).for_each(|sequence| core.close(sequence, &ledger(sequence)));
    assert_lines(&running.wait().succeeded().stdout, 200..=202);
    assert_eq!(core.take_commands(), ["new-db", "catchup 63/0", "run"]);
}

#[test]
fn c2_a_stop_reaps_core_and_a_restart_reuses_its_storage() {
    let (folder, core) = (Folder::new(), stand_in(80));
    for (signal, first, last) in [(Signal::TERM, 70, 80), (Signal::INT, 81, 85), (Signal::TERM, 86, 90)] {
        (first..=last).for_each(|sequence| core.close(sequence, &ledger(sequence)));
        let mut running = Running::start(&mut folder.fetch_core(&core, "70"));
        wait_for_block(&mut running, last);
        assert_lines(&running.stop(signal).succeeded().stdout, first..=last);
        assert!(!core.exists());
        let rebuilt = core.take_commands().contains(&"new-db".into());
        assert_eq!(rebuilt, first == 70);
    }
}

/// Returns the cursor.
fn stop_while_core_is_ahead(folder: &Folder, core: &StandInCore) -> u32 {
    let mut running = Running::start_with_stdout(&mut folder.fetch_core(core, "2"), Stdio::piped());
    let closed = || fs::read_to_string(folder.path("captive-core/stellar.db")).ok()?.lines().last()?.parse().ok();
    wait_until("core is well ahead", || folder.cursor().zip(closed()).is_some_and(|(out, closed)| out + 5 < closed));
    running.signal(Signal::TERM);
    running.wait_for_log("stopping");
    running.child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    running.wait().succeeded();
    let stopped_at = folder.cursor().unwrap();
    assert!(Some(stopped_at) < closed());
    core.take_commands();
    stopped_at
}

#[test]
fn a_stop_while_core_is_ahead_needs_no_rebuild_unless_the_events_change() {
    for (key, is_rebuilt) in [("", false), ("PEER_PORT = 11700", false), ("EMIT_CLASSIC_EVENTS = false", true)] {
        let (folder, core) = (Folder::new(), stand_in(330));
        let stopped_at = stop_while_core_is_ahead(&folder, &core);
        let config = fs::read_to_string(core.path("core.toml")).unwrap();
        fs::write(core.path("core.toml"), format!("{key}\n{config}")).unwrap();
        let resumed = run(&mut folder.fetch_core(&core, "2 --stop-block 330")).succeeded();
        assert_lines(&resumed.stdout, stopped_at + 1..=330);
        assert_eq!(core.take_commands().contains(&"new-db".into()), is_rebuilt, "{key}");
    }
}

#[test]
fn a_ledger_that_could_not_be_written_needs_no_rebuild() {
    let (folder, core) = (Folder::new(), stand_in(9));
    // A pipe would stay open in any child that another test has just forked.
    let (reader, stdout) = UnixStream::pair().unwrap();
    let running = Running::start_with_stdout(&mut folder.fetch_core(&core, "8"), OwnedFd::from(stdout));
    wait_until("the cursor is saved", || folder.cursor() == Some(9));
    reader.shutdown(Shutdown::Both).unwrap();
    core.close(10, &ledger(10));
    running.wait().failed(1, &["ledger 10", "stdout"]);
    core.take_commands();
    core.close(11, &ledger(11));
    assert_lines(&run(&mut folder.fetch_core(&core, "8 --stop-block 11")).succeeded().stdout, 10..=11);
    assert!(!core.take_commands().contains(&"new-db".into()));
}

#[test]
fn a_store_also_goes_on_from_the_kept_ledgers() {
    let (folder, core) = (Folder::new(), stand_in(20));
    core.publish(5, 28);
    // Core is sure to be ahead when the first run ends.
    core.before(8, "trap '' INT");
    core.before(10, "trap 'stopping=true' INT");
    for (last, is_built) in [(8, true), (20, false)] {
        let mut command = firestellar(&format!("store captive-core 2 --stop-block {last}"));
        run(command.args(core.flags()).current_dir(folder.path(""))).succeeded();
        assert_eq!(core.take_commands().contains(&"new-db".into()), is_built);
    }
}

#[test]
fn ledgers_kept_from_before_a_reset_are_not_emitted() {
    let (folder, core) = (Folder::new(), stand_in(330));
    let next = stop_while_core_is_ahead(&folder, &core) + 1;
    let other = edited(100, |meta| meta.ledger_header.header.ledger_seq = next);
    core.close(next, &other);
    let fetched = run(&mut folder.fetch_core(&core, &format!("{next} --stop-block {next} --ignore-cursor")));
    let hash = *Ledger::parse(other, &standalone()).unwrap().hash();
    assert!(fetched.succeeded().stdout.contains(&format!("FIRE BLOCK {next} {} ", const_hex::encode(hash))));
}

#[test]
fn a_core_that_is_busy_after_the_kept_ledgers_has_not_stalled() {
    let (folder, core) = (Folder::new(), stand_in(330));
    let stopped_at = stop_while_core_is_ahead(&folder, &core);
    let database = fs::read_to_string(folder.path("captive-core/stellar.db")).unwrap();
    let next = database.lines().last().unwrap().parse::<u32>().unwrap() + 1;
    core.before(next, "for _ in $(seq 30); do log 'History INFO' verifying; sleep 0.2; done");
    let mut command = folder.fetch_core(&core, &format!("2 --stop-block {next} --stellar-core-stall-timeout 4s"));
    assert_lines(&run(&mut command).succeeded().stdout, stopped_at + 1..=next);
}

#[test]
fn storage_that_is_past_the_start_is_rebuilt_and_other_files_stay() {
    let (folder, core) = (Folder::new(), stand_in(20));
    folder.write("captive-core/notes.txt", "mine");
    run(&mut folder.fetch_core(&core, "2 --stop-block 20")).succeeded();
    assert_lines(&run(&mut folder.fetch_core(&core, "5 --stop-block 9 --ignore-cursor")).succeeded().stdout, 5..=9);
    assert!(folder.path("captive-core/notes.txt").exists());
}

#[test]
fn storage_that_core_cannot_use_is_rebuilt_unless_the_cause_lies_elsewhere() {
    let (folder, core) = (Folder::new(), stand_in(20));
    run(&mut folder.fetch_core(&core, "2 --stop-block 9")).succeeded();
    core.take_commands();
    let abort = "for n in $(seq 30); do echo \"  $n: stellar::run()\" >&2; done; ulimit -c 0; kill -s ABRT $$";
    let give_up = "for _ in $(seq 30); do log 'default INFO' '* Catchup failed.'; done; exit 3";
    for (script, cause) in [
        ("fatal 'bind: Address already in use'".into(), "Address already in use"),
        (format!("echo 'bind: Address already in use' >&2; {abort}"), "Address already in use"),
        (format!("log 'History WARNING' 'Could not download file: archive h'; {give_up}"), "Catchup failed"),
        ("fatal 'Upgrade this stellar-core installation to newest version'".into(), "Upgrade this"),
        ("fatal 'database or disk is full'".into(), "disk is full"),
        ("kill -s KILL $$".into(), "SIGKILL"),
        ("exit 0".into(), "exit status: 0"),
    ] {
        core.before(10, &script);
        run(&mut folder.fetch_core(&core, "2")).failed(1, &[cause]);
        assert_eq!(core.take_commands(), ["offline-info", "run"], "{script}");
    }

    core.before(10, "rm \"$home/before-10\"; echo 'FIRE BLOCK 1' >&2; fatal 'a bucket is missing'");
    let rebuilt = run(&mut folder.fetch_core(&core, "2 --stop-block 12")).succeeded();
    assert_lines(&rebuilt.stdout, 10..=12);
    assert!(!rebuilt.stderr.contains("\nFIRE"), "{}", rebuilt.stderr);
}

#[test]
fn c1_c5_core_s_death_is_reported_with_its_status_and_last_lines() {
    let half_frame = "head -c 100 \"$home/frames/9\" >&3";
    let cases = [
        ("fatal 'disk on fire'".into(), &["exit status: 1", "disk on fire", "upgrade stellar-core"][..]),
        ("exit 0".into(), &["exit status: 0"]),
        (format!("{half_frame}; kill -s KILL $$"), &["SIGKILL", "in the middle of a ledger"]),
    ];
    for ((script, phrases), range) in cases.iter().flat_map(|case| [(case, "2"), (case, "2 --stop-block 20")]) {
        let (folder, core) = (Folder::new(), stand_in(20));
        core.before(9, script);
        let failed =
            run(&mut folder.fetch_core(&core, range)).failed(1, &[&["stellar-core", "ledger 9"], *phrases].concat());
        assert_lines(&failed.stdout, 2..=8);

        core.before(9, "");
        assert_lines(&run(&mut folder.fetch_core(&core, "2 --stop-block 20")).succeeded().stdout, 9..=20);
    }
}

#[test]
fn a_repeat_of_the_last_frame_after_a_restart_is_dropped() {
    let (folder, core) = (Folder::new(), stand_in(20));
    run(&mut folder.fetch_core(&core, "2 --stop-block 9")).succeeded();
    core.set_frame(10, &framed(&[ledger(9), ledger(10)]));
    assert_lines(&run(&mut folder.fetch_core(&core, "2 --stop-block 12")).succeeded().stdout, 10..=12);
}

#[test]
fn core_and_its_children_do_not_outlive_a_sigkill() {
    let (folder, core) = (Folder::new(), stand_in(9));
    // The child holds the storage's locks, as core does, and neither has anything to write.
    core.before(9, "trap '' INT TERM PIPE; sleep 600 & log 'Ledger INFO' sleeping; wait");
    let mut running = Running::start(&mut folder.fetch_core(&core, "2"));
    running.wait_for_log("sleeping");
    wait_until("the cursor is saved", || folder.cursor() == Some(8));
    running.stop(Signal::KILL);
    core.before(9, "");
    assert_lines(&run(&mut folder.fetch_core(&core, "2 --stop-block 9")).succeeded().stdout, 9..=9);
}

#[test]
fn a_core_that_hangs_is_an_error_and_is_killed() {
    let (folder, core) = (Folder::new(), stand_in(20));
    core.before(9, "trap '' INT TERM; log 'Herder WARNING' 'Lost track of consensus'; exec sleep 600");
    let mut command = folder.fetch_core(&core, "2 --stellar-core-stall-timeout 4s");
    assert_lines(&run(&mut command).failed(1, &["ledger 9", "stalled", "Lost track"]).stdout, 2..=8);
    assert!(!core.exists());
}

#[test]
fn two_processes_cannot_share_core_s_storage() {
    let (folder, core) = (Folder::new(), stand_in(9));
    let mut first = Running::start(&mut folder.fetch_core(&core, "2"));
    wait_for_block(&mut first, 9);
    run(&mut folder.fetch_core(&core, "2 --state-dir=")).failed(1, &["captive-core", "in use"]);
    core.close(10, &ledger(10));
    wait_for_block(&mut first, 10);
}

#[test]
fn core_s_log_is_passed_on_at_its_levels_without_secrets() {
    let core = stand_in(9);
    let script = "log 'History WARNING' 'curl -sf https://me:hunter2@archive.test/key123/a'; \
                  log 'Tx ERROR' bad; log 'Tx INFO' fine; echo 'FIRE BLOCK 1' >&2";
    core.before(5, script);
    let log = |flags: &str| {
        run(&mut Folder::new().fetch_core(&core, &format!("2 --stop-block 9 {flags}"))).succeeded().stderr
    };
    let (all, warnings) = (log(""), log("--stellar-core-log-level WARNING"));
    for text in ["WARN core: [History WARNING] curl -sf https://archive.test/", "ERROR core: [Tx ERROR] bad"] {
        assert!(all.contains(text) && warnings.contains(text), "{all}");
    }
    assert!(all.contains("INFO core: [Tx INFO] fine") && !warnings.contains("fine"));
    assert!(!all.contains("hunter2") && !all.contains("key123") && !all.contains("\nFIRE"));
}

#[test]
fn a_program_that_is_missing_old_or_something_else_is_named() {
    let (folder, core) = (Folder::new(), stand_in(5));
    let with_program = |path: &str| run(folder.fetch_core(&core, "2").args(["--stellar-core-bin", path]));
    with_program("/no/such/core").failed(1, &["/no/such/core", "--stellar-core-bin"]);
    with_program("true").failed(1, &["is it stellar-core"]);
    core.publish(5, 22);
    run(&mut folder.fetch_core(&core, "2")).failed(1, &["protocol 22", "upgrade"]);
}

#[test]
fn an_archive_of_another_network_is_refused() {
    let (folder, core) = (Folder::new(), stand_in(5));
    let state = r#"{"currentLedger": 63, "networkPassphrase": "Test SDF Network ; September 2015"}"#;
    fs::write(core.path("archive/.well-known/stellar-history.json"), state).unwrap();
    run(&mut folder.fetch_core(&core, "2")).failed(1, &["history archive", "testnet", "standalone"]);
}

#[test]
fn the_arguments_of_an_archive_s_command_stay_out_of_the_log() {
    let (folder, core) = (Folder::new(), stand_in(9));
    let config = fs::read_to_string(core.path("core.toml")).unwrap();
    fs::write(core.path("core.toml"), config + "[HISTORY.h]\nget = 'false -u me:hunter2 {0} {1}'\n").unwrap();
    core.before(5, "fatal 'process 7 exited 22: false -u me:hunter2 a b'");
    let failed = run(&mut folder.fetch_core(&core, "2")).failed(1, &["false -u *** a b"]);
    assert!(failed.stderr.contains("history archive of") && !failed.stderr.contains("hunter2"), "{}", failed.stderr);
}
