//! Ledgers from a stellar-core that we run. A *replay* drives the *program* through its commands, in a *storage*
//! folder and with a *config*, inside a process *group* that cannot outlive us.

mod archive;
mod config;
mod group;
mod log;
mod program;
mod replay;
mod storage;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tracing::Level;

pub use self::archive::{ArchiveUrl, InvalidArchiveUrl};
use self::config::Config;
use self::program::Program;
use self::replay::Replay;
use super::{Expectations, FIRST_LEDGER, LedgerRange, Ledgers, Source, SourceError};
use crate::ledger::Checks;
use crate::network::Network;

/// How stellar-core is run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CoreOptions {
    /// The stellar-core binary.
    pub program: PathBuf,
    /// A config file to start from, in place of the network's preset.
    pub config: Option<PathBuf>,
    /// History archives, in place of the preset's, or for a config file that names none.
    pub archives: Vec<ArchiveUrl>,
    /// The folder for core's database and buckets. It is reused by later runs.
    pub storage: PathBuf,
    /// The lowest level of core's log lines that is passed on, under the target `stellar_core`.
    pub log_level: Level,
    /// Whether ledgers from before protocol 23 get unified events, as they have in data lakes.
    pub backfill_events: bool,
    /// How long core may go without a ledger or, before its first one, without a log line.
    pub patience: Duration,
}

impl Default for CoreOptions {
    fn default() -> Self {
        Self {
            program: "/usr/bin/stellar-core".into(),
            config: None,
            archives: Vec::new(),
            storage: "captive-core".into(),
            log_level: Level::INFO,
            backfill_events: false,
            // Core may wait for a checkpoint, and retries a missing one for twelve minutes.
            patience: Duration::from_secs(30 * 60),
        }
    }
}

/// A stellar-core, started anew for each stream. Dropping the stream blocks until core has stopped.
pub struct CoreSource(Arc<Core>);

/// What does not change from one replay to the next.
struct Core {
    program: Program,
    config: Config,
    options: CoreOptions,
    checks: Checks,
}

impl CoreSource {
    /// Builds the config and asks the program for its version. With no network stated, it is that of the config
    /// file, or else testnet.
    pub async fn open(options: CoreOptions, expectations: Expectations) -> Result<Self, SourceError> {
        let config = Config::build(&options, expectations.network)?;
        let program = Program::inspect(&options.program).await?;
        Ok(Self(Arc::new(Core { program, config, options, checks: expectations.checks })))
    }
}

#[async_trait]
impl Source for CoreSource {
    fn network(&self) -> Option<&Network> {
        Some(&self.0.config.network)
    }

    /// Up to the archives' newest checkpoint, which trails the network by some minutes.
    async fn available(&self) -> Result<Option<RangeInclusive<u32>>, SourceError> {
        Ok(archive::newest_published(&self.0.config).await?.map(|newest| FIRST_LEDGER..=newest))
    }

    fn stream(&self, range: LedgerRange, parent: Option<[u8; 32]>) -> Ledgers {
        let core = self.0.clone();
        Box::pin(async_stream::try_stream! {
            let mut replay = Replay::start(core, range, parent).await?;
            while let Some(ledger) = replay.next().await? {
                yield ledger;
            }
        })
    }
}

impl fmt::Display for CoreSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.program.fmt(f)
    }
}
