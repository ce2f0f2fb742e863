//! Takes core from whatever its storage holds to the first ledger wanted, and reads ledgers from its pipe.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use command_fds::{CommandFdExt, FdMapping};
use rustix::process::Signal;
use tokio::sync::mpsc::Sender;
use tracing::Level;

use super::Shared;
use crate::ledger::Ledger;
use crate::source::frames::read_frame;
use crate::source::{FIRST_LEDGER, SourceError};

const CHECKPOINT_LEDGERS: u32 = 64;

/// Replaying more than this takes longer than loading mainnet's state afresh.
const LONGEST_DETOUR: u32 = 4096;

/// These come from an operator, a service manager or the kernel's search for memory.
const OUTSIDE_SIGNALS: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::KILL, Signal::TERM];

/// A download that outlives core keeps its stderr open.
const LOG_PATIENCE: Duration = Duration::from_secs(1);
/// After a failure the last lines give the cause, and with it whether the storage is rebuilt.
const FAILURE_LOG_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Mode {
    /// Replay the archives up to a ledger that they hold.
    Archive { last: u32 },
    /// Join the network, whose consensus vouches for what comes from the archives.
    Network { published: Option<u32> },
}

pub(super) struct Driver {
    pub(super) shared: Arc<Shared>,
    pub(super) first: u32,
    pub(super) parent: Option<[u8; 32]>,
    pub(super) mode: Mode,
    pub(super) sender: Sender<Result<Ledger<'static>, SourceError>>,
}

/// One of core's commands, under way.
struct Step {
    name: String,
    child: Child,
    /// Hangs up when its log has been read.
    logged: Receiver<()>,
}

/// How a streaming command ended.
struct Ending {
    /// It gave no ledger, and its storage may be why.
    may_rebuild: bool,
    outcome: Result<(), SourceError>,
}

impl Driver {
    pub(super) fn run(self) {
        if let Err(error) = self.drive() {
            _ = self.sender.blocking_send(Err(error));
        }
        // Before the channel closes, so that the other end is the one to unlock the storage.
        drop(self.shared);
    }

    fn drive(&self) -> Result<(), SourceError> {
        let mut due = self.first;
        if let Some(closed) = self.reusable()? {
            tracing::info!("reusing core's storage, which is at ledger {closed}");
            for sequence in self.first..=closed {
                self.send(self.unread(sequence)?);
            }
            due = due.max(closed.saturating_add(1));
            match self.stream(due)? {
                Ending { may_rebuild: true, outcome: Err(error) } => tracing::warn!("{error}"),
                Ending { outcome, .. } => return outcome,
            }
        }
        self.rebuild(due)?;
        self.stream(due)?.outcome
    }

    /// Core's last closed ledger, if the ledgers wanted can be had from there.
    fn reusable(&self) -> Result<Option<u32>, SourceError> {
        let storage = &self.shared.storage;
        if storage.is_new {
            return Ok(None);
        }
        storage.forget_unread_below(self.first).map_err(|error| self.storage_failed(error))?;
        let mut step = self.spawn(&["offline-info"], Stdio::piped(), None)?;
        let info = step.child.stdout.take().and_then(|stdout| serde_json::from_reader(stdout).ok());
        let info: serde_json::Value = match self.wait(step)? {
            (_, status) if status.success() => info.unwrap_or_default(),
            (_, status) if self.blames_storage(status) => return Ok(None),
            (name, status) => return Err(self.died(&name, status, "")),
        };
        let ledger = &info["info"]["ledger"];
        let hash = ledger["hash"].as_str().and_then(|hash| const_hex::decode_to_array(hash).ok());
        let is_on_our_chain = |closed: &u32| {
            *closed != self.first - 1 || hash.zip(self.parent).is_none_or(|(hash, parent)| hash == parent)
        };
        Ok(ledger["num"]
            .as_u64()
            .and_then(|closed| u32::try_from(closed).ok())
            .filter(|closed| *closed >= FIRST_LEDGER && self.first.saturating_sub(*closed) <= LONGEST_DETOUR)
            .filter(is_on_our_chain)
            .filter(|closed| self.has_unread_to(*closed)))
    }

    /// Only a link to the parent shows that the kept ledgers are not from before a reset of the network.
    fn has_unread_to(&self, closed: u32) -> bool {
        let mut parent = self.parent;
        (self.first..=closed).all(|sequence| {
            self.unread(sequence).is_ok_and(|ledger| parent.replace(*ledger.hash()) == Some(*ledger.parent_hash()))
        })
    }

    /// Whether a command that ended so might work on new storage.
    fn blames_storage(&self, status: ExitStatus) -> bool {
        !self.was_stopped(status) && !self.shared.log.names_outside_cause()
    }

    fn was_stopped(&self, status: ExitStatus) -> bool {
        self.shared.stopping.load(SeqCst)
            || status.success()
            || OUTSIDE_SIGNALS.iter().any(|signal| status.signal() == Some(signal.as_raw()))
    }

    fn rebuild(&self, due: u32) -> Result<(), SourceError> {
        tracing::info!("building core's storage for ledger {due}, which takes many minutes on mainnet");
        self.shared.storage.remove_database().map_err(|error| self.storage_failed(error))?;
        self.finish(self.spawn(&["new-db"], Stdio::null(), None)?)?;
        // Archives hold the state at each checkpoint's last ledger. From there the network supplies the rest.
        if let Mode::Network { published } = self.mode
            && let Some(checkpoint) = {
                let start = due.min(published.map_or(u32::MAX, |published| published.saturating_add(1)));
                (start - start % CHECKPOINT_LEDGERS).checked_sub(1)
            }
        {
            self.finish(self.spawn(&["catchup", &format!("{checkpoint}/0")], Stdio::null(), None)?)?;
        }
        Ok(())
    }

    fn stream(&self, due: u32) -> Result<Ending, SourceError> {
        let command = match self.mode {
            Mode::Archive { last } if last < due => return Ok(Ending { may_rebuild: false, outcome: Ok(()) }),
            Mode::Archive { last } => format!("catchup {last}/{}", last - due + 1),
            Mode::Network { .. } => "run".into(),
        };
        // Core writes to any descriptor. A pipe costs twice as much to read, spinning on the lock that its writer holds.
        let (mut frames, writer) = UnixStream::pair().map_err(|error| self.failed(error))?;
        let words: Vec<_> = command.split(' ').collect();
        let step = self.spawn(&words, Stdio::null(), Some(FdMapping { parent_fd: writer.into(), child_fd: 3 }))?;

        let mut is_complete = false;
        let cut = loop {
            match self.next_ledger(&mut frames) {
                Ok(Some(ledger)) => {
                    self.shared.is_streaming.store(true, SeqCst);
                    is_complete = matches!(self.mode, Mode::Archive { last } if last == ledger.sequence());
                    self.send(ledger);
                }
                Ok(None) => break "",
                Err(None) => break " in the middle of a ledger",
                Err(Some(error)) => {
                    // The reader stops core once it has the error.
                    _ = self.sender.blocking_send(Err(error));
                    _ = io::copy(&mut frames, &mut io::sink());
                    return Ok(Ending { may_rebuild: false, outcome: self.finish(step) });
                }
            }
        };
        let (name, status) = self.wait(step)?;
        let advice = format!(
            "{cut}. If the network has moved past protocol {}, upgrade stellar-core",
            self.shared.core.program.protocol
        );
        let may_rebuild = !self.shared.is_streaming.load(SeqCst) && self.blames_storage(status);
        Ok(Ending { may_rebuild, outcome: if is_complete { Ok(()) } else { Err(self.died(&name, status, &advice)) } })
    }

    /// An error without a cause is a frame that core did not finish.
    fn next_ledger(&self, frames: &mut UnixStream) -> Result<Option<Ledger<'static>>, Option<SourceError>> {
        let frame = read_frame(frames.by_ref())
            .map_err(|error| (error.kind() != io::ErrorKind::UnexpectedEof).then(|| self.failed(error)))?;
        Ok(frame.map(|xdr| self.parse(xdr)).transpose()?)
    }

    fn unread(&self, sequence: u32) -> Result<Ledger<'static>, SourceError> {
        let xdr = std::fs::read(self.shared.storage.unread_path(sequence));
        self.parse(xdr.map_err(|error| self.storage_failed(error))?)
    }

    fn parse(&self, xdr: Vec<u8>) -> Result<Ledger<'static>, SourceError> {
        let core = &self.shared.core;
        Ledger::parse_with(xdr, Some(&core.config.network), core.checks)
            .map_err(|error| SourceError::bad_ledger(&core.program, error))
    }

    /// The other end listens until this thread ends.
    fn send(&self, ledger: Ledger<'static>) {
        _ = self.sender.blocking_send(Ok(ledger));
    }

    fn spawn(&self, words: &[&str], stdout: Stdio, frames: Option<FdMapping>) -> Result<Step, SourceError> {
        let Shared { core, group, storage, stopping, .. } = &*self.shared;
        if stopping.load(SeqCst) {
            return Err(self.failed("it was stopped"));
        }
        let mut command = Command::new(&core.program.path);
        command.arg("--conf").arg(storage.config_path()).arg("--console").args(words).current_dir(&storage.folder);
        if core.options.log_level > Level::INFO {
            command.args(["--ll", "debug"]);
        }
        if let Some(frames) = frames {
            command.args(["--metadata-output-stream", "fd:3"]);
            command.fd_mappings(vec![frames]).map_err(|error| self.failed(error))?;
        }
        let lock = storage.lock.try_clone().map_err(|error| self.storage_failed(error))?;
        let child = group.spawn(command.stdin(lock).stdout(stdout).stderr(Stdio::piped()));
        let mut child = child.map_err(|error| self.failed(format_args!("cannot run it: {error}")))?;

        let ((hang_up, logged), log, stderr) = (channel(), self.shared.log.clone(), child.stderr.take());
        std::thread::spawn(move || {
            stderr.into_iter().for_each(|stderr| log.follow(stderr));
            drop(hang_up);
        });
        Ok(Step { name: words.join(" "), child, logged })
    }

    fn wait(&self, mut step: Step) -> Result<(String, ExitStatus), SourceError> {
        let status = step.child.wait().map_err(|error| self.failed(error))?;
        _ = step.logged.recv_timeout(if self.was_stopped(status) { LOG_PATIENCE } else { FAILURE_LOG_PATIENCE });
        Ok((step.name, status))
    }

    fn finish(&self, step: Step) -> Result<(), SourceError> {
        let (name, status) = self.wait(step)?;
        if status.success() { Ok(()) } else { Err(self.died(&name, status, "")) }
    }

    fn died(&self, command: &str, status: ExitStatus, details: &str) -> SourceError {
        let last_lines = self.shared.log.last_lines();
        self.failed(format_args!("its `{command}` exited ({status}){details}. Its last log lines:{last_lines}"))
    }

    fn failed(&self, cause: impl std::fmt::Display) -> SourceError {
        SourceError::failed(&self.shared.core.program, cause)
    }

    fn storage_failed(&self, cause: io::Error) -> SourceError {
        SourceError::failed(format_args!("core's storage {}", self.shared.storage.folder.display()), cause)
    }
}
