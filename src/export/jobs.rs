//! Cuts a stream of ledgers into *jobs*, turns each into rows on any core, and hands the *pieces* on in order.

use std::sync::LazyLock;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::format::Rows;
use super::output::Link;
use super::plan::Plan;
use super::{ExportError, LedgerDone};
use crate::extract::{self, Table, TableSet};
use crate::ledger::Ledger;
use crate::source::Ledgers;

/// Of XDR. Each piece has a fixed cost in each of several hundred columns.
const JOB_BYTES: usize = 3 << 20;
const JOB_LEDGERS: usize = 1024;

/// A source that pauses this long is at its tip. Progress and metrics would stand still until the job was full.
const QUIET: Duration = Duration::from_secs(2);

/// The largest column is encoded by one thread, so more threads than this would add memory and no speed.
const MAX_THREADS: usize = 16;

/// About half of the threads make rows, and the others encode them.
const MAX_JOBS_AHEAD: usize = MAX_THREADS / 2;

/// Makes rows.
static ROW_THREADS: Threads = Threads(LazyLock::new(|| pool(MAX_JOBS_AHEAD)));

/// Encodes them. In one pool, a thread that waits for a column would start a job, and hold up every file until its end.
pub(super) static FILE_THREADS: Threads = Threads(LazyLock::new(|| pool(MAX_THREADS)));

/// Rayon's own pool stands in if no more threads can be started.
pub(super) struct Threads(LazyLock<Option<ThreadPool>>);

fn pool(most: usize) -> Option<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(rayon::current_num_threads().min(most)).build().ok()
}

/// When rows must go out although their file or job is not full.
#[derive(Clone, Copy)]
pub(super) enum Urgency {
    Never,
    /// All files end this long after their first ledger came.
    After(Duration),
    /// No ledger waits for another.
    AtOnce,
}

/// Consecutive ledgers that the same tables lack.
#[derive(Default)]
struct Job {
    ledgers: Vec<Ledger<'static>>,
    tables: TableSet,
    going_on: TableSet,
    failure: Option<ExportError>,
}

/// The rows of a job.
pub(super) struct Piece<R> {
    pub(super) ledgers: Vec<LedgerDone>,
    /// The ledger before the first, and the last, unless there are none.
    pub(super) ends: Option<(Link, Link)>,
    /// Each table of the job, with its number of rows and those rows, if it has any.
    pub(super) tables: Vec<(Table, u64, Option<R>)>,
    /// The tables whose files stay open after it.
    pub(super) going_on: TableSet,
    /// What ends the export after these ledgers.
    pub(super) failure: Option<ExportError>,
}

/// Gives `consume` the pieces of `ledgers`, and keeps the cores fed while it is busy.
///
/// No file stays open after the last piece. The source is stopped before this returns, as a node must be.
pub(super) async fn with_pieces<R: Rows, F: Future>(
    ledgers: Ledgers,
    plan: Plan,
    urgency: Urgency,
    options: &extract::Options,
    stop: &CancellationToken,
    consume: impl FnOnce(BoxStream<'static, Piece<R>>) -> F,
) -> F::Output {
    let (sender, mut started) = mpsc::channel(rayon::current_num_threads().min(MAX_JOBS_AHEAD));
    let feeding = async move {
        let mut jobs = Box::pin(jobs(ledgers, plan, urgency, stop.clone()).take_until(sender.closed()));
        while let Some(job) = jobs.next().await
            && let Ok(slot) = sender.reserve().await
        {
            let options = options.clone();
            slot.send(ROW_THREADS.run(move || job.run(&options)));
        }
    };
    let pieces = futures::stream::poll_fn(move |context| started.poll_recv(context)).then(std::convert::identity);
    futures::join!(consume(pieces.boxed()), feeding).0
}

impl Threads {
    /// Starts `work`. If it panics, the process ends.
    pub(super) fn run<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let (sender, outcome) = oneshot::channel();
        let work = move || _ = sender.send(work());
        match &*self.0 {
            Some(pool) => pool.spawn_fifo(work),
            None => rayon::spawn_fifo(work),
        }
        async {
            let Ok(outcome) = outcome.await else { return std::future::pending().await };
            outcome
        }
    }
}

/// Unless time is pressing, the cuts depend on the ledgers alone, and so do the bytes of the files.
fn jobs(mut ledgers: Ledgers, plan: Plan, urgency: Urgency, stop: CancellationToken) -> impl Stream<Item = Job> {
    async_stream::stream! {
        let (mut job, mut bytes, mut deadline) = (Job::default(), 0, None);
        loop {
            let overdue = futures::future::OptionFuture::from(deadline.map(sleep_until));
            let idle = async {
                match urgency {
                    Urgency::Never => std::future::pending().await,
                    Urgency::After(_) => sleep(QUIET).await,
                    Urgency::AtOnce => {}
                }
            };
            let item = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(()) = overdue => {
                    job.going_on = TableSet::default();
                    None
                }
                item = ledgers.next() => match item {
                    Some(item) => Some(item),
                    None => break,
                },
                () = idle, if !job.ledgers.is_empty() => None,
            };
            let is_complete = match item {
                None => true,
                Some(Err(error)) => {
                    job.failure = Some(error.into());
                    break;
                }
                Some(Ok(ledger)) => {
                    job.tables = plan.tables_at(ledger.sequence());
                    if job.tables.is_empty() {
                        continue;
                    }
                    if let Urgency::After(interval) = urgency {
                        deadline = deadline.or(Instant::now().checked_add(interval));
                    }
                    job.going_on = plan.going_on_after(ledger.sequence());
                    bytes += ledger.bytes().len();
                    job.ledgers.push(ledger);
                    job.going_on != job.tables || bytes >= JOB_BYTES || job.ledgers.len() >= JOB_LEDGERS
                }
            };
            if is_complete {
                (bytes, deadline) = (0, deadline.filter(|_| !job.going_on.is_empty()));
                yield std::mem::take(&mut job);
            }
        }
        drop(ledgers);
        yield Job { going_on: TableSet::default(), ..job };
    }
}

impl Job {
    fn run<R: Rows>(mut self, options: &extract::Options) -> Piece<R> {
        let mut rows = Table::ALL.map(|_| (0, None));
        let mut bytes_left: usize = self.ledgers.iter().map(|ledger| ledger.bytes().len()).sum();
        for (position, ledger) in self.ledgers.iter().enumerate() {
            // How many such ledgers are to come, with some to spare. A tiny one says little about the rest.
            let alike = (bytes_left / ledger.bytes().len() + 1).min(8);
            bytes_left -= ledger.bytes().len();
            let extracted = extract::each_table(ledger, self.tables, options, |table, extracted| {
                let ((count, rows), added) = (&mut rows[table as usize], extracted.row_count(table));
                *count += added as u64;
                extracted.visit(table, rows.get_or_insert_with(|| R::new(table, added * alike)));
            });
            if let Err(error) = extracted {
                // Some tables have rows of this ledger already, so those before it are done again.
                self.ledgers.truncate(position);
                return Self { going_on: TableSet::default(), failure: Some(error.into()), ..self }.run(options);
            }
        }
        let Self { ledgers, tables, going_on, failure } = self;
        let parent = |first: &Ledger| Link(first.sequence().saturating_sub(1), *first.parent_hash());
        let done = |ledger: &Ledger| LedgerDone { sequence: ledger.sequence(), close_time: ledger.close_time() };
        let rows = Table::ALL.into_iter().zip(rows).filter(|(table, _)| tables.contains(*table));
        Piece {
            ledgers: ledgers.iter().map(done).collect(),
            ends: ledgers.first().map(parent).zip(ledgers.last().map(|last| Link(last.sequence(), *last.hash()))),
            tables: rows.map(|(table, (count, rows))| (table, count, rows)).collect(),
            going_on,
            failure,
        }
    }
}
