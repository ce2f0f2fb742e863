//! The hub and the histories as one chain: any block is looked for in each of them in turn.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::stream::{BoxStream, FusedStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use super::history::{History, HistoryError};
use super::hub::{Hub, Place};
use super::message::SharedBlock;

/// How long a block that should be in history is looked for. It may be on its way there, or into a bundle.
const SEARCH_TIME: Duration = Duration::from_secs(2);
const SEARCH_PAUSE: Duration = Duration::from_millis(250);

/// After this the first block is looked up again, since a backfill lowers it.
const FIRST_BLOCK_AGE: Duration = Duration::from_secs(10);

/// How long after a feed's first block an empty history is taken for one that the feed's writer has only just begun.
const FIRST_WRITE_TIME: Duration = Duration::from_secs(10);

/// A client that takes no block for this long gives up its open files, requests and read-ahead.
const STALL_TIME: Duration = Duration::from_secs(5);

/// Small blocks pass between tasks in groups of this size, since waking a thread costs more than serving one.
const GROUP_BYTES: usize = 64 << 10;
const GROUP_BLOCKS: usize = 64;

/// How many blocks a later history stands in for one that failed, before that is tried again.
const STAND_IN_BLOCKS: u64 = 100;

pub(super) struct Chain {
    pub(super) hub: Hub,
    pub(super) histories: Vec<Arc<dyn History>>,
    timeout: Duration,
    stated_first: Option<u64>,
    /// A block that something holds, and until when it is taken for the lowest.
    found_first: Mutex<Option<(u64, Instant)>>,
}

impl Chain {
    pub(super) fn new(hub: Hub, histories: Vec<Arc<dyn History>>, timeout: Duration, first: Option<u64>) -> Self {
        Self { hub, histories, timeout, stated_first: first, found_first: Mutex::default() }
    }

    /// Awaits one reply of a history, with firecore's status for a failure.
    pub(super) async fn ask<T>(
        &self,
        history: &dyn History,
        reply: impl Future<Output = Result<T, HistoryError>>,
    ) -> Result<T, Status> {
        match timeout(self.timeout, reply).await {
            Ok(reply) => reply.map_err(|error| Status::internal(error.to_string())),
            Err(_) => Err(Status::unavailable(format!("{history}: no reply within {:?}", self.timeout))),
        }
    }

    /// `number`, or the first streamable block if that is higher.
    pub(super) async fn raise_to_first(&self, number: u64) -> Result<u64, Status> {
        if let Some(first) = self.stated_first {
            return Ok(number.max(first));
        }
        if self.hub.read(|blocks| blocks.lowest()).is_some_and(|lowest| lowest <= number) {
            return Ok(number);
        }
        let found = *self.found_first.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((first, _)) = found.filter(|(first, until)| *first <= number || Instant::now() < *until) {
            return Ok(number.max(first));
        }
        while let Some(history) = self.histories.first()
            && self.hub.has_joined_within(FIRST_WRITE_TIME)
            && matches!(self.ask(&**history, history.lowest(0)).await, Ok(None))
        {
            tokio::time::sleep(SEARCH_PAUSE).await;
        }
        let first = match self.lowest(0, number).await {
            // A damaged first bundle must not fail the requests for blocks that can be had.
            Err(status) if status.code() == Code::Internal && self.holds(number).await => None,
            first => first?,
        };
        let Some(first) = first else { return Ok(number) };
        let until = Instant::now() + if first > number { FIRST_BLOCK_AGE } else { Duration::ZERO };
        *self.found_first.lock().unwrap_or_else(PoisonError::into_inner) = Some((first, until));
        Ok(number.max(first))
    }

    /// Whether any history that can be read holds this block.
    async fn holds(&self, number: u64) -> bool {
        for history in &self.histories {
            if self.ask(&**history, history.lowest(number)).await.is_ok_and(|lowest| lowest == Some(number)) {
                return true;
            }
        }
        false
    }

    /// The lowest block at or above `from` that anything holds, or else the first found that is at most `enough`: a
    /// lake that is down must not fail a request that the stores can answer.
    async fn lowest(&self, from: u64, enough: u64) -> Result<Option<u64>, Status> {
        // The hub comes first, since blocks move from it to history.
        let mut lowest = self.hub.read(|blocks| blocks.lowest()).map(|lowest| lowest.max(from));
        lowest = self.hub.lowest_in_transit(from).or(lowest);
        for history in &self.histories {
            if lowest.is_some_and(|lowest| lowest <= enough) {
                break;
            }
            lowest = lowest.into_iter().chain(self.ask(&**history, history.lowest(from)).await?).min();
        }
        Ok(lowest)
    }

    /// The chain's block of this number.
    pub(super) async fn canonical(self: &Arc<Self>, number: u64) -> Result<Option<SharedBlock>, Status> {
        match self.hub.place_of(number) {
            Place::Here { block, .. } => Ok(Some(block)),
            Place::Below { .. } if self.is_in_transit(number) => self.search(number, number).try_next().await,
            Place::Below { .. } => self.read_once(number, number).try_next().await,
            Place::Ahead => Ok(None),
        }
    }

    /// A block of any branch.
    pub(super) async fn find(self: &Arc<Self>, number: u64, id: &str) -> Result<Option<SharedBlock>, Status> {
        if let Some(block) = self.hub.read(|blocks| blocks.find(number, id).cloned()) {
            return Ok(Some(block));
        }
        if let Some(block) = self.canonical(number).await?.filter(|block| block.id == id) {
            return Ok(Some(block));
        }
        for history in &self.histories {
            if let Some(block) = self.ask(&**history, history.forked(number, id)).await? {
                return Ok(Some(block.into()));
            }
        }
        Ok(None)
    }

    /// Final blocks from `first` on, and none above `last`: at least one, or an error that says why not.
    pub(super) fn read(self: &Arc<Self>, first: u64, last: u64) -> BoxStream<'static, Result<SharedBlock, Status>> {
        let (mut blocks, (sender, mut receiver)) = (self.search(first, last).fuse(), mpsc::channel(1));
        // On a task of its own, since the stream of a stalled client is not polled and could let go of nothing.
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok(Ok(place)) = timeout(STALL_TIME, sender.reserve()).await
                && let Some(block) = blocks.next().await
            {
                place.send(with_ready_ones(block, &mut blocks));
            }
        }));
        Box::pin(async_stream::try_stream! {
            while let Some(blocks) = receiver.recv().await {
                for block in blocks {
                    yield block?;
                }
            }
            reader.await.map_err(|error| Status::internal(format!("cannot read from block {first}: {error}")))?;
        })
    }

    fn is_in_transit(&self, number: u64) -> bool {
        self.hub.lowest_in_transit(number) == Some(number)
    }

    /// Whether the history that fills gaps has yet to reach `number`, as when a source has just started at the tip.
    async fn lake_trails(&self, number: u64) -> bool {
        let [_, .., lake] = &self.histories[..] else { return false };
        matches!(self.ask(&**lake, lake.highest(number)).await, Ok(None))
    }

    fn search(self: &Arc<Self>, first: u64, last: u64) -> BoxStream<'static, Result<SharedBlock, Status>> {
        let chain = self.clone();
        Box::pin(async_stream::try_stream! {
            let started = Instant::now();
            loop {
                let mut blocks = chain.read_once(first, last);
                match blocks.try_next().await {
                    Ok(Some(block)) => {
                        yield block;
                        while let Some(block) = blocks.try_next().await? {
                            yield block;
                        }
                        return;
                    }
                    _ if started.elapsed() < SEARCH_TIME => tokio::time::sleep(SEARCH_PAUSE).await,
                    Ok(None) if chain.is_in_transit(first) => tokio::time::sleep(SEARCH_PAUSE).await,
                    Ok(None) if started.elapsed() < chain.timeout && chain.lake_trails(first).await => {
                        tokio::time::sleep(SEARCH_TIME).await;
                    }
                    Ok(None) => Err(chain.missing(first, last).await)?,
                    Err(failure) => Err(failure)?,
                }
            }
        })
    }

    /// What the first history that has block `first` holds from there. A failure after that block only ends the
    /// stream: a store may have hung up on a slow reader, and a lasting fault shows when the rest is asked for.
    fn read_once(self: &Arc<Self>, first: u64, last: u64) -> BoxStream<'static, Result<SharedBlock, Status>> {
        let chain = self.clone();
        Box::pin(async_stream::try_stream! {
            let (mut due, mut last, mut failure) = (first, last, None);
            for (rank, history) in chain.histories.iter().enumerate() {
                let mut blocks = history.read(first, last);
                let failed = loop {
                    match chain.ask(&**history, blocks.try_next()).await {
                        Ok(Some(block)) if block.number == due => yield block.into(),
                        Ok(Some(block)) => {
                            break Some(Status::internal(format!("{history}: block {due} was due, not {}", block.number)));
                        }
                        Ok(None) => break None,
                        Err(status) => break Some(status),
                    }
                    due = due.saturating_add(1);
                };
                if let Some(status) = &failed {
                    metrics::counter!("firestellar_serve_history_failures_total").increment(1);
                    tracing::warn!("cannot read block {due}: {}", status.message());
                }
                if due > first {
                    return;
                }
                if first < last && rank + 1 < chain.histories.len() {
                    // A later history is slower, so it serves only what this one lacks.
                    let lowest = if failed.is_none() { chain.ask(&**history, history.lowest(first)).await.ok() } else { None };
                    let resumes = match lowest {
                        Some(None) => u64::MAX,
                        Some(Some(lowest)) if lowest > first => lowest,
                        _ => first.saturating_add(STAND_IN_BLOCKS),
                    };
                    last = last.min(resumes - 1);
                }
                failure = failure.or(failed);
            }
            if let Some(status) = failure {
                Err(Status::new(status.code(), format!("cannot read block {first}: {}", status.message())))?;
            }
        })
    }

    async fn missing(&self, first: u64, last: u64) -> Status {
        // A history may only know its ends, and so claim the very block that it lacks.
        let resumes = self.lowest(first, first).await.ok().flatten().map(|lowest| lowest.saturating_sub(1).max(first));
        let places: Vec<_> = self.histories.iter().map(ToString::to_string).collect();
        let range = match resumes.unwrap_or(last).min(last) {
            last if last == first => format!("block {first} is"),
            last => format!("blocks {first} to {last} are"),
        };
        Status::not_found(format!("{range} missing from {}", places.join(" and from ")))
    }
}

/// `first`, and those after it that need no waiting for.
fn with_ready_ones(
    first: Result<SharedBlock, Status>,
    rest: &mut (impl FusedStream<Item = Result<SharedBlock, Status>> + Unpin),
) -> Vec<Result<SharedBlock, Status>> {
    let (mut group, mut bytes) = (vec![first], 0);
    while let Some(Ok(last)) = group.last() {
        bytes += last.payload().len();
        let has_room = bytes < GROUP_BYTES && group.len() < GROUP_BLOCKS;
        let Some(next) = has_room.then(|| rest.next().now_or_never()?).flatten() else { break };
        group.push(next);
    }
    group
}
