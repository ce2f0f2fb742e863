//! The tools over an object store or an RPC server that fails. They recover, or stop with the cause and no verdict.

use crate::fixture::*;
use crate::support::process::{Running, firestellar, run};
use crate::support::proxy::{Fault, Proxy};
use crate::support::rpc::RpcServer;
use crate::support::s3::{BUCKET, S3Server};
use crate::support::{self, each_at_once, standalone};
use crate::tools::with_broken_hashes;

/// A cut at 600 bytes falls in the body of a listing or a bundle.
const STORE_FAULTS: [Fault; 5] =
    [Fault::Hang, Fault::Reset, Fault::Status(503), Fault::CutReply(600), Fault::StallReply(600)];

#[test]
#[ignore = "needs SeaweedFS"]
fn each_reads_from_an_object_store_that_misbehaves() {
    let (server, rpc) = (S3Server::start(), RpcServer::start(&support::sample(), &standalone()));
    Stores::at(|part| server.url(part)).store_sample(2..=199).succeeded();
    let healthy = Stores::of_sample(2..=199);
    let tools = [
        "tool-decode-block STORE 150:160".to_owned(),
        "tool-check-merged-blocks STORE".to_owned(),
        format!("tool-compare-merged-blocks STORE {} 2:200", healthy.location(MERGED)),
        format!("tool-compare-fetcher-blocks 150 STORE {}", rpc.url),
    ];
    each_at_once(STORE_FAULTS, |fault| {
        let proxy = Proxy::start(server.port);
        let store = S3Server::url_at(proxy.port, BUCKET, MERGED);
        for tool in &tools {
            let with = |options| run(&mut firestellar(&tool.replace("STORE", &format!("{store}&{options}"))));
            proxy.always(Fault::None);
            let clean = with(String::new()).succeeded().stdout;

            proxy.misbehave(move |request, _| if request == 0 { fault } else { Fault::None });
            assert!(
                with(format!("timeout={}", fault.timeout())).succeeded().stdout == clean && proxy.faults() == 1,
                "{tool}"
            );

            // No byte of a body comes, or a download would get to its end piece by piece.
            let fault = match fault {
                Fault::CutReply(_) => Fault::CutReply(0),
                Fault::StallReply(_) => Fault::StallReply(0),
                other => other,
            };
            proxy.misbehave(move |_, line| if line.contains("0000000100.dbin") { fault } else { Fault::None });
            let failed = with(fault.gives_up_soon()).failed(1, &["0000000100.dbin.zst", &fault.cause()]);
            assert!(!["Summary", "Remove", "identical"].iter().any(|word| failed.stdout.contains(word)), "{tool}");
        }
    });
}

#[test]
#[ignore = "needs SeaweedFS"]
fn fix_writes_to_an_object_store_that_misbehaves() {
    let (server, broken, healthy) = (S3Server::start(), Stores::on_disk(), Stores::on_disk());
    broken.put_bundles(&with_broken_hashes(sample(2..=199)));
    healthy.put_bundles(&sample(2..=199));
    let faults = [Fault::Hang, Fault::Reset, Fault::Status(503), Fault::CutReply(0)];
    each_at_once(faults.into_iter().enumerate(), |(prefix, fault)| {
        let proxy = Proxy::start(server.port);
        let target = Stores::at(|part| S3Server::url_at(proxy.port, BUCKET, &format!("{prefix}/{part}")));
        let (from, to) = (broken.location(MERGED), target.location(MERGED));
        let fix = |options| run(&mut firestellar(&format!("fix fix-block-hashes {from} {to}&{options} 0:200")));
        proxy.always(fault);
        fix(fault.gives_up_soon()).failed(1, &[".dbin.zst", &fault.cause()]);
        proxy.misbehave(move |request, _| if request == 0 { fault } else { Fault::None });
        fix(format!("timeout={}", fault.timeout())).succeeded();
        target.assert_equals(&healthy);
    });
}

/// Starts comparing a block with an RPC server whose first `count` requests end in `fault`, and gives it to `check`.
fn comparing_with_rpc(fault: Fault, count: usize, check: impl FnOnce(Running, &str)) {
    let (rpc, stores) = (RpcServer::start(&support::sample(), &standalone()), Stores::of_sample(2..=99));
    let proxy = Proxy::before(&rpc.url);
    proxy.misbehave(move |request, _| if request < count { fault } else { Fault::None });
    let address = format!("127.0.0.1:{}", proxy.port);
    let arguments = format!("tool-compare-fetcher-blocks 50 {} http://{address}", stores.location(MERGED));
    check(Running::start(&mut firestellar(&arguments)), &address);
    assert!(proxy.faults() > 0);
}

#[test]
fn compare_tries_an_rpc_server_again() {
    each_at_once([Fault::Reset, Fault::Status(503), Fault::CutReply(150)], |fault| {
        comparing_with_rpc(fault, 2, |tool, _| assert!(tool.wait().succeeded().stdout.contains("identical")));
    });
}

mod long {
    use firestellar::source::RpcOptions;

    use super::*;

    #[test]
    #[ignore = "waits out the default time for retries"]
    fn compare_gives_up_on_an_rpc_server_with_the_cause() {
        each_at_once(Fault::EACH_KIND, |fault| {
            comparing_with_rpc(fault, usize::MAX, |tool, address| {
                // Longer than a test waits for a process.
                std::thread::sleep(RpcOptions::default().patience);
                assert_eq!(tool.wait().failed(1, &[address, &fault.cause()]).stdout, "");
            });
        });
    }
}
