//! Reads objects ahead and yields their ledgers in order.
//!
//! Sizes vary several hundredfold, so what is held is bounded by real sizes, and most of it stays compressed.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};
use object_store::{GetResult, ObjectStoreExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::batch::Batch;
use super::layout::SUFFIXES;
use super::{Lake, reporting_delay};
use crate::ledger::Ledger;
use crate::source::SourceError;
use crate::source::retry::{Setback, retry};

/// An object up to this size is read as soon as it is found. A mainnet ledger has about a fifth of it.
const SMALL_OBJECT_BYTES: u64 = 1 << 20;

/// Unpacking one ledger from an object up to this size costs less than handing it to another thread.
const TINY_OBJECT_BYTES: usize = 4 << 10;

/// Objects that are not small share this much, in order. One is always allowed.
const READ_AHEAD_BYTES: u32 = 64 << 20;
const LARGE_OBJECTS_AT_ONCE: usize = 8;

const MAX_OBJECT_BYTES: u64 = 2 << 30;

const MAX_UNPACKED_AHEAD: usize = 16;

struct Object {
    name: String,
    /// The ledgers to take from it.
    wanted: RangeInclusive<u32>,
    body: Body,
}

enum Body {
    Read(Bytes),
    Waiting(Box<GetResult>),
}

/// Keeps an object's share of the read-ahead until its bytes are dropped.
struct Counted(Bytes, #[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

type Piece = Vec<Result<Ledger<'static>, SourceError>>;

/// A batch whose first ledgers are ready, and which still owes those of `wanted`.
struct Unpacking {
    piece: Piece,
    batch: Batch,
    wanted: RangeInclusive<u32>,
}

impl Lake {
    /// The ledgers of `range`. It ends early where an object is absent.
    pub(super) fn ledgers(
        self: Arc<Self>,
        range: RangeInclusive<u32>,
    ) -> impl Stream<Item = Result<Ledger<'static>, SourceError>> {
        let lake = self.clone();
        let batches = self.clone().objects(range).map_ok(move |(name, wanted, content)| {
            let is_tiny = content.len() <= TINY_OBJECT_BYTES && wanted.start() == wanted.end();
            let open = move |lake: &Self| {
                let batch = Batch::open(lake.storage.describe(&name), content, lake.layout.batch(*wanted.start()))?;
                let unpacking = Unpacking { piece: Vec::new(), batch, wanted };
                Ok(if unpacking.batch.is_small { unpacking.advance(lake) } else { unpacking })
            };
            match is_tiny {
                true => std::future::ready(open(&lake)).left_future(),
                false => lake.clone().compute(open).right_future(),
            }
        });
        let ahead = (2 * rayon::current_num_threads()).min(MAX_UNPACKED_AHEAD);
        let mut batches = Box::pin(in_order(batches, ahead));
        async_stream::try_stream! {
            while let Some(mut unpacking) = reporting_delay(&self.storage, batches.try_next()).await? {
                loop {
                    let piece = std::mem::take(&mut unpacking.piece);
                    let rest = (!unpacking.wanted.is_empty() && piece.iter().all(Result::is_ok))
                        .then(|| self.clone().compute(move |lake| Ok(unpacking.advance(lake))));
                    for ledger in piece {
                        yield ledger?;
                    }
                    let Some(rest) = rest else { break };
                    unpacking = rest.await?;
                }
            }
        }
    }

    /// The first ledger in the object that should hold `sequence`.
    pub(super) async fn first_in_batch(self: Arc<Self>, sequence: u32) -> Result<Option<u32>, SourceError> {
        let Some((name, _, content)) = Box::pin(self.clone().objects(sequence..=sequence)).try_next().await? else {
            return Ok(None);
        };
        let open = move |lake: &Self| Batch::open(lake.storage.describe(&name), content, lake.layout.batch(sequence));
        Ok(Some(*self.compute(open).await?.held.start()))
    }

    fn objects(
        self: Arc<Self>,
        range: RangeInclusive<u32>,
    ) -> impl Stream<Item = Result<(String, RangeInclusive<u32>, Bytes), SourceError>> {
        let (layout, last) = (self.layout, *range.end());
        let from = move |first: u32| (first <= last).then(|| first..=last.min(*layout.batch(first).end()));
        let shares = std::iter::successors(from(*range.start()), move |before| from(before.end().checked_add(1)?));

        let (finder, requests) = (self.clone(), self.requests());
        let found = futures::stream::iter(shares).map(move |wanted| spawn(finder.clone().find(wanted)));
        let found = found.buffered(requests).try_take_while(|object| std::future::ready(Ok(object.is_some())));

        let budget = Arc::new(Semaphore::new(READ_AHEAD_BYTES as usize));
        let admitted = found.try_filter_map(|object| std::future::ready(Ok(object))).and_then(move |object| {
            let size = match &object.body {
                Body::Read(_) => 0,
                Body::Waiting(reply) => reply.meta.size.min(READ_AHEAD_BYTES.into()) as u32,
            };
            let (lake, share) = (self.clone(), budget.clone().acquire_many_owned(size));
            async move {
                let share = share.await.map_err(|error| SourceError::failed(&lake.storage, error))?;
                let Object { name, wanted, body } = object;
                Ok(match body {
                    Body::Read(content) => futures::future::ok((name, wanted, content)).left_future(),
                    Body::Waiting(reply) => spawn(async move {
                        let content = lake.read_body(&name, *reply).await?;
                        Ok((name, wanted, Bytes::from_owner(Counted(content, share))))
                    })
                    .right_future(),
                })
            }
        });
        in_order(admitted, LARGE_OBJECTS_AT_ONCE)
    }

    async fn find(self: Arc<Self>, wanted: RangeInclusive<u32>) -> Result<Option<Object>, SourceError> {
        for (suffix, name) in self.names(*wanted.start()) {
            let Some(reply) = self.get(&name).await? else { continue };
            self.suffix.store(suffix, Relaxed);
            let body = match reply.meta.size {
                ..=SMALL_OBJECT_BYTES => Body::Read(self.read_body(&name, reply).await?),
                _ => Body::Waiting(Box::new(reply)),
            };
            return Ok(Some(Object { name, wanted, body }));
        }
        Ok(None)
    }

    /// The names that the object of `sequence` may have, the likelier first, each with the index of its suffix.
    pub(super) fn names(&self, sequence: u32) -> [(usize, String); 2] {
        let (stem, likelier) = (self.layout.stem(sequence), self.suffix.load(Relaxed));
        [likelier, 1 - likelier].map(|suffix| (suffix, format!("{stem}{}", SUFFIXES[suffix])))
    }

    async fn get(&self, name: &str) -> Result<Option<GetResult>, SourceError> {
        match self.storage.objects().get(&name.into()).await {
            Ok(reply) if reply.meta.size > MAX_OBJECT_BYTES => {
                let cause = format!("its {} bytes exceed the limit of {MAX_OBJECT_BYTES}", reply.meta.size);
                Err(SourceError::failed(self.storage.describe(name), cause))
            }
            Ok(reply) => Ok(Some(reply)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.storage.error(name, &error).into()),
        }
    }

    /// The client retries a request, but resumes a broken reply only while it is young and has an ETag.
    async fn read_body(&self, name: &str, reply: GetResult) -> Result<Bytes, SourceError> {
        let mut first = Some(reply);
        let attempt = || {
            let first = first.take();
            async move {
                let reply = match first {
                    Some(reply) => Some(reply),
                    None => self.get(name).await.map_err(Setback::Lasting)?,
                };
                let gone = || SourceError::failed(self.storage.describe(name), "it was removed while it was read");
                let body = reply.ok_or_else(|| Setback::Lasting(gone()))?.bytes().await;
                body.map_err(|error| Setback::passing(self.storage.error(name, &error).into()))
            }
        };
        retry(self.options.patience, attempt).await
    }

    /// Large batches need few requests, and a reply that waits too long for its turn is dropped by the server.
    fn requests(&self) -> usize {
        let usual = (256 / self.layout.ledgers_per_batch.get() as usize).clamp(8, 64);
        self.options.requests.map_or(usual, usize::from)
    }

    /// Starts `work` on a thread that may block.
    fn compute<T: Send + 'static, W: FnOnce(&Self) -> Result<T, SourceError> + Send + 'static>(
        self: Arc<Self>,
        work: W,
    ) -> impl Future<Output = Result<T, SourceError>> + use<T, W> {
        joined(tokio::task::spawn_blocking(move || work(&self)))
    }
}

impl Unpacking {
    fn advance(mut self, lake: &Lake) -> Self {
        self.piece = self.batch.next_piece(&mut self.wanted, &lake.network, lake.checks);
        self
    }
}

/// Unlike `try_buffered`, this lets no error overtake the items before it.
fn in_order<T, F: Future<Output = Result<T, SourceError>>>(
    started: impl Stream<Item = Result<F, SourceError>>,
    at_once: usize,
) -> impl Stream<Item = Result<T, SourceError>> {
    started.map(|work| async { work?.await }).buffered(at_once)
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T, SourceError>> + Send + 'static,
) -> impl Future<Output = Result<T, SourceError>> {
    joined(tokio::spawn(work))
}

fn joined<T>(task: tokio::task::JoinHandle<Result<T, SourceError>>) -> impl Future<Output = Result<T, SourceError>> {
    AbortOnDropHandle::new(task).unwrap_or_else(|error| Err(SourceError::failed("reading ahead", error)))
}
