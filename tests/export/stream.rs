//! `--out -`.

use std::fs;
use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use firestellar::extract::Table;

use crate::support::lake::Lake;
use crate::support::process::{Running, Signal, firestellar, python, run, wait_until};
use crate::support::{sample, standalone};
use crate::{Out, sample_lines};

#[test]
fn a_stream_equals_the_file() {
    let out = Out::of("sample --tables operations --format csv");
    let csv = run(&mut firestellar("extract sample --tables operations --format csv --out -")).succeeded().stdout;
    assert!(csv == fs::read_to_string(out.path("operations/0000000000/0000000002-0000000330.csv")).unwrap());
}

#[test]
fn each_ledger_is_flushed_without_waiting_for_the_next() {
    let (lake, ledgers) = (Lake::new(&standalone(), 1, 1000), sample());
    let mut command =
        firestellar("extract datalake 2 --tables ledgers --out - --latest-block-retry-interval 5ms --url");
    let mut running = Running::start(command.arg(lake.path()));
    for sequence in 2..8 {
        lake.add(&ledgers[sequence as usize - 2..][..1]);
        running.wait_until("the row comes", |running| running.stdout() == sample_lines(Table::Ledgers, 2..=sequence));
    }
    running.stop(Signal::INT).succeeded();
}

#[test]
fn a_stalled_reader_loses_nothing_and_one_that_leaves_is_no_failure() {
    let start = || {
        let mut command = firestellar("extract sample --tables contract_events --out -");
        let mut running = Running::start_with_stdout(&mut command, Stdio::piped());
        let mut pipe = running.child.stdout.take().unwrap();
        pipe.read_exact(&mut [0]).unwrap();
        (running, pipe)
    };
    let ((mut running, mut pipe), mut lines) = (start(), String::from("{"));
    std::thread::sleep(Duration::from_millis(500));
    assert!(running.child.try_wait().unwrap().is_none(), "the pipe is too small for it to end");
    pipe.read_to_string(&mut lines).unwrap();
    assert!(lines == sample_lines(Table::ContractEvents, 2..=330));
    running.wait().succeeded();

    let (running, pipe) = start();
    drop(pipe);
    running.wait().succeeded();
}

#[test]
fn a_later_signal_ends_a_stream_whose_reader_has_stalled() {
    // The rows of this ledger alone overfill a pipe.
    let mut command = firestellar("extract sample --start-block 151 --tables contract_events --out -");
    let mut running = Running::start_with_stdout(&mut command, Stdio::piped());
    running.child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    wait_until("it exits", || {
        running.signal(Signal::TERM);
        running.child.try_wait().unwrap().is_some()
    });
    assert_eq!(running.wait().status.code(), Some(1));
}

#[test]
#[ignore = "needs Python"]
fn on_a_terminal_no_bar_is_drawn_among_the_rows() {
    let on_terminal = |out: &str| {
        let (inner, mut outer) = (firestellar("extract sample --tables ledgers --stop-block 9 --out"), python());
        outer.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).env("TERM", "xterm").stdin(Stdio::null());
        run(outer.arg(inner.get_program()).args(inner.get_args()).arg(out)).succeeded().stdout
    };
    assert!(on_terminal(Out::new().path("").to_str().unwrap()).contains(" left"));
    let screen = on_terminal("-");
    assert!(screen.contains("\"sequence\":9,") && !screen.contains(" left"), "{screen}");
}

#[test]
#[cfg(target_os = "linux")]
fn x5_a_stream_to_a_full_disk_fails_naming_the_ledger() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let running = Running::start_with_stdout(&mut firestellar("extract sample --tables ledgers --out -"), full);
    running.wait().failed(1, &["ledger 2", "No space left"]);
}
