//! Many ledgers at once, with their tables in order.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::{Error, Options, TableSet, Tables};
use crate::ledger::Ledger;
use crate::network::Network;

/// Small ledgers travel together, or handing them over would cost more than extracting them.
const JOB_BYTES: usize = 128 << 10;
const JOB_LEDGERS: usize = 128;
const JOBS_PER_THREAD: usize = 3;

/// A job's results, or its panic. Left to rayon, that would abort the process or end the results as if they were whole.
type Extracted = thread::Result<Vec<Result<Tables, Error>>>;

/// Checks and extracts the XDR of many ledgers on rayon's threads, and yields one result for each, in order.
///
/// It reads a few ledgers per thread ahead of what it yields, so memory stays flat however many there are. That suits
/// history; for a live feed, call [`tables`](super::tables) as each ledger arrives.
///
/// ```
/// use firestellar::extract::{self, Options, Table};
/// use firestellar::network::KnownNetwork;
///
/// fn count_accounts(ledgers: impl Iterator<Item = Vec<u8>>) -> Result<usize, extract::Error> {
///     extract::in_parallel(ledgers, &KnownNetwork::Mainnet.into(), Table::Accounts.into(), &Options::default())
///         .map(|tables| Ok(tables?.accounts.len()))
///         .sum()
/// }
/// # assert_eq!(count_accounts(std::iter::empty()), Ok(0));
/// ```
pub fn in_parallel<I>(
    ledgers: I,
    network: &Network,
    wanted: TableSet,
    options: &Options,
) -> impl Iterator<Item = Result<Tables, Error>> + use<I>
where
    I: IntoIterator<Item: AsRef<[u8]> + Send + 'static>,
{
    let settings = Arc::new((network.clone(), options.clone()));
    let mut ledgers = ledgers.into_iter().fuse();
    let mut running = VecDeque::new();
    let jobs = std::iter::from_fn(move || {
        while running.len() < JOBS_PER_THREAD * rayon::current_num_threads() {
            let job = next_job(&mut ledgers);
            if job.is_empty() {
                break;
            }
            let (sender, receiver) = mpsc::sync_channel(1);
            let settings = settings.clone();
            rayon::spawn_fifo(move || {
                let (network, options) = &*settings;
                let extract = |xdr: I::Item| super::tables(&Ledger::parse(xdr.as_ref(), network)?, wanted, options);
                let extracted = panic::catch_unwind(AssertUnwindSafe(|| job.into_iter().map(extract).collect()));
                // Sending fails only when the caller has stopped reading.
                sender.send(extracted).ok();
            });
            running.push_back(receiver);
        }
        Some(wait(&running.pop_front()?)?.unwrap_or_else(|panic| panic::resume_unwind(panic)))
    });
    jobs.flatten()
}

fn next_job<T: AsRef<[u8]>>(ledgers: &mut impl Iterator<Item = T>) -> Vec<T> {
    let (mut job, mut bytes) = (Vec::new(), 0);
    while bytes < JOB_BYTES
        && job.len() < JOB_LEDGERS
        && let Some(ledger) = ledgers.next()
    {
        bytes += ledger.as_ref().len();
        job.push(ledger);
    }
    job
}

/// A caller that is itself one of rayon's threads has to work while it waits, or a pool of one would hang.
fn wait(job: &Receiver<Extracted>) -> Option<Extracted> {
    loop {
        if let Ok(extracted) = job.try_recv() {
            return Some(extracted);
        }
        if rayon::yield_now() != Some(rayon::Yield::Executed) {
            return job.recv().ok();
        }
    }
}
