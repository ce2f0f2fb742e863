//! Forks: undo steps, cursors on dropped blocks, and clients that move between replicas which disagree.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use firestellar::block::Block;
use firestellar::block::proto::firehose::ForkStep::{StepFinal, StepNew, StepUndo};
use firestellar::block::proto::firehose::{Request, Response};
use proptest::test_runner::TestRunner;
use tonic::Code;

use crate::client::{Blocks, Client, by_id, by_number, final_only, id, range, resume, steps};
use crate::library::{Memory, Server, block, forked};
use crate::support;

/// A chain whose blocks are final three blocks later.
fn slow(branch: &str, number: u64, parent: &str) -> Block {
    forked(branch, number, parent, number.saturating_sub(3))
}

#[tokio::test]
async fn a_longer_branch_undoes_the_shorter_newest_first() {
    let server = Server::start(100, Memory::of([])).await;
    server.push([slow("a", 1, "a"), slow("b", 2, "a"), slow("b", 3, "b")]);
    let mut live = server.client.open(range(1, 0)).await.unwrap();
    let mut finals = server.client.open(final_only(range(1, 0))).await.unwrap();
    assert_eq!(steps(&live.take(3).await), [(StepNew, "a1"), (StepNew, "b2"), (StepNew, "b3")]);

    server.push([slow("a", 3, "a"), slow("a", 2, "a")]);
    live.assert_idle().await;
    finals.assert_idle().await;
    server.push([slow("a", 4, "a"), slow("a", 5, "a")]);
    let expected = [(StepUndo, "b3"), (StepUndo, "b2"), (StepNew, "a2"), (StepNew, "a3"), (StepNew, "a4")];
    assert_eq!(steps(&live.take(5).await), expected);
    assert_eq!(steps(&finals.take(2).await), [(StepFinal, "a1"), (StepFinal, "a2")]);

    assert_eq!(server.client.fetch(by_number(2)).await.unwrap().metadata.unwrap().id, "a2");
    assert_eq!(server.client.fetch(by_id(2, "b2")).await.unwrap().metadata.unwrap().id, "b2");
}

#[tokio::test]
async fn no_branch_undoes_a_final_block() {
    let server = Server::start(100, Memory::of([])).await;
    server.push((1..=5).map(block));
    let mut live = server.client.open(range(5, 0)).await.unwrap();
    live.next().await;
    server.push([forked("b", 4, "a", 3), forked("b", 5, "b", 4), forked("b", 6, "b", 5), forked("b", 7, "b", 6)]);
    server.push([block(6)]);
    assert_eq!(steps(&[live.next().await]), [(StepNew, "a6")]);
}

#[tokio::test]
async fn a_cursor_on_a_dropped_block_is_resolved_through_the_forked_blocks() {
    let dropped = [slow("b", 5, "a"), slow("b", 6, "b")];
    let first = Server::start(100, Memory::of([])).await;
    first.push((1..=4).map(|number| slow("a", number, "a")).chain(dropped.clone()));
    let cursor = first.client.all(range(6, 6)).await.remove(0).cursor;

    let history = Memory::of((1..=50).map(|number| slow("a", number, "a")));
    let second = Server::start(2, history.clone()).await;
    history.forks.lock().unwrap().push(dropped[1].clone());
    let refusal = second.client.refusal(resume(&cursor, 7)).await;
    assert_eq!(refusal.code(), Code::InvalidArgument);
    assert!(refusal.message().contains("5:b5"), "{refusal}");

    history.forks.lock().unwrap().push(dropped[0].clone());
    let responses = second.client.all(resume(&cursor, 7)).await;
    let expected = [(StepUndo, "b6"), (StepUndo, "b5"), (StepNew, "a5"), (StepNew, "a6"), (StepNew, "a7")];
    assert_eq!(steps(&responses), expected);
    for (at, response) in responses.iter().enumerate() {
        assert_eq!(second.client.all(resume(&response.cursor, 7)).await, responses[at + 1..]);
    }

    // Where the undone block is on the chain after all, it comes again.
    assert_eq!(steps(&first.client.all(resume(&responses[0].cursor, 6)).await), [(StepNew, "b6")]);
}

#[tokio::test]
async fn a_cursor_of_another_network_is_refused() {
    let other = Server::start(100, Memory::of((1..=9).map(|number| forked("b", number, "b", number - 1)))).await;
    let cursor = other.client.all(range(5, 5)).await.remove(0).cursor;
    let server = Server::start(100, Memory::of((1..=50).map(block))).await;
    let refusal = server.client.refusal(resume(&cursor, 0)).await;
    assert_eq!(refusal.code(), Code::InvalidArgument);
    assert!(refusal.message().contains("another network"), "{refusal}");
}

/// A client that applies steps, and checks that each one fits what it has.
struct Indexer {
    final_only: bool,
    applied: Vec<String>,
    cursor: String,
    stream: Option<Blocks>,
    undone: usize,
}

impl Indexer {
    async fn connect(&mut self, client: &Client) {
        let request = Request { final_blocks_only: self.final_only, start_block_num: 1, ..resume(&self.cursor, 0) };
        self.stream = Some(client.open(request).await.unwrap());
    }

    fn apply(&mut self, response: Response) {
        assert_eq!(response.block.as_ref().unwrap().value, id(&response).as_bytes());
        assert_eq!(response.step() == StepFinal, self.final_only);
        if response.step() == StepUndo {
            assert_eq!(self.applied.pop().as_deref(), Some(id(&response)));
            self.undone += 1;
        } else {
            let parent = &response.metadata.as_ref().unwrap().parent_id;
            assert_eq!(self.applied.last().map_or("a0", String::as_str), parent);
            self.applied.push(id(&response).into());
        }
        self.cursor = response.cursor;
    }
}

/// The chain `a`, and branches off it that end before they would make their own blocks final.
fn random_tree(random: &mut fastrand::Rng, height: u64, lag: u64) -> (Vec<Block>, Vec<Block>) {
    let chain = (1..=height + lag).map(|number| forked("a", number, "a", number.saturating_sub(lag))).collect();
    let mut forks = Vec::new();
    for branch in (0..random.usize(2..12)).map(|index| format!("f{index}x")) {
        let junction = random.u64(..height);
        for number in junction + 1..=junction + random.u64(1..=lag) {
            let parent = if number == junction + 1 { "a" } else { &branch };
            forks.push(forked(&branch, number, parent, number.saturating_sub(lag)));
        }
    }
    (chain, forks)
}

/// Roughly by height, branches early, with repeats. The last element arrives first.
fn arrivals(random: &mut fastrand::Rng, chain: &[Block], forks: &[Block]) -> Vec<Block> {
    let repeats: Vec<_> = chain.iter().filter(|_| random.bool()).collect();
    let mut blocks: Vec<_> = chain.iter().chain(forks).chain(repeats).cloned().collect();
    let disorder = random.u64(1..40);
    blocks.sort_by_cached_key(|block| {
        let delay = if block.id.starts_with('a') { 25 } else { 0 };
        std::cmp::Reverse(block.number * 10 + delay + random.u64(..disorder))
    });
    blocks
}

/// Returns how many blocks the clients undid.
async fn random_run(seed: u64) -> usize {
    let random = &mut fastrand::Rng::with_seed(seed);
    let (height, lag) = (random.u64(5..25), random.u64(1..5));
    let (chain, forks) = random_tree(random, height, lag);
    let history = Arc::new(Memory { hides_its_tip: true, ..Memory::default() });
    history.add(chain.clone());
    history.forks.lock().unwrap().extend(chain.iter().chain(&forks).cloned());

    let mut replicas = Vec::new();
    for _ in 0..2 {
        replicas.push((Server::start(random.usize(1..12), history.clone()).await, arrivals(random, &chain, &forks)));
    }
    let indexer = |final_only| Indexer { final_only, applied: vec![], cursor: String::new(), stream: None, undone: 0 };
    let mut indexers = [false, false, true].map(indexer);

    while replicas.iter().any(|(_, due)| !due.is_empty()) {
        let (replica, due) = &mut replicas[random.usize(..2)];
        let indexer = &mut indexers[random.usize(..3)];
        match (random.u8(..10), &mut indexer.stream) {
            (0..4, _) => replica.push(due.pop()),
            (4, _) | (_, None) => indexer.connect(&replica.client).await,
            (_, Some(stream)) => {
                let mut responses = Vec::new();
                while responses.len() < 4
                    && let Ok(response) = tokio::time::timeout(Duration::from_millis(1), stream.0.message()).await
                {
                    responses.push(response.unwrap().unwrap());
                }
                responses.into_iter().for_each(|response| indexer.apply(response));
            }
        }
    }

    for indexer in &mut indexers {
        let last = if indexer.final_only { height } else { height + lag };
        let expected: Vec<_> = chain[..last as usize].iter().map(|block| block.id.clone()).collect();
        if indexer.stream.is_none() {
            indexer.connect(&replicas[0].0.client).await;
        }
        while indexer.applied.last() != expected.last() {
            let response = indexer.stream.as_mut().unwrap().next().await;
            indexer.apply(response);
        }
        assert_eq!(indexer.applied, expected);
    }
    indexers.iter().map(|indexer| indexer.undone).sum()
}

#[test]
fn clients_that_apply_the_steps_end_on_the_chain_with_each_block_once() {
    let undone = AtomicUsize::new(0);
    let config = proptest::test_runner::Config { max_shrink_iters: 0, ..support::seeded(48) };
    let outcome = TestRunner::new(config).run(&proptest::num::u64::ANY, |seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        undone.fetch_add(runtime.block_on(random_run(seed)), Ordering::Relaxed);
        Ok(())
    });
    outcome.unwrap();
    assert!(undone.into_inner() > 20, "the runs must undo blocks to show anything");
}
