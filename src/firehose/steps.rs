//! One client's way along the chain: from its start or cursor, through history and the hub, undoing what forks drop.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use tonic::Status;

use super::chain::Chain;
use super::cursor::{BlockRef, Cursor, StepKind};
use super::forkdb::ForkDb;
use super::hub::Place;
use super::message::SharedBlock;

/// How long a cursor from a replica that is further along waits for this one to catch up.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);

pub(super) enum Start {
    /// A negative number counts back from the head.
    Block(i64),
    After(Cursor),
}

pub(super) struct Step {
    pub(super) block: SharedBlock,
    pub(super) cursor: Cursor,
}

struct Walk {
    chain: Arc<Chain>,
    /// The number of the block that the client needs next.
    next: u64,
    /// The id of the block that the client has before that one, and the last cursor that it got.
    last: Option<(String, Cursor)>,
    has_sent: bool,
}

/// The steps from `start` up to block `stop`. With `final_only`, each block comes once it is final.
pub(super) fn steps(
    chain: Arc<Chain>,
    start: Start,
    stop: u64,
    final_only: bool,
) -> BoxStream<'static, Result<Step, Status>> {
    Box::pin(async_stream::try_stream! {
        let mut walk = Walk::begin(chain.clone(), start, stop).await?;
        while walk.next <= stop {
            let next = walk.next;
            let links = match chain.hub.place_of(next) {
                Place::Here { block, lib } if !walk.links_to(&block) || !final_only || is_final(next, lib.as_ref()) => {
                    let links = walk.links_to(&block);
                    if links {
                        yield walk.apply(block, lib.as_ref());
                    }
                    links
                }
                Place::Here { .. } | Place::Ahead => {
                    let is_due = |blocks: &ForkDb| match final_only {
                        true => is_final(next, blocks.lib()),
                        false => blocks.head().is_some_and(|head| next <= head.number),
                    };
                    chain.hub.until(is_due).await;
                    true
                }
                Place::Below { lib } => {
                    let mut blocks = chain.read(next, stop.min(lib));
                    loop {
                        let Some(block) = blocks.try_next().await? else { break true };
                        if !walk.links_to(&block) {
                            break false;
                        }
                        yield walk.apply(block, None);
                        // The hub's blocks are shared with other streams.
                        if chain.hub.read(|blocks| blocks.at(walk.next).is_some()) {
                            break true;
                        }
                    }
                }
            };
            if !links {
                for step in walk.undo().await? {
                    yield step;
                }
            }
        }
    })
}

fn is_final(number: u64, lib: Option<&BlockRef>) -> bool {
    lib.is_some_and(|lib| number <= lib.number)
}

impl Walk {
    async fn begin(chain: Arc<Chain>, start: Start, stop: u64) -> Result<Self, Status> {
        let (next, last) = match start {
            Start::Block(start) => (first_block(&chain, start, stop).await?, None),
            Start::After(cursor) if cursor.step != StepKind::Undo && cursor.block.number >= stop => {
                (stop.saturating_add(1), None)
            }
            Start::After(cursor) => {
                let top = top_block(&chain, &cursor).await?;
                (top.number.saturating_add(1), Some((top.id, cursor)))
            }
        };
        Ok(Self { chain, next, last, has_sent: false })
    }

    fn links_to(&self, block: &SharedBlock) -> bool {
        self.last.as_ref().is_none_or(|(id, _)| *id == block.parent_id)
    }

    fn apply(&mut self, block: SharedBlock, lib: Option<&BlockRef>) -> Step {
        let cursor = Cursor::after(&block, lib);
        self.next = block.number.saturating_add(1);
        self.last = Some((block.id.clone(), cursor.clone()));
        self.has_sent = true;
        Step { block, cursor }
    }

    /// The steps that take the client back to the chain. None is sent unless all can be.
    async fn undo(&mut self) -> Result<Vec<Step>, Status> {
        let mut steps = Vec::new();
        if let Some(proven) = self.last.as_ref().map(|(_, cursor)| cursor.lib.number)
            && !self.chain.hub.read(|blocks| is_final(proven, blocks.lib()))
        {
            // The client comes from a replica that is further along, so this one may be on the wrong branch.
            self.chain.hub.until(|blocks| is_final(proven, blocks.lib())).await;
            return Ok(steps);
        }
        while let Some((id, cursor)) = self.last.take() {
            let top = BlockRef { number: self.next.saturating_sub(1), id };
            let dropped = match top.number > cursor.lib.number {
                true => self.chain.find(top.number, &top.id).await?,
                false => None,
            };
            let block = dropped.ok_or_else(|| self.unresolvable(&top, &cursor))?;
            let cursor = Cursor { step: StepKind::Undo, block: top, ..cursor };
            self.next = block.number;
            self.last = Some((block.parent_id.clone(), cursor.clone()));
            steps.push(Step { block, cursor });
            if self.chain.canonical(self.next).await?.is_none_or(|rival| self.links_to(&rival)) {
                break;
            }
        }
        Ok(steps)
    }

    fn unresolvable(&self, top: &BlockRef, cursor: &Cursor) -> Status {
        match (self.has_sent, top.number > cursor.lib.number) {
            (true, false) => Status::internal(format!("block {} does not link to final block {top}", self.next)),
            (false, false) => Status::invalid_argument(format!(
                "cannot resolve the cursor: its final block {top} is not on this chain, so it is from another \
                 network or from before a reset"
            )),
            (_, true) => unknown_block(top),
        }
    }
}

async fn first_block(chain: &Chain, start: i64, stop: u64) -> Result<u64, Status> {
    // Without a head, neither end of the chain is known.
    chain.hub.until(|blocks| blocks.head().is_some()).await;
    let wanted = u64::try_from(start).unwrap_or_else(|_| chain.hub.head().unwrap_or(0).saturating_add_signed(start));
    check_order(wanted, stop)?;
    let first = chain.raise_to_first(wanted).await?;
    if first > stop {
        return Err(Status::invalid_argument(format!(
            "the first streamable block, {first}, is after stop block {stop}"
        )));
    }
    Ok(first)
}

pub(super) fn check_order(start: u64, stop: u64) -> Result<(), Status> {
    if start > stop {
        return Err(Status::invalid_argument(format!("start block {start} is after stop block {stop}")));
    }
    Ok(())
}

/// The highest block that the holder of `cursor` has applied.
async fn top_block(chain: &Arc<Chain>, cursor: &Cursor) -> Result<BlockRef, Status> {
    let BlockRef { number, id } = &cursor.block;
    let caught_up = chain.hub.until(|blocks| blocks.head().is_some_and(|head| *number <= head.number));
    if tokio::time::timeout(CATCH_UP_TIME, caught_up).await.is_err() {
        let head = chain.hub.head().map_or("no block".to_owned(), |head| format!("only reached {head}"));
        return Err(Status::unavailable(format!("the cursor is at block {number}, but this server has {head}")));
    }
    if cursor.step != StepKind::Undo {
        return Ok(cursor.block.clone());
    }
    let undone = chain.find(*number, id).await?.ok_or_else(|| unknown_block(&cursor.block))?;
    Ok(BlockRef::parent_of(&undone))
}

fn unknown_block(block: &BlockRef) -> Status {
    Status::invalid_argument(format!(
        "cannot resolve the cursor: block {block} is neither on this chain nor among its forked blocks"
    ))
}
