//! Several servers as one: the server that worked last is asked first, and the others when it fails or lags.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{join_all, select_ok};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::RpcOptions;
use super::failure::{Failure, verdict};
use super::server::{Server, Wanted};
use crate::ledger::{Checks, Ledger};
use crate::network::Network;
use crate::source::prefetch::{Page, Pages};
use crate::source::retry::{Setback, retry};
use crate::source::{SourceError, SourceFault};

/// Of XDR. A server delivers this well within its ten seconds.
const PAGE_BYTES: usize = 4 << 20;

/// How often the servers not in use are asked whether they are ahead.
const STANDBY_POLL: Duration = Duration::from_secs(3);

/// Ledgers close every few seconds, so a server without a new one for this long has stalled.
const STALLED_AFTER: Duration = Duration::from_secs(60);

/// How long a question to all servers waits for the slowest.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Pool {
    members: Vec<Member>,
    preferred: AtomicUsize,
    pub(super) network: Network,
    checks: Checks,
    pub(super) options: RpcOptions,
}

struct Member {
    server: Arc<Server>,
    next_standby_poll: Mutex<Instant>,
    warned_of_lag: AtomicBool,
}

impl Pool {
    /// Asks the servers for their network. Those that are down now are asked again before they are used.
    pub(super) async fn connect(
        servers: Vec<Arc<Server>>,
        stated: Option<Network>,
        checks: Checks,
        options: RpcOptions,
    ) -> Result<Self, SourceError> {
        let agreed = || async {
            let answers = survey(&servers, |server| async move { server.network().await.cloned() }).await?;
            agree_on_network(answers, stated.as_ref(), servers.len())
        };
        let network = retry(options.patience, agreed).await?;
        let member = |server| Member {
            server,
            next_standby_poll: Mutex::new(Instant::now()),
            warned_of_lag: AtomicBool::new(false),
        };
        Ok(Self { members: servers.into_iter().map(member).collect(), preferred: 0.into(), network, checks, options })
    }

    pub(super) fn servers(&self) -> Vec<Arc<Server>> {
        self.members.iter().map(|member| member.server.clone()).collect()
    }

    /// From the oldest ledger that any server retains to the newest that any has.
    pub(super) async fn available(&self) -> Result<RangeInclusive<u32>, SourceError> {
        let window = |server: Arc<Server>| async move {
            let newest = server.newest(&self.network).await?;
            if server.oldest().is_none() {
                server.ledgers(&self.wanted(newest..=newest, None)).await?;
            }
            Ok((server.oldest().unwrap_or(newest), newest))
        };
        let servers = self.servers();
        let windows = retry(self.options.patience, || survey(&servers, window)).await?;
        let (oldest, newest) = windows.iter().fold((u32::MAX, 0), |all, (_, one)| (all.0.min(one.0), all.1.max(one.1)));
        Ok(oldest..=newest)
    }

    /// With no parent to link to, a server on another chain of the same network only shows by comparison.
    pub(super) async fn confirm_one_chain(&self, sequence: u32) -> Result<(), SourceError> {
        let mut servers = self.servers();
        servers.retain(|server| server.known_network() == Some(&self.network));
        if servers.len() < 2 {
            return Ok(());
        }
        let wanted = &self.wanted(sequence..=sequence, None);
        let hash_at =
            |server: Arc<Server>| async move { Ok(server.ledgers(wanted).await?.first().map(Ledger::hash).copied()) };
        let hashes = survey(&servers, hash_at).await.unwrap_or_default();
        match hashes.windows(2).find(|pair| pair[0].1 != pair[1].1) {
            Some([(one, _), (other, _)]) => Err(SourceError::failed(
                one,
                format!("{other} has a different ledger of that number: remove the endpoint that is on another chain"),
            )),
            _ => Ok(()),
        }
    }

    fn wanted(&self, range: RangeInclusive<u32>, parent: Option<[u8; 32]>) -> Wanted {
        Wanted { range, parent, network: self.network.clone(), checks: self.checks }
    }

    /// Asks each server once, until one delivers.
    async fn ask_in_turn(&self, wanted: &Wanted) -> Result<Vec<Ledger<'static>>, Setback> {
        let (preferred, count) = (self.preferred.load(Relaxed), self.members.len());
        let mut failures = Vec::new();
        for at in (preferred..preferred + count).map(|at| at % count) {
            let server = &self.members[at].server;
            match server.ledgers(wanted).await {
                Ok(ledgers) => {
                    if at != preferred && self.preferred.swap(at, Relaxed) != at {
                        metrics::counter!("firestellar_failovers_total").increment(1);
                        let error = verdict(failures).into_error().at(*wanted.range.start());
                        tracing::warn!("{error}; switching to {}", server.name);
                    }
                    return Ok(ledgers);
                }
                Err(failure) => failures.push((server.name.clone(), failure)),
            }
        }
        if failures.iter().all(|(_, failure)| matches!(failure, Failure::Behind)) {
            sleep(self.options.poll_interval).await;
            return Ok(Vec::new());
        }
        Err(verdict(failures))
    }

    async fn poll_until(&self, at: usize, sequence: u32) -> Result<u32, SourceError> {
        let Member { server, next_standby_poll, warned_of_lag } = &self.members[at];
        let (started, mut reminded) = (Instant::now(), Instant::now());
        loop {
            if at != self.preferred.load(Relaxed) {
                let mut next = next_standby_poll.lock().await;
                sleep_until(*next).await;
                *next = Instant::now() + STANDBY_POLL;
            }
            let ask = || async {
                server.newest(&self.network).await.map_err(|why| verdict(vec![(server.name.clone(), why)]))
            };
            let newest = retry(self.options.patience, ask).await?;
            if newest >= sequence {
                return Ok(newest);
            }
            if newest < sequence - 1 && !warned_of_lag.swap(true, Relaxed) || reminded.elapsed() >= STALLED_AFTER {
                reminded = Instant::now();
                tracing::warn!(
                    "ledger {sequence} is wanted, but the latest ledger of {} is {newest}: waiting",
                    server.name
                );
            }
            // A stalled server fails getHealth, and then sends a whole ledger for each poll.
            let least = if started.elapsed() >= STALLED_AFTER { STANDBY_POLL } else { Duration::ZERO };
            sleep(self.options.poll_interval.max(least)).await;
        }
    }
}

#[async_trait]
impl Pages for Pool {
    async fn wait_for(&self, sequence: u32) -> Result<u32, SourceError> {
        let polls = (0..self.members.len()).map(|at| Box::pin(self.poll_until(at, sequence)));
        Ok(select_ok(polls).await?.0)
    }

    fn page_end(&self, first: u32, ledger_bytes: usize) -> u32 {
        let limit = self.members[self.preferred.load(Relaxed)].server.page_limit();
        let count = (PAGE_BYTES / ledger_bytes.max(1)).clamp(1, limit as usize);
        first.saturating_add(count as u32 - 1)
    }

    async fn page(&self, range: RangeInclusive<u32>, parent: Option<[u8; 32]>) -> Page {
        let wanted = self.wanted(range, parent);
        retry(self.options.patience, || self.ask_in_turn(&wanted)).await
    }
}

/// Asks all servers at once, and returns the answers by server name. It fails only if none answers.
async fn survey<T, F>(servers: &[Arc<Server>], ask: impl Fn(Arc<Server>) -> F) -> Result<Vec<(String, T)>, Setback>
where
    F: Future<Output = Result<T, Failure>>,
{
    let timeout = if servers.len() > 1 { SURVEY_TIMEOUT } else { Duration::MAX };
    let outcomes = join_all(servers.iter().map(|server| tokio::time::timeout(timeout, ask(server.clone())))).await;
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    for (server, outcome) in servers.iter().zip(outcomes) {
        match outcome.unwrap_or_else(|_| Err(Failure::Overwhelmed(format!("no answer within {timeout:?}")))) {
            Ok(answer) => answers.push((server.name.clone(), answer)),
            Err(failure) => failures.push((server.name.clone(), failure)),
        }
    }
    if answers.is_empty() { Err(verdict(failures)) } else { Ok(answers) }
}

fn agree_on_network(
    answers: Vec<(String, Network)>,
    stated: Option<&Network>,
    asked: usize,
) -> Result<Network, Setback> {
    let Some(network) = stated.or(answers.first().map(|(_, network)| network)) else {
        return Err(Setback::Lasting(SourceError::failed("rpc", "no endpoint was given")));
    };
    let any_agrees = answers.iter().any(|(_, found)| found == network);
    for (name, found) in answers.iter().filter(|(_, found)| found != network) {
        let error = SourceError::new(name, SourceFault::OtherNetwork { stated: network.clone(), found: found.clone() });
        match stated {
            Some(_) if any_agrees => tracing::warn!("{error}; it will not be used"),
            Some(_) if answers.len() < asked => return Err(Setback::passing(error)),
            Some(_) => return Err(Setback::Lasting(error)),
            None => {
                let cause = format!("{}, as {} is: state the network that you want", error.fault, answers[0].0);
                return Err(Setback::Lasting(SourceError::failed(name, cause)));
            }
        }
    }
    Ok(network.clone())
}
