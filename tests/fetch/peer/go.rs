//! The Go firestellar and ours take turns on one state directory, with one command line.

use std::process::Command;

use crate::fixture::{Folder, ledger, ledgers, line, number, stand_in, whole_lines};
use crate::support::process::{Running, Signal, peer};
use crate::support::rpc::RpcServer;
use crate::support::standalone;

#[test]
#[ignore = "needs the Go firestellar"]
fn each_resumes_from_the_other_s_cursor_on_either_source() {
    let (folder, core, server) = (Folder::new(), stand_in(70), RpcServer::start(ledgers(2..=150), &standalone()));
    let from_core = [vec!["captive-core".into(), "65".into()], core.flags()].concat();
    let from_rpc = ["rpc", "65", "--endpoints", &server.url, "--stellar-rpc-network=custom"].map(String::from);
    let passphrase = format!("--stellar-rpc-network-passphrase={}", standalone().passphrase());
    let from_rpc = [&from_rpc[..], &[passphrase]].concat();
    let (ours, go) = (env!("CARGO_BIN_EXE_firestellar").into(), peer("GO"));
    let turns = [
        (&go, &from_core),
        (&ours, &from_rpc),
        (&go, &from_core),
        (&ours, &from_core),
        (&go, &from_rpc),
        (&ours, &from_core),
        (&go, &from_rpc),
        (&ours, &from_rpc),
    ];

    for ((program, source), last) in turns.into_iter().zip((74..).step_by(10)) {
        (71..=last).for_each(|sequence| core.close(sequence, &ledger(sequence)));
        server.node().latest = last;
        let mut command = Command::new(program);
        command.arg("fetch").args(source).arg("--state-dir=state").current_dir(folder.path(""));
        let mut running = Running::start(&mut command);
        running.wait_until("the cursor is at the tip", |_| folder.cursor() == Some(last));
        let lines = whole_lines(&running.stop(Signal::TERM).stdout);

        // The Go tool's rpc repeats the cursor's block unless it wrote the cursor itself.
        let repeats = usize::from(*program == go && *source == from_rpc && number(&lines[0]) == last - 10);
        assert!(lines[repeats..].iter().eq((last - 9..=last).map(line)), "up to {last}, from {}", number(&lines[0]));
    }
}
