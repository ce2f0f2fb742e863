//! One stream's use of core. The *driver* runs core's commands on a thread; this end takes its ledgers and stops it.

mod driver;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{self, Receiver};

use self::driver::{Driver, Mode};
use super::group::Group;
use super::log::Log;
use super::storage::Storage;
use super::{Core, archive};
use crate::ledger::{Content, Ledger};
use crate::source::{LedgerRange, SourceError};

/// How long core gets to stop by itself.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// The stop signal is repeated, since it may fall between two of core's commands.
const SIGNAL_EVERY: Duration = Duration::from_millis(200);

const REMIND_EVERY: Duration = Duration::from_secs(60);

/// An archive trails the network by a checkpoint and the time to publish it.
const MAX_ARCHIVE_LAG: u32 = 128;

pub(super) struct Replay {
    shared: Arc<Shared>,
    ledgers: Receiver<Result<Ledger<'static>, SourceError>>,
    range: LedgerRange,
    /// The last ledger taken, which its taker may yet fail to write.
    newest: Option<(u32, Content<'static>)>,
}

/// What both ends use. The group is killed before the storage is unlocked.
struct Shared {
    core: Arc<Core>,
    group: Group,
    storage: Storage,
    log: Arc<Log>,
    /// Core itself has sent a ledger. Those kept from its last run do not count.
    is_streaming: AtomicBool,
    stopping: AtomicBool,
}

impl Replay {
    pub(super) async fn start(
        core: Arc<Core>,
        range: LedgerRange,
        parent: Option<[u8; 32]>,
    ) -> Result<Self, SourceError> {
        let folder = &core.options.storage;
        let storage = Storage::open(folder, &core.config)
            .await
            .map_err(|error| SourceError::failed(format_args!("core's storage {}", folder.display()), error))?;
        let published = archive::newest_published(&core.config).await?;
        let mode = choose_mode(&core, range, published)?;
        let group = Group::start().map_err(|error| SourceError::failed("/bin/sh", error))?;
        let log = Arc::new(Log::new(core.options.log_level, &core.config.archives));
        let shared = Arc::new(Shared { core, group, storage, log, is_streaming: false.into(), stopping: false.into() });

        let (sender, ledgers) = mpsc::channel(2);
        let driver = Driver { shared: shared.clone(), first: range.first, parent, mode, sender };
        std::thread::spawn(move || driver.run());
        Ok(Self { shared, ledgers, range, newest: None })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Ledger<'static>>, SourceError> {
        let Shared { core, log, is_streaming, .. } = &*self.shared;
        let (asked, patience) = (Instant::now(), core.options.patience);
        loop {
            if let Ok(item) = tokio::time::timeout(REMIND_EVERY.min(patience), self.ledgers.recv()).await {
                let ledger = item.transpose()?;
                self.newest =
                    ledger.as_ref().map(|ledger| (ledger.sequence(), ledger.content())).or(self.newest.take());
                return Ok(ledger);
            }
            // Before its first ledger, core may download and verify for hours.
            let quiet_since = if is_streaming.load(SeqCst) { asked } else { asked.max(log.heard()) };
            if quiet_since.elapsed() >= patience {
                let cause = format!("it has stalled for {patience:?}; its last log lines:{}", log.last_lines());
                return Err(SourceError::failed(&core.program, cause));
            }
            let due = self.newest.as_ref().map_or(self.range.first, |(newest, _)| newest.saturating_add(1));
            tracing::info!("waiting for ledger {due} from {}", core.program);
        }
    }
}

/// Core exits only once its pipe is drained, and what is in the pipe is already committed.
impl Drop for Replay {
    fn drop(&mut self) {
        let Shared { group, storage, stopping, .. } = &*self.shared;
        stopping.store(true, SeqCst);
        let keep = |sequence: u32, xdr: &[u8]| {
            if sequence >= self.range.first
                && let Err(error) = storage.keep_unread(sequence, xdr)
            {
                tracing::warn!("ledger {sequence}: cannot keep it for the next start: {error}");
            }
        };
        self.newest.iter().for_each(|(sequence, xdr)| keep(*sequence, xdr));
        let started = Instant::now();
        let mut next_signal = started;
        loop {
            if Instant::now() >= next_signal {
                group.signal(if started.elapsed() < STOP_PATIENCE { Signal::INT } else { Signal::KILL });
                next_signal = Instant::now() + SIGNAL_EVERY;
            }
            match self.ledgers.try_recv() {
                Ok(Ok(ledger)) => keep(ledger.sequence(), ledger.bytes()),
                Ok(Err(_)) => {}
                Err(TryRecvError::Empty) if started.elapsed() < STOP_PATIENCE * 2 => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Err(TryRecvError::Empty | TryRecvError::Disconnected) => return,
            }
        }
    }
}

/// A range that the archives hold needs no peers.
fn choose_mode(core: &Core, range: LedgerRange, published: Option<u32>) -> Result<Mode, SourceError> {
    let has_quorum = core.config.has_quorum;
    if let Some(last) = range.last.filter(|last| published.map_or(!has_quorum, |published| *last <= published)) {
        return Ok(Mode::Archive { last });
    }
    if !has_quorum {
        let limit = published.map(|published| format!(" of at most {published}")).unwrap_or_default();
        let cause = format!(
            "following {} needs its validators: name them in --stellar-core-conf, or give a --stop-block{limit}",
            core.config.network
        );
        return Err(SourceError::failed(&core.program, cause));
    }
    if let Some(published) = published.filter(|published| range.first.saturating_sub(MAX_ARCHIVE_LAG) > *published) {
        tracing::warn!("ledger {} is wanted, but the history archives end at {published}: waiting", range.first);
    }
    Ok(Mode::Network { published })
}
