//! Every verb through every fault of a source. It recovers or stops with the cause, and a rerun equals a clean run.
#![allow(missing_docs, clippy::unwrap_used, clippy::panic)]

mod support;

use std::fs;
use std::process::Command;

use firestellar::storage::Storage;
use firestellar::store::BlockStores;
use futures::TryStreamExt;
use prost::Message;
use support::core::StandInCore;
use support::lake::{Lake, LakeServer};
use support::process::{Finished, Running, Signal, Unprivileged, firestellar, set_modes, wait_until};
use support::proxy::{Fault, Proxy};
use support::rpc::RpcServer;
use support::s3::{BUCKET, S3Server};
use support::{each_at_once, files_under, framed, sample, standalone};
use tempfile::TempDir;

const LAST: u64 = 129;

const VERBS: [&str; 4] = [
    "fetch --state-dir=state",
    "extract --out=. --format=jsonl --tables=ledgers,transactions --ledgers-per-file=50",
    "store --data-dir=.",
    "serve --data-dir=. --listen=127.0.0.1:0",
];

/// The runs of one verb in one folder.
struct Runs {
    verb: &'static str,
    folder: TempDir,
    printed: String,
}

impl Runs {
    fn new(verb: &'static str) -> Self {
        Self { verb, folder: tempfile::tempdir().unwrap(), printed: String::new() }
    }

    fn command(&self, source: &str) -> Command {
        let mut command = firestellar(&format!("{} {source} --stop-block={LAST}", self.verb));
        command.current_dir(&self.folder);
        command
    }

    /// `serve` is stopped once its source has ended.
    fn run(&mut self, command: &mut Command) -> Finished {
        let mut running = Running::start(command);
        let has_ended = |running: &Running| running.stderr().contains("the source has ended");
        wait_until("it ends", || has_ended(&running) || running.child.try_wait().unwrap().is_some());
        let finished = running.stop(Signal::TERM);
        self.printed.extend(finished.stdout.lines().filter(|line| line.starts_with("FIRE BLOCK")));
        finished
    }

    fn read(&mut self, source: &str) -> Finished {
        self.run(&mut self.command(source))
    }

    /// Lines, rows and blocks in order, however they are cut into files.
    fn output(&self) -> Vec<u8> {
        let tables =
            files_under(self.folder.path()).into_iter().filter(|path| path.extension() == Some("jsonl".as_ref()));
        let stores = BlockStores::in_folder(self.folder.path()).unwrap();
        let blocks: Vec<_> =
            tokio::runtime::Runtime::new().unwrap().block_on(stores.read(2, LAST).try_collect()).unwrap();
        let stored = tables.map(|path| fs::read(path).unwrap()).chain(blocks.iter().map(Message::encode_to_vec));
        self.printed.bytes().chain(stored.flatten()).collect()
    }
}

/// Gives `check` each verb at once, with the output of its clean run.
fn with_each_verb(check: impl Fn(&'static str, &[u8]) + Sync) {
    each_at_once(VERBS, |verb| {
        let mut clean = Runs::new(verb);
        clean.read("sample").succeeded();
        let output = clean.output();
        assert!(output.len() > 100_000);
        check(verb, &output);
    });
}

/// `source` ends in the flag that takes the server's URL, and needs over ten requests.
fn survives_its_server(source: &str, url: &str) {
    with_each_verb(|verb, clean| {
        each_at_once(Fault::EACH_KIND, |fault| {
            let proxy = Proxy::before(url);
            let address = format!("127.0.0.1:{}", proxy.port);
            let source = format!("{source}=http://{address} --max-block-fetch-duration={}", fault.timeout());

            let mut passing = Runs::new(verb);
            proxy.misbehave(move |request, _| if [0, 8].contains(&request) { fault } else { Fault::None });
            passing.read(&source).succeeded();
            assert!(proxy.faults() == 2 && passing.output() == clean);

            let mut lasting = Runs::new(verb);
            proxy.misbehave(move |request, _| if request >= 8 { fault } else { Fault::None });
            lasting.read(&format!("{source} --retry-for=1s")).failed(1, &[&address, &fault.cause()]);
            proxy.always(Fault::None);
            lasting.read(&source).succeeded();
            assert!(lasting.output() == clean);
        });
    });
}

#[test]
fn an_rpc_server_that_hangs_resets_errs_or_sends_half_a_reply() {
    let server = RpcServer::start(&sample(), &standalone());
    survives_its_server("rpc 2 --block-fetch-batch-size=10 --endpoints", &server.url);
}

#[test]
fn a_lake_that_hangs_resets_errs_or_sends_half_a_reply() {
    let lake = Lake::of_sample(10, 4);
    let server = LakeServer::start(lake.path());
    survives_its_server("datalake 2 --lake-requests=2 --url", &server.url);
}

#[test]
fn a_core_that_dies_hangs_or_sends_half_a_ledger() {
    let ledgers = &sample()[..LAST as usize];
    let faults = [
        ("exit 7", "exit status: 7"),
        ("exec sleep 600", "stalled"),
        ("cat \"$home/half\" >&3; exit", "in the middle of a ledger"),
    ];
    with_each_verb(|verb, clean| {
        each_at_once(faults, |(script, cause)| {
            let (core, mut runs) = (StandInCore::new(ledgers, &standalone()), Runs::new(verb));
            let frame = framed(&ledgers[68..69]);
            fs::write(core.path("half"), &frame[..frame.len() / 2]).unwrap();
            let mut command = runs.command("captive-core 2");
            command.args(core.flags());

            core.before(70, script);
            runs.run(command.arg("--stellar-core-stall-timeout=8s")).failed(1, &["ledger 70", cause]);
            core.before(70, "");
            runs.run(command.arg("--stellar-core-stall-timeout=1m")).succeeded();
            assert!(runs.output() == clean);
        });
    });
}

#[test]
fn a_read_only_folder() {
    let user = Unprivileged::new();
    with_each_verb(|verb, clean| {
        let mut runs = Runs::new(verb);
        set_modes(runs.folder.path(), "a=rX");
        runs.run(&mut user.command(&runs.command("sample"))).failed(1, &["Permission denied"]);
        set_modes(runs.folder.path(), "u+w");
        runs.read("sample").succeeded();
        assert!(runs.output() == clean);
    });
}

/// `store` and `extract` have finer tests of their own.
#[test]
#[ignore = "needs SeaweedFS"]
fn an_object_store_that_fails_under_a_serving_writer() {
    let (server, mut clean) = (S3Server::start(), Runs::new(VERBS[3]));
    clean.read("sample").succeeded();
    let bundle = "0000000000.dbin.zst";
    let clean = fs::read(clean.folder.path().join("storage/merged-blocks").join(bundle)).unwrap();
    let faults = [Fault::Hang, Fault::Reset, Fault::Status(503), Fault::CutReply(0)];
    each_at_once(faults.into_iter().enumerate(), |(prefix, fault)| {
        let (proxy, mut runs) = (Proxy::start(server.port), Runs::new(VERBS[3]));
        let url = S3Server::url_at(proxy.port, BUCKET, &prefix.to_string());
        let source = format!("sample --common-merged-blocks-store-url={url}");
        proxy.misbehave(move |_, line| if line.starts_with("PUT") { fault } else { Fault::None });
        runs.read(&format!("{source}&{}", fault.gives_up_soon())).failed(1, &[bundle, &fault.cause()]);
        proxy.always(Fault::None);
        runs.read(&source).succeeded();
        let storage = Storage::open(&url).unwrap();
        let stored = tokio::runtime::Runtime::new().unwrap().block_on(storage.read(bundle, u64::MAX)).unwrap();
        assert!(stored.unwrap() == clean);
    });
}
