//! Keeps the hub at the tip of history: at the start, across a gap in the live feeds, and while there is no feed.

use std::time::{Duration, Instant};

use futures::TryStreamExt;
use tonic::Status;

use super::chain::Chain;
use super::history::{History, RecentBlock};

/// Further behind than this, the hub leaps to the tip and leaves the blocks between to history.
pub(super) const MAX_RESTORED_BLOCKS: u64 = 16;

const POLL_IN_GAP: Duration = Duration::from_millis(250);
const POLL_WITHOUT_FEED: Duration = Duration::from_secs(1);
const POLL_WITH_FEED: Duration = Duration::from_secs(10);

/// How long the head may stand still below a gap before the hub goes on above it.
const GAP_PATIENCE: Duration = Duration::from_secs(10);

/// Follows `history` for ever. `report` hears whether each look at it succeeded.
pub(super) async fn follow(chain: &Chain, history: &dyn History, report: impl Fn(bool)) {
    let hub = &chain.hub;
    let has_gap = || hub.read(|blocks| blocks.unlinked().is_some());
    let mut last_failure = None;
    let mut gap_since = None;
    loop {
        let is_start = hub.head().is_none();
        let mut outcome = catch_up(chain, history).await.map_err(|status| status.message().to_owned());
        gap_since = has_gap().then(|| gap_since.unwrap_or_else(Instant::now));
        let is_stuck = |since: Instant| since.elapsed().min(hub.since_advance()) >= GAP_PATIENCE;
        if gap_since.is_some_and(|since| is_start || is_stuck(since)) {
            outcome = outcome.and(hub.cross_gap());
        }

        report(outcome.is_ok());
        match (&outcome, &last_failure) {
            (Err(cause), last) if last.as_ref() != Some(cause) => tracing::error!("cannot follow the chain: {cause}"),
            (Ok(()), Some(_)) => tracing::info!("following {history} again"),
            _ => {}
        }
        last_failure = outcome.err();

        let polled = Instant::now();
        let pause = || match (has_gap() && last_failure.is_none(), hub.was_fed_within(POLL_WITH_FEED)) {
            (true, _) => POLL_IN_GAP,
            (false, true) if last_failure.is_none() => POLL_WITH_FEED,
            (false, _) => POLL_WITHOUT_FEED,
        };
        while polled.elapsed() < pause() {
            tokio::time::sleep(POLL_IN_GAP).await;
        }
    }
}

async fn catch_up(chain: &Chain, history: &dyn History) -> Result<(), Status> {
    // A block that does not link may be on a branch that leaves the chain below the head.
    let lacking = chain.hub.read(|blocks| match blocks.unlinked() {
        Some(_) => blocks.lib().map(|lib| lib.number.saturating_add(1)),
        None => blocks.head().map(|head| head.number.saturating_add(1)),
    });
    let lacking = lacking.unwrap_or_default();
    let Some(highest) = chain.ask(history, history.highest(lacking)).await? else { return Ok(()) };
    let first = lacking.max(highest.saturating_sub(MAX_RESTORED_BLOCKS - 1));
    let mut leap = first > lacking;
    let mut blocks = history.recent(first, highest);
    while let Some(RecentBlock { block, is_final }) = chain.ask(history, blocks.try_next()).await? {
        chain.hub.restore(block, is_final, std::mem::take(&mut leap));
    }
    Ok(())
}
