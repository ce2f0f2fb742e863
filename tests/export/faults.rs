//! Disks and sources that fail.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use firestellar::extract::Table;

use crate::Out;
use crate::support::lake::Lake;
use crate::support::process::run;

#[test]
fn x5_a_full_disk_names_the_ledger_and_a_rerun_equals_a_clean_run() {
    for (format, blocks) in [("parquet", 24), ("csv", 100)] {
        let arguments = format!("sample --format {format} --ledgers-per-file 25 --tables ledgers,transactions,effects");
        let (out, clean) = (Out::new(), Out::of(&arguments));
        // A limit on file size fails a write half way, as a full disk does.
        let (limited, mut shell) = (out.command(&arguments), Command::new("sh"));
        shell.args(["-c", &format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$@""#), "sh"]);
        run(shell.arg(limited.get_program()).args(limited.get_args())).failed(1, &["from ledger", "File too large"]);

        let whole = clean.files();
        assert!(out.files().iter().all(|(name, content)| whole.get(name) == Some(content)));
        out.extract(&arguments).succeeded();
        out.assert_equals(&clean);
    }
}

#[test]
fn a_read_only_folder_fails_with_the_cause() {
    let (out, programs) = (Out::new(), tempfile::tempdir().unwrap());
    let program = programs.path().join("firestellar");
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_firestellar")).arg(&program)).succeeded();
    let chmod = |mode| run(Command::new("chmod").args(["-R", mode]).arg(out.path("")).arg(programs.path())).succeeded();
    for (last, cause) in [(20, "_firestellar.json"), (40, "from ledger 21")] {
        let arguments = format!("sample --format jsonl --tables ledgers --stop-block {last}");
        let mut command = Command::new(&program);
        if rustix::process::geteuid().is_root() {
            // Root may write anywhere.
            command.uid(65534);
        }
        chmod("a=rX");
        run(command.args(out.command(&arguments).get_args())).failed(1, &[cause, "Permission denied"]);
        chmod("u+w");
        out.extract(&arguments).succeeded();
    }
    out.assert_has(&[Table::Ledgers], 2..=40);
}

#[test]
fn the_ledgers_before_a_bad_one_are_published_and_a_rerun_does_the_rest() {
    let (lake, out) = (Lake::of_sample(1, 1000), Out::new());
    let arguments = format!("datalake 2 --stop-block 330 --url {} --format jsonl --ledgers-per-file 100", lake.url());
    let good = fs::read(lake.object(150)).unwrap();
    lake.put(150, &good[..good.len() / 2]);
    out.extract(&arguments).failed(1, &["--150.xdr.zst: ledger 150"]);
    out.assert_has(&Table::ALL, 2..=149);

    lake.put(150, &good);
    out.extract(&arguments).succeeded();
    out.assert_has(&Table::ALL, 2..=330);
}
