//! Runs the `sh` blocks of README.md and docs/. CONTRIBUTING.md has the rules that they follow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::process::{Running, free_port, python, run};
use crate::{project, tool, write_script};

/// All that a block can run, besides `firestellar` and `python3`.
const PROGRAMS: &str = "cat curl cut diff duckdb grep grpcurl head jq ls mkdir sort tail wc";

/// Words that lead beyond the servers that a page starts.
const ONLINE: [&str; 6] = ["--consul", "captive-core", "datalake", "public", "rpc", "tool-compare-fetcher-blocks"];

fn pages() -> Vec<PathBuf> {
    let files = [project(""), project("docs")].into_iter().flat_map(|folder| folder.read_dir().unwrap());
    let mut pages: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    pages
}

fn blocks(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.replace("\\\n", "")).collect()
}

fn online_word(block: &str) -> Option<&str> {
    let code = block.lines().map(|line| line.split_once("# ").map_or(line, |(code, _)| code));
    code.flat_map(|code| code.split([' ', '=', '\'', '"'])).find(|word| {
        let has_port = word.split(':').skip(1).any(|after| after.bytes().take_while(u8::is_ascii_digit).count() > 3);
        let is_ours = word.trim_start_matches("http://").starts_with("127.0.0.1:1001");
        ONLINE.contains(word) || ((word.contains("://") || has_port) && !is_ours)
    })
}

#[test]
fn no_block_that_is_run_needs_a_network() {
    for (block, word) in [
        ("firestellar fetch rpc 2 --endpoints x", Some("rpc")),
        ("firestellar extract sample --out=s3://bucket", Some("s3://bucket")),
        ("firestellar serve --relayer other:10015", Some("other:10015")),
        ("curl http://127.0.0.1:10015/healthz # no rpc", None),
    ] {
        assert_eq!(online_word(block), word);
    }
    pages().iter().for_each(|page| assert_offline(page));
}

fn assert_offline(page: &Path) {
    for block in blocks(page) {
        assert_eq!(online_word(&block), None, "{}: fence this as `shell`, not `sh`:\n{block}", page.display());
    }
}

#[test]
#[ignore = "needs grpcurl, DuckDB, jq and Python"]
fn the_documented_commands_work() {
    let programs = tempfile::tempdir().unwrap();
    let ours = [("firestellar", env!("CARGO_BIN_EXE_firestellar").into()), ("python3", python().get_program().into())];
    for (name, program) in PROGRAMS.split(' ').map(|name| (name, tool(name))).chain(ours) {
        let body = format!("PATH='{}' exec '{}' \"$@\"", std::env::var("PATH").unwrap(), program.display());
        write_script(&programs.path().join(name), &body);
    }
    let blocks_run: usize = pages().iter().map(|page| run_page(page, programs.path())).sum();
    assert!(blocks_run > 0);
}

fn run_page(page: &Path, programs: &Path) -> usize {
    assert_offline(page);
    let folder = tempfile::tempdir().unwrap();
    let ports: Vec<_> =
        (10010..10020).map(|port| [port, free_port()].map(|port| format!("127.0.0.1:{port}"))).collect();
    let moved = |text: &str| ports.iter().fold(text.to_owned(), |text, [from, to]| text.replace(from, to));
    let shell = |script: &str| {
        println!("{}:\n{script}", page.display());
        let mut bash = Command::new("/bin/bash");
        bash.args(["-euo", "pipefail", "-c", &moved(script)]).current_dir(&folder).stdin(Stdio::null()).env_clear();
        bash.env("PATH", programs).env("HOME", folder.path()).env("TMPDIR", folder.path());
        bash.env("FIRESTELLAR_SERVE_LISTEN", moved("127.0.0.1:10015"));
        bash
    };

    let is_server = |line: &str| line.starts_with("firestellar serve") && !line.contains("--help");
    let (blocks, mut servers) = (blocks(page), Vec::new());
    for block in &blocks {
        let lines: Vec<_> = block.lines().collect();
        if lines.iter().any(|line| is_server(line)) {
            servers.clear();
        }
        for step in lines.chunk_by(|line, next| !is_server(line) && !is_server(next)).map(|step| step.join("\n")) {
            if is_server(&step) {
                let mut server = Running::start(&mut shell(&format!("exec {step}")));
                let has_source = step.contains(" sample") || step.contains(" file");
                server.wait_for_log(if has_source { "the source has ended" } else { "ready, at block" });
                servers.push(server);
            } else {
                run(&mut shell(&step)).succeeded();
            }
        }
    }
    blocks.len()
}
