//! One RPC server: the methods that we call, and what its replies have taught us about it.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::failure::Failure;
use super::transport::Transport;
use crate::ledger::{Checks, Ledger, MAX_LEDGER_BYTES};
use crate::network::Network;
use crate::source::SourceFault;
use crate::source::order::follows;

/// The server's default for the most ledgers in a page.
const LARGEST_PAGE: u32 = 200;

/// A reply with several ledgers is abandoned at this size, and fewer are asked for.
const MAX_PAGE_REPLY_BYTES: usize = 24 << 20;

/// Fits the largest ledger in base64.
const MAX_REPLY_BYTES: usize = MAX_LEDGER_BYTES / 2 * 3;

/// Of a reply that holds no ledger.
const MAX_SMALL_REPLY_BYTES: usize = 1 << 20;

const INTERNAL_ISSUE: i64 = -32003;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;

pub(super) struct Server {
    /// Says which endpoint this is, and nothing secret.
    pub(super) name: String,
    transport: Transport,
    timeout: Duration,
    network: OnceLock<Network>,
    /// The start of its own retention window; 0 while unknown.
    oldest: AtomicU32,
    /// Whether it has served a ledger from before that window, as it does with a data lake behind it.
    has_history: AtomicBool,
    /// The most ledgers that its operator allows in a page.
    allowed_page: AtomicU32,
    /// The most ledgers that it has lately delivered in time.
    workable_page: AtomicU32,
}

#[derive(Deserialize)]
struct NetworkReply {
    passphrase: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HealthReply {
    latest_ledger: u32,
    oldest_ledger: u32,
}

#[derive(Deserialize)]
struct LatestLedgerReply {
    sequence: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LedgersReply<'a> {
    #[serde(borrow)]
    ledgers: Option<Vec<LedgerEntry<'a>>>,
    oldest_ledger: Option<u32>,
    latest_ledger: Option<u32>,
}

/// Number, hash and time are taken from the ledger itself, which the hash checks cover.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LedgerEntry<'a> {
    #[serde(borrow)]
    metadata_xdr: Cow<'a, str>,
}

/// What is asked of `getLedgers`.
#[derive(Clone)]
pub(super) struct Wanted {
    pub(super) range: RangeInclusive<u32>,
    pub(super) parent: Option<[u8; 32]>,
    pub(super) network: Network,
    pub(super) checks: Checks,
}

impl Server {
    pub(super) fn new(name: String, transport: Transport, timeout: Duration) -> Self {
        Self {
            name,
            transport,
            timeout,
            network: OnceLock::new(),
            oldest: AtomicU32::new(0),
            has_history: AtomicBool::new(false),
            allowed_page: AtomicU32::new(LARGEST_PAGE),
            workable_page: AtomicU32::new(LARGEST_PAGE),
        }
    }

    /// Its network, if it has ever said.
    pub(super) fn known_network(&self) -> Option<&Network> {
        self.network.get()
    }

    pub(super) async fn network(&self) -> Result<&Network, Failure> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let reply: NetworkReply = self.call("getNetwork", MAX_SMALL_REPLY_BYTES).await?;
        Ok(self.network.get_or_init(|| Network::new(&reply.passphrase)))
    }

    /// The number of its newest ledger.
    pub(super) async fn newest(&self, network: &Network) -> Result<u32, Failure> {
        self.require(network).await?;
        match self.call("getHealth", MAX_SMALL_REPLY_BYTES).await {
            Ok(HealthReply { latest_ledger, oldest_ledger }) => {
                self.oldest.store(oldest_ledger, Relaxed);
                Ok(latest_ledger)
            }
            // A node that trails the network fails getHealth. This other method sends a whole ledger.
            Err(Failure::Rejected { .. }) => {
                Ok(self.call::<LatestLedgerReply>("getLatestLedger", MAX_REPLY_BYTES).await?.sequence)
            }
            Err(failure) => Err(failure),
        }
    }

    /// The start of its retention window, if any reply has shown it.
    pub(super) fn oldest(&self) -> Option<u32> {
        Some(self.oldest.load(Relaxed)).filter(|oldest| *oldest > 0)
    }

    pub(super) fn page_limit(&self) -> u32 {
        self.allowed_page.load(Relaxed).min(self.workable_page.load(Relaxed))
    }

    /// At least the first of the ledgers wanted, verified and linked.
    pub(super) async fn ledgers(self: &Arc<Self>, wanted: &Wanted) -> Result<Vec<Ledger<'static>>, Failure> {
        self.require(&wanted.network).await?;
        let first = *wanted.range.start();
        let count = (wanted.range.end() - first).saturating_add(1).min(self.page_limit());
        let params = json!({"startLedger": first, "pagination": {"limit": count}});
        let max_bytes = if count > 1 { MAX_PAGE_REPLY_BYTES } else { MAX_REPLY_BYTES };

        let outcome = async {
            let body = self.transport.post("getLedgers", Some(params), self.timeout, max_bytes).await?;
            let (this, wanted) = (self.clone(), wanted.clone());
            let verified = tokio::task::spawn_blocking(move || this.verify(&body, &wanted)).await;
            verified.map_err(|error| Failure::Lasting(SourceFault::Failed(error.to_string())))?
        };
        let outcome = match outcome.await {
            Err(Failure::TooLarge { .. }) if count > 1 => {
                Err(Failure::Overwhelmed(format!("{count} ledgers are too large for one reply")))
            }
            Err(failure) => Err(self.interpret(failure, first, &wanted.network).await),
            ledgers => ledgers,
        };
        match &outcome {
            Ok(_) if count == self.workable_page.load(Relaxed) => self.workable_page.store(count + 1, Relaxed),
            Err(Failure::Overwhelmed(_)) => _ = self.workable_page.fetch_min((count / 2).max(1), Relaxed),
            _ => {}
        }
        outcome
    }

    /// The good ledgers at the start of a reply. A bad one fails only the request that starts with it.
    fn verify(&self, body: &[u8], wanted: &Wanted) -> Result<Vec<Ledger<'static>>, Failure> {
        let reply: LedgersReply<'_> = self.transport.result(body)?;
        let mut ledgers: Vec<Ledger<'static>> = Vec::new();
        for (due, entry) in wanted.range.clone().zip(reply.ledgers.unwrap_or_default()) {
            let parent = ledgers.last().map(|ledger| *ledger.hash()).or(wanted.parent);
            match verify_one(&entry, due, parent, wanted) {
                Ok(ledger) => ledgers.push(ledger),
                Err(fault) if ledgers.is_empty() => return Err(Failure::Lasting(fault)),
                Err(_) => break,
            }
        }
        if ledgers.is_empty() {
            // A hole in its database or lake. To wait for that as for the tip would be to hang.
            let passed = reply.latest_ledger.filter(|latest| latest >= wanted.range.start());
            return Err(passed.map_or(Failure::Behind, |latest| {
                Failure::passing(format!("its reply is empty, though it has reached ledger {latest}"))
            }));
        }
        if let Some(oldest) = reply.oldest_ledger {
            self.oldest.store(oldest, Relaxed);
            self.has_history.fetch_or(*wanted.range.start() < oldest, Relaxed);
        }
        Ok(ledgers)
    }

    /// Too new and too old share one error code and text. Only the numbers in it tell them apart.
    async fn interpret(&self, failure: Failure, first: u32, network: &Network) -> Failure {
        let Failure::Rejected { code, message } = &failure else { return failure };
        if number_after(message, "latest ledger: ").is_some_and(|latest| latest < first) {
            return Failure::Behind;
        }
        if let Some(allowed) = number_after(message, "limit must not exceed ").filter(|_| *code == INVALID_REQUEST) {
            self.allowed_page.store(allowed.max(1), Relaxed);
            return failure;
        }
        if *code == METHOD_NOT_FOUND {
            return Failure::Lasting(SourceFault::Failed("it has no getLedgers, which came with version 22.1".into()));
        }
        let mut oldest = number_after(message, "oldest ledger: ");
        // Version 22.1 answers with an internal error, so its window has to be asked for.
        if *code == INTERNAL_ISSUE {
            match self.newest(network).await {
                Ok(newest) if newest < first => return Failure::Behind,
                Ok(_) => oldest = self.oldest().filter(|_| !self.has_history.load(Relaxed)),
                Err(_) => {}
            }
        }
        match (oldest.filter(|oldest| first < *oldest), self.oldest()) {
            (Some(oldest), _) => Failure::Expired { oldest },
            // Its lake failed, and may come back.
            (None, Some(own)) if first < own => {
                Failure::passing(format!("{message} ({code}); without a lake its oldest ledger is {own}"))
            }
            (None, _) => failure,
        }
    }

    async fn require(&self, stated: &Network) -> Result<(), Failure> {
        let found = self.network().await?;
        if found == stated {
            return Ok(());
        }
        Err(Failure::Lasting(SourceFault::OtherNetwork { stated: stated.clone(), found: found.clone() }))
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, max_bytes: usize) -> Result<T, Failure> {
        self.transport.result(&self.transport.post(method, None, self.timeout, max_bytes).await?)
    }
}

fn verify_one(
    entry: &LedgerEntry<'_>,
    due: u32,
    parent: Option<[u8; 32]>,
    wanted: &Wanted,
) -> Result<Ledger<'static>, SourceFault> {
    let xdr = base64_simd::STANDARD.decode_to_vec(entry.metadata_xdr.as_bytes());
    let xdr = xdr.map_err(|_| SourceFault::Failed("its metadataXdr is not base64".into()))?;
    let ledger = Ledger::parse_with(xdr, Some(&wanted.network), wanted.checks);
    let ledger = ledger.map_err(|error| SourceFault::Ledger(error.fault))?;
    follows(&ledger, due, parent).map(|()| ledger)
}

fn number_after(message: &str, label: &str) -> Option<u32> {
    message.split_once(label)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}
