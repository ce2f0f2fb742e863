//! `cursor.json`, and stops and kills.

use std::fs;
use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use crate::fixture::{
    Folder, assert_lines, ledgers, line, number, numbers, stand_in, twin, wait_for_block, whole_lines,
};
use crate::support::process::{Running, Signal, run, wait_until};
use crate::support::rpc::RpcServer;
use crate::support::standalone;

fn go_cursor(sequence: u32) -> String {
    let fields: Vec<_> = line(sequence).split(' ').collect();
    let (id, parent) = (fields[3], fields[5]);
    format!(
        r#"{{"Lib":{{"id":"{id}","num":{sequence}}},"LastFiredBlock":{{"id":"{id}","num":{sequence},"previous_ref_id":"{parent}"}},"Blocks":[]}}"#
    )
}

#[test]
fn it_has_the_shape_of_the_go_tool() {
    let folder = Folder::new();
    // Its length grows and shrinks with the number.
    for last in [9, 10, 12, 100, 9] {
        run(&mut folder.fetch(&format!("sample --start-block 9 --stop-block {last} --ignore-cursor"))).succeeded();
        assert_eq!(fs::read_to_string(folder.path("state/cursor.json")).unwrap(), go_cursor(last));
    }
}

#[test]
fn a_hard_linked_backup_keeps_its_ledger() {
    let folder = Folder::new();
    run(&mut folder.fetch("sample --stop-block 20")).succeeded();
    fs::hard_link(folder.path("state/cursor.json"), folder.path("backup")).unwrap();
    run(&mut folder.fetch("sample --stop-block 24")).succeeded();
    assert_eq!(fs::read_to_string(folder.path("backup")).unwrap(), go_cursor(20));
}

#[test]
fn it_carries_over_between_sources() {
    let (folder, core, server) = (Folder::new(), stand_in(40), RpcServer::start(ledgers(2..=40), &standalone()));
    let rpc = |stop: u32| folder.fetch(&format!("rpc 2 --endpoints {} --stop-block {stop}", server.url));
    assert_lines(&run(&mut rpc(10)).succeeded().stdout, 2..=10);
    assert_lines(&run(&mut folder.fetch_core(&core, "2 --stop-block 20")).succeeded().stdout, 11..=20);
    assert_lines(&run(&mut rpc(30)).succeeded().stdout, 21..=30);
    assert_eq!(numbers(&run(&mut rpc(30)).succeeded().stdout), [0; 0]);
}

#[test]
fn a_run_starts_at_the_later_of_the_first_ledger_and_the_cursor() {
    let folder = Folder::new();
    folder.write("state/cursor.json", go_cursor(9));
    assert_lines(&run(&mut folder.fetch("sample --start-block 5 --stop-block 12")).succeeded().stdout, 10..=12);
    assert_lines(&run(&mut folder.fetch("sample --start-block 20 --stop-block 22")).succeeded().stdout, 20..=22);
}

#[test]
fn it_can_be_ignored_or_turned_off() {
    let folder = Folder::new();
    folder.write("state/cursor.json", go_cursor(9));
    assert_lines(&run(&mut folder.fetch("sample --stop-block 4 --state-dir=")).succeeded().stdout, 2..=4);
    assert_eq!(folder.cursor(), Some(9));
    assert_lines(&run(&mut folder.fetch("sample --stop-block 4 --ignore-cursor")).succeeded().stdout, 2..=4);
    assert_eq!(folder.cursor(), Some(4));
}

#[test]
fn one_that_an_editor_saved_reads_the_same() {
    let folder = Folder::new();
    let id = line(9).split(' ').nth(3).unwrap();
    let edited = go_cursor(9).replace(id, &id.to_uppercase()).replace(',', ", \r\n\r\n");
    folder.write("state/cursor.json", format!("\u{feff} {edited}\r\n"));
    assert_lines(&run(&mut folder.fetch("sample --stop-block 10")).succeeded().stdout, 10..=10);
}

#[test]
fn a_corrupt_one_is_an_error_and_is_left_alone() {
    let folder = Folder::new();
    for text in ["", "{}", &go_cursor(9)[..100], &go_cursor(9).replace(r#""id":""#, r#""id":"x"#)] {
        folder.write("state/cursor.json", text);
        assert_eq!(run(&mut folder.fetch("sample")).failed(1, &["state/cursor.json", "--ignore-cursor"]).stdout, "");
        assert_eq!(fs::read_to_string(folder.path("state/cursor.json")).unwrap(), text);
    }
}

#[test]
fn one_from_another_chain_stops_the_run() {
    let folder = Folder::new();
    folder.write("twin", twin(100));
    run(&mut folder.fetch("file twin")).succeeded();
    assert_eq!(numbers(&run(&mut folder.fetch("sample")).failed(1, &["ledger 101", "another network"]).stdout), [0; 0]);
}

#[test]
fn one_from_before_a_reset_stops_the_run() {
    let (folder, core, server) = (Folder::new(), stand_in(40), RpcServer::start(ledgers(2..=40), &standalone()));
    folder.write("state/cursor.json", go_cursor(9).replace(r#""num":9"#, r#""num":2000000"#));
    run(&mut folder.fetch(&format!("rpc 2 --endpoints {}", server.url))).failed(1, &["2000000", "40", "reset"]);
    run(&mut folder.fetch_core(&core, "2")).failed(1, &["2000000", "40", "reset"]);
}

#[test]
fn two_processes_cannot_share_a_state_directory() {
    let (folder, core) = (Folder::new(), stand_in(5));
    let mut first = Running::start(&mut folder.fetch_core(&core, "2"));
    wait_for_block(&mut first, 5);
    run(&mut folder.fetch("sample")).failed(1, &["state", "in use"]);
}

#[test]
fn a_state_directory_that_cannot_be_written_fails_before_any_block() {
    let folder = Folder::new();
    folder.write("state", "a file");
    assert_eq!(run(&mut folder.fetch("sample")).failed(1, &["state directory", "--state-dir"]).stdout, "");
}

#[test]
fn a_signal_finishes_the_line_that_a_stalled_reader_holds_up() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::new();
        let mut running = Running::start_with_stdout(&mut folder.fetch("sample"), Stdio::piped());
        wait_until("the pipe is full", || {
            let before = folder.cursor();
            std::thread::sleep(Duration::from_millis(200));
            before.is_some() && folder.cursor() == before
        });
        running.signal(signal);
        running.wait_for_log("stopping");
        let mut stdout = String::new();
        running.child.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        running.wait().succeeded();
        assert!(folder.cursor() < Some(330));
        assert_lines(&stdout, 2..=folder.cursor().unwrap());
    }
}

#[test]
fn f3_a_hundred_kills_skip_nothing_and_repeat_at_most_one_ledger_each() {
    let (core, server) = (stand_in(330), RpcServer::start(ledgers(2..=330), &standalone()));
    let mut random = fastrand::Rng::with_seed(3);
    let (mut folder, mut newest, mut kills) = (Folder::new(), 1, 0);
    while kills < 100 {
        let mut command = match kills % 4 {
            0 => folder.fetch_core(&core, "2"),
            _ => folder.fetch(&format!("rpc 2 --endpoints {}", server.url)),
        };
        let mut running = Running::start(&mut command);
        // Most kills fall among blocks, and the rest during the start.
        if random.u8(..10) > 0 {
            running.wait_until("a block is out", |running| running.stdout().contains("FIRE BLOCK"));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        let killed = running.stop(Signal::KILL);
        assert!(killed.was_killed(), "{}", killed.stderr);
        kills += 1;

        for (position, text) in whole_lines(&killed.stdout).iter().enumerate() {
            let sequence = number(text);
            assert!(sequence == newest + 1 || (position == 0 && sequence == newest), "{sequence} after {newest}");
            assert!(text == line(sequence));
            newest = sequence;
        }
        assert!((newest - 1..=newest).contains(&folder.cursor().unwrap_or(1)), "the cursor is not at {newest}");
        if newest > 300 {
            (folder, newest) = (Folder::new(), 1);
        }
    }
}
