//! A backfill and then the tip, killed at 50 random moments.

use std::time::Duration;

use crate::fixture::*;
use crate::support::process::{Running, Signal, run};
use crate::support::rpc::RpcServer;
use crate::support::s3::S3Server;
use crate::support::standalone;

const TIP_FROM: u32 = 1650;
const LAST: u32 = 2030;

fn survives_kills(stores: &Stores, seed: u64) {
    let ledgers = other_chain(LAST, TIP_FROM);
    let server = RpcServer::start(&ledgers, &standalone());
    let source = format!("rpc 2 --endpoints {} --latest-block-retry-interval 10ms --skip-hash-checks", server.url);
    let clean = Stores::on_disk();
    run(&mut clean.command(&format!("{source} --stop-block {LAST}"))).succeeded();
    clean.assert_holds(MERGED, &blocks_of(&ledgers[..1998]));

    let mut random = fastrand::Rng::with_seed(seed);
    let (mut window, mut cut_short) = (Duration::from_millis(100), 0);
    for kill in 1..=50 {
        let head = if kill <= 16 { kill * 100 + 49 } else { TIP_FROM + (kill - 16) * 11 };
        server.node().latest = head;
        let running = Running::start(&mut stores.command(&source));
        std::thread::sleep(window.mul_f64(random.f64()));
        let finished = running.stop(Signal::KILL);
        assert!(finished.was_killed(), "{}", finished.stderr);

        // The window follows the machine's speed, so that many kills fall in the middle of the work.
        let (bundles, files) = (stores.numbers(MERGED), stores.numbers(ONE));
        let is_done = bundles.len() as u32 >= head / 100 && (head < TIP_FROM || files.last() == Some(&head.into()));
        cut_short += u32::from(!is_done);
        window = window.mul_f64(if is_done { 0.6 } else { 1.2 }).min(Duration::from_secs(3));
    }
    assert!(cut_short >= 10, "only {cut_short} kills interrupted anything");
    assert!(stores.numbers(MERGED).len() >= 5, "the killed runs wrote next to nothing");

    server.node().latest = LAST;
    run(&mut stores.command(&format!("{source} --stop-block {LAST}"))).succeeded();
    stores.assert_equals(&clean);
}

#[test]
fn on_disk() {
    survives_kills(&Stores::on_disk(), 1);
}

#[test]
#[ignore = "needs SeaweedFS"]
fn on_s3() {
    let server = S3Server::start();
    survives_kills(&Stores::at(|part| server.url(part)), 2);
}

mod long {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_thousand_kills() {
        (10..30).for_each(|seed| survives_kills(&Stores::on_disk(), seed));
    }
}
