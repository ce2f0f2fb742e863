//! Reads pages of ledgers ahead, in parallel and within a memory bound, and yields them in order.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::{LedgerRange, Ledgers, SourceError};
use crate::ledger::Ledger;

/// Consecutive ledgers, or why the first of them cannot be had.
pub(super) type Page = Result<Vec<Ledger<'static>>, SourceError>;

/// A source whose ledgers can be fetched in any order.
#[async_trait]
pub(super) trait Pages: Send + Sync + 'static {
    /// Waits until the source has reached `sequence`, and returns its newest ledger.
    async fn wait_for(&self, sequence: u32) -> Result<u32, SourceError>;

    /// The last ledger of a page that starts at `first`, when a ledger has about `ledger_bytes`.
    fn page_end(&self, first: u32, ledger_bytes: usize) -> u32;

    /// The ledgers of `range`, or only the first few: the rest is then asked for again.
    /// None at all means that the source has not reached them after all.
    ///
    /// `parent` is what the first must link to, where that is known already.
    async fn page(&self, range: RangeInclusive<u32>, parent: Option<[u8; 32]>) -> Page;
}

/// How far to read ahead. One page is always allowed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) pages: usize,
    pub(super) ledgers: u32,
    /// Of XDR, estimated from the ledgers just read.
    pub(super) bytes: usize,
}

pub(super) fn prefetch(
    pages: Arc<impl Pages>,
    window: Window,
    range: LedgerRange,
    parent: Option<[u8; 32]>,
) -> Ledgers {
    let mut ahead = ReadAhead {
        pages,
        window,
        range,
        parent,
        due: range.first,
        newest: 0,
        ledger_bytes: None,
        requests: VecDeque::new(),
    };
    Box::pin(async_stream::try_stream! {
        while !range.ends_before(ahead.due) {
            for ledger in ahead.next_page().await? {
                yield ledger;
            }
        }
    })
}

struct ReadAhead<P> {
    pages: Arc<P>,
    window: Window,
    range: LedgerRange,
    /// The next ledger to yield, and the hash before it.
    due: u32,
    parent: Option<[u8; 32]>,
    newest: u32,
    /// Unknown until the first page, which is therefore small and fetched alone.
    ledger_bytes: Option<usize>,
    requests: VecDeque<Request>,
}

struct Request {
    range: RangeInclusive<u32>,
    reply: AbortOnDropHandle<Page>,
}

impl<P: Pages> ReadAhead<P> {
    async fn next_page(&mut self) -> Page {
        if self.newest < self.due {
            self.newest = self.pages.wait_for(self.due).await?;
        }
        // A short page leaves a gap before the next request.
        let request = match self.requests.pop_front_if(|request| *request.range.start() == self.due) {
            Some(request) => request,
            None => self.request(self.due, self.requests.front().map(|next| next.range.start() - 1)),
        };
        self.fill_after(*request.range.end());

        let mut page = request.reply.await.map_err(|error| SourceError::failed("reading ahead", error))??;
        if page.first().zip(self.parent).is_some_and(|(first, parent)| *first.parent_hash() != parent) {
            // It was asked for before its parent was known. Another copy may link.
            page = self.pages.page(request.range, self.parent).await?;
        }
        let Some(last) = page.last() else {
            self.newest = 0;
            self.requests.clear();
            return Ok(page);
        };
        (self.due, self.parent) = (last.sequence().saturating_add(1), Some(*last.hash()));
        // Sizes jump several hundredfold, so the estimate rises at once and falls slowly.
        let average = page.iter().map(|ledger| ledger.bytes().len()).sum::<usize>() / page.len();
        self.ledger_bytes = Some(self.ledger_bytes.map_or(average, |before| average.max(before - before / 8)));
        Ok(page)
    }

    /// Requests as much after `awaited` as the window allows.
    fn fill_after(&mut self, awaited: u32) {
        let Some(ledger_bytes) = self.ledger_bytes else { return };
        loop {
            let requested = self.requests.back().map_or(awaited, |request| *request.range.end());
            let ledgers = requested - self.due + 1;
            if requested >= self.last_wanted()
                || self.requests.len() + 1 >= self.window.pages
                || ledgers >= self.window.ledgers
                || (ledgers as usize).saturating_mul(ledger_bytes) >= self.window.bytes
            {
                return;
            }
            let request = self.request(requested + 1, None);
            self.requests.push_back(request);
        }
    }

    fn request(&self, first: u32, at_most: Option<u32>) -> Request {
        let page_end = self.pages.page_end(first, self.ledger_bytes.unwrap_or(usize::MAX));
        let window_end = self.due.saturating_add(self.window.ledgers.saturating_sub(1));
        let range = first..=page_end.min(window_end).min(self.last_wanted()).min(at_most.unwrap_or(u32::MAX));
        let (pages, wanted, parent) = (self.pages.clone(), range.clone(), self.parent.filter(|_| first == self.due));
        Request { range, reply: AbortOnDropHandle::new(tokio::spawn(async move { pages.page(wanted, parent).await })) }
    }

    fn last_wanted(&self) -> u32 {
        self.range.last.map_or(self.newest, |last| last.min(self.newest))
    }
}
