//! Disks and object stores that fail. `store` recovers or stops with the cause, and the next run sets all right.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::fixture::*;
use crate::support::each_at_once;
use crate::support::process::{Running, Signal, Unprivileged, on_full_disk, run};
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::{BUCKET, S3Server, SECRET_KEY};

#[test]
fn a_disk_without_room() {
    let stores = Stores::on_disk();
    run(&mut on_full_disk(&stores.command("sample"), 20)).failed(1, &["merged-blocks/0000000", "File too large"]);

    run(&mut stores.command("sample")).succeeded();
    stores.assert_equals(&Stores::of_sample(2..=330));
}

#[test]
fn a_read_only_folder() {
    for part in [MERGED, ONE] {
        let stores = Stores::on_disk();
        let set_mode =
            |path: &std::path::Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        fs::create_dir_all(stores.path(part)).unwrap();
        set_mode(stores.folder.path(), 0o777);
        set_mode(&stores.path(""), 0o777);
        set_mode(&stores.path(part), 0o555);
        run(&mut Unprivileged::new().command(&stores.command("sample")))
            .failed(1, &[&format!("{part}/0000000"), "Permission denied"]);

        set_mode(&stores.path(part), 0o755);
        run(&mut stores.command("sample")).succeeded();
        stores.assert_equals(&Stores::of_sample(2..=330));
    }
}

const FAULTS: [Fault; 7] = [
    Fault::Hang,
    Fault::Reset,
    Fault::Status(500),
    Fault::Status(503),
    Fault::CutReply(0),
    Fault::CutReply(600),
    Fault::StallReply(600),
];

/// Between them they list, read, write, replace, merge and remove.
const RUNS: [(u64, u64); 3] = [(195, 203), (190, 299), (190, 303)];

fn through(proxy: &Proxy, prefix: &str, options: &str) -> Stores {
    Stores::at(|part| format!("{}&{options}", S3Server::url_at(proxy.port, BUCKET, &format!("{prefix}/{part}"))))
}

/// The first tries of every kind of request go wrong.
fn recovers(server: &S3Server, fault: Fault, prefix: &str, clean: &Stores) {
    let proxy = Proxy::start(server.port);
    let stores = through(&proxy, prefix, "timeout=1s");
    let mut seen = HashMap::new();
    proxy.misbehave(move |_, line| {
        let kind = (line[..4].to_owned(), line.contains("list-type"), line.contains(MERGED));
        if *seen.entry(kind).and_modify(|count| *count += 1).or_insert(0) % 50 == 0 { fault } else { Fault::None }
    });
    RUNS.iter().for_each(|(first, last)| drop(stores.store_sample(*first..=*last).succeeded()));
    assert!(proxy.faults() >= 8, "{fault:?} came only {} times", proxy.faults());
    Stores::at(|part| server.url(&format!("{prefix}/{part}"))).assert_equals(clean);
}

/// Every request goes wrong from the first write on.
fn stops(server: &S3Server, fault: Fault, prefix: &str) {
    let proxy = Proxy::start(server.port);
    let mut has_begun = false;
    proxy.misbehave(move |_, line| {
        has_begun |= line.starts_with("PUT");
        if has_begun { fault } else { Fault::None }
    });
    let direct = Stores::at(|part| server.url(&format!("{prefix}/{part}")));
    direct.store_sample(100..=199).succeeded();
    let failed =
        through(&proxy, prefix, &fault.gives_up_soon()).store_sample(2..=203).failed(1, &[prefix, &fault.cause()]);
    assert!(!failed.stderr.contains(SECRET_KEY));
    direct.store_sample(2..=203).succeeded();
    direct.assert_equals(&Stores::of_sample(2..=203));
}

/// A restart from `latest` looks for holes only near the newest block.
#[test]
#[ignore = "needs SeaweedFS"]
fn bundles_do_not_run_ahead_of_a_one_block_file_that_is_stuck() {
    let server = S3Server::start();
    let proxy = Proxy::start(server.port);
    let is_stuck = |line: &str| line.starts_with("PUT") && line.contains("0000000199-");
    proxy.misbehave(move |_, line| if is_stuck(line) { Fault::Status(503) } else { Fault::None });
    let stores = through(&proxy, "stuck", "retry_for=2s");
    stores.store_sample(2..=99).succeeded();
    stores.store_sample(195..=299).failed(1, &["0000000199-", "503"]);
    assert_eq!(stores.numbers(MERGED), [0]);
}

/// A server on these stores would start its streams at the later block.
#[test]
#[ignore = "needs SeaweedFS"]
fn no_write_overtakes_the_first() {
    let server = S3Server::start();
    each_at_once([(20, "0000000002-"), (330, "0000000000.dbin")], |(last, first_file)| {
        let proxy = Proxy::start(server.port);
        let is_stuck = move |line: &str| line.starts_with("PUT") && line.contains(first_file);
        proxy.misbehave(move |_, line| if is_stuck(line) { Fault::Status(503) } else { Fault::None });
        let stores = through(&proxy, &last.to_string(), "retry_for=2s");
        stores.store_sample(2..=last).failed(1, &[first_file, "503"]);
        assert_eq!((stores.numbers(MERGED), stores.numbers(ONE)), (vec![], vec![]));
    });
}

#[test]
#[ignore = "needs SeaweedFS"]
fn an_object_store_that_misbehaves() {
    let (server, clean) = (&S3Server::start(), &Stores::on_disk());
    RUNS.iter().for_each(|(first, last)| drop(clean.store_sample(*first..=*last).succeeded()));
    each_at_once(FAULTS.into_iter().enumerate(), |(index, fault)| {
        recovers(server, fault, &format!("recovers{index}"), clean);
        // A write's reply is too short to be cut at 600 bytes.
        if !matches!(fault, Fault::CutReply(600) | Fault::StallReply(600)) {
            stops(server, fault, &format!("stops{index}"));
        }
    });
    stops(server, Fault::Status(403), "forbidden");

    let proxy = Proxy::start(server.port);
    proxy.always(Fault::Hang);
    let stores = through(&proxy, "silent", "timeout=10m");
    let mut running = Running::start(&mut stores.command("sample"));
    running.wait_until("it asks the server", |_| proxy.requests() > 0);
    running.stop(Signal::TERM).succeeded();

    proxy.always(Fault::Latency(Duration::from_millis(20)));
    let stores = through(&proxy, "rivals", "timeout=30s");
    let writers = [170, 150, 120, 2].map(|first| Running::start(&mut stores.sample_command(first..=299)));
    writers.into_iter().for_each(|writer| drop(writer.wait().succeeded()));
    stores.assert_holds(MERGED, &sample(2..=299));
}
