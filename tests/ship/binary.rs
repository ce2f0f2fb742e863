//! `--version`, completions, and what schedulers rely on.

use std::fs;
use std::process::Command;

use firestellar::ledger::MAX_PROTOCOL;

use crate::project;
use crate::support::lake::{Fault, Lake, LakeServer};
use crate::support::process::{Running, Signal, firestellar, run};

#[test]
fn the_version_names_the_commit_and_the_newest_protocol() {
    let commit = match option_env!("FIRESTELLAR_COMMIT").filter(|commit| !commit.is_empty()) {
        Some(stated) => stated.to_owned(),
        None if project(".git/logs/HEAD").exists() => {
            run(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(project(""))).succeeded().stdout
        }
        None => "unknown".to_owned(),
    };
    let expected =
        format!("firestellar {} (commit {commit:.12}, protocols up to {MAX_PROTOCOL})\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(run(&mut firestellar("--version")).succeeded().stdout, expected);
}

#[test]
fn bash_completes_verbs_sources_and_flags() {
    let script = run(&mut firestellar("completions BASH")).succeeded().stdout;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let complete = r#". "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _firestellar firestellar "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("extr", "extract"),
        ("fetch capt", "captive-core"),
        ("extract sample --sha", "--shard"),
        ("store captive-core --stellar-core-b", "--stellar-core-bin --stellar-core-backfill-events"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(file.path()).arg("firestellar").args(typed.split(' '));
        assert_eq!(run(&mut bash).succeeded().stdout.trim(), offered, "after {typed}");
    }
    run(&mut firestellar("completions tcsh")).failed(2, &["bash", "fish", "zsh"]);
}

#[test]
fn a_shard_that_is_stopped_early_does_not_report_success() {
    let lake = Lake::of_sample(1, 1000);
    let server = LakeServer::start(lake.path());
    server.site().broken = Some(("--5.xdr".into(), Fault::Hang));
    for verb in ["extract", "store"] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = firestellar(&format!("{verb} datalake 2 --url {} --stop-block 99 --shard 0/1", server.url));
        let mut shard = Running::start(command.current_dir(&folder));
        shard.wait_for_log(", from ");
        shard.stop(Signal::TERM).failed(1, &["shard 0/1 was stopped", "run it again"]);
    }
}

#[test]
fn the_minimum_rust_and_the_newest_protocol_are_the_same_everywhere() {
    let rust = env!("CARGO_PKG_RUST_VERSION");
    for (file, phrase) in [
        (".github/workflows/ci.yml", format!("RUSTUP_TOOLCHAIN: \"{rust}\"")),
        ("Dockerfile", format!("FROM rust:{rust}-")),
        ("Dockerfile", format!("STELLAR_CORE_VERSION={MAX_PROTOCOL}.")),
        ("docs/installing.md", format!("Rust {rust} ")),
    ] {
        assert!(fs::read_to_string(project(file)).unwrap().contains(&phrase), "{file} lacks {phrase:?}");
    }
}
