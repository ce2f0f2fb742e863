//! The real firecore's reader and merger, with our binary as the reader's child.

use std::ops::Range;

use firestellar::block::Block;
use firestellar::ledger::Ledger;
use firestellar::network::KnownNetwork;
use firestellar::store::BlockStores;
use futures::TryStreamExt;

use crate::fixture::Folder;
use crate::support::core::StandInCore;
use crate::support::firecore::Firecore;
use crate::support::long_chain::{self, FIRST};
use crate::support::process::{Signal, wait_until};
use crate::support::read_ledgers;

const ROUND: u32 = 100;
const ROUNDS: u32 = 20;

#[tokio::test]
#[ignore = "needs firecore, ../shared and Python"]
async fn twenty_stops_in_mid_catch_up_leave_no_hole_in_its_store() {
    let (folder, network) = (Folder::new(), KnownNetwork::Mainnet.into());
    let count = (ROUNDS + 2) * ROUND;
    let ledgers = read_ledgers(&long_chain::stream("mainnet/36154623", count + 10, &[]));
    let core = StandInCore::new(&ledgers[..1], &network);
    let close = |range: Range<u32>| {
        range.clone().for_each(|at| core.close(FIRST + at, &ledgers[at as usize]));
        core.publish(FIRST + range.end - 1, 28);
    };
    let arguments = ["fetch", "captive-core", &FIRST.to_string(), "--state-dir", "{data-dir}/state"];
    let arguments = [arguments.map(String::from).to_vec(), core.flags()].concat();
    let flags = Firecore::reader_flags(env!("CARGO_BIN_EXE_firestellar").as_ref(), &arguments);

    close(0..ROUND);
    let mut random = fastrand::Rng::with_seed(20);
    for round in 0..ROUNDS {
        // Core is always a round or more ahead when the stop comes.
        close((round + 1) * ROUND..(round + 2) * ROUND);
        let stop_at = FIRST + round * ROUND + random.u32(50..ROUND);
        let mut firecore = Firecore::start("reader-node", &folder.path(""), FIRST, &flags);
        firecore.process.wait_until("the cursor has moved", |firecore| {
            // It echoes its child's log there.
            assert!(!firecore.stdout().contains("error: "), "{}", firecore.stdout());
            folder.cursor() >= Some(stop_at)
        });
        firecore.process.signal(Signal::TERM);
        wait_until("firecore has stopped", || firecore.process.child.try_wait().unwrap().is_some());
        assert!(folder.cursor() < Some(FIRST + (round + 2) * ROUND - 1), "it had caught up");
    }
    assert_eq!(core.take_commands().iter().filter(|command| *command == "new-db").count(), 1);

    close(count - ROUND..count + 10);
    let blocks: Vec<_> = (FIRST..FIRST + count + 10).map(u64::from).collect();
    Firecore::read_then_merge(&flags, &blocks, &folder.path(""), FIRST);
    let mut merged =
        BlockStores::in_folder(&folder.path("")).unwrap().merged.read(FIRST.into(), (FIRST + count - 1).into());
    for xdr in &ledgers[..count as usize] {
        let expected = Block::from(&Ledger::parse(xdr, &network).unwrap());
        assert!(merged.try_next().await.unwrap() == Some(expected.clone()), "block {}", expected.number);
    }
}
