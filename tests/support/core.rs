//! A stand-in for stellar-core, with a history archive, that our binary and the Go tool can both run.

use std::fs;
use std::path::{Path, PathBuf};

use firestellar::ledger::{Checks, Ledger};
use firestellar::network::Network;
use rustix::process::Pid;
use tempfile::TempDir;

use super::framed;

/// Its folder holds the link `stellar-core`, a file for each frame, and the record of its calls.
pub struct StandInCore {
    folder: TempDir,
    network: Network,
    first: u32,
}

impl StandInCore {
    /// A network that has closed and published `ledgers`.
    pub fn new(ledgers: &[Vec<u8>], network: &Network) -> Self {
        let first = Ledger::parse_with(&ledgers[0], Some(network), Checks::Structure).unwrap().sequence();
        let core = Self { folder: tempfile::tempdir().unwrap(), network: network.clone(), first };
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/stand-in-core");
        std::os::unix::fs::symlink(script, core.program()).unwrap();
        fs::create_dir(core.path("frames")).unwrap();
        fs::create_dir_all(core.path("archive/.well-known")).unwrap();
        let config = format!(
            "NETWORK_PASSPHRASE = {:?}\nUNSAFE_QUORUM = true\n[QUORUM_SET]\nTHRESHOLD_PERCENT = 100\n\
             VALIDATORS = [\"GCZBOIAY4HLKAJVNJORXZOZRAY2BJDBZHKPBHZCRAIUR5IHC2UHBGCQR\"]\n",
            network.passphrase()
        );
        fs::write(core.path("core.toml"), config).unwrap();
        ledgers.iter().zip(first..).for_each(|(ledger, sequence)| core.close(sequence, ledger));
        core.publish(first + ledgers.len() as u32 - 1, 28);
        core
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn program(&self) -> PathBuf {
        self.path("stellar-core")
    }

    pub fn archive_url(&self) -> String {
        format!("file://{}", self.path("archive").display())
    }

    /// The flags that follow `captive-core FIRST`. Core's storage is in the working directory, so set one.
    pub fn flags(&self) -> Vec<String> {
        vec![
            format!("--stellar-core-bin={}", self.program().display()),
            format!("--stellar-core-conf={}", self.path("core.toml").display()),
            "--stellar-core-network=custom".into(),
            format!("--stellar-core-network-passphrase={}", self.network.passphrase()),
            format!("--stellar-core-history-archive-urls={}", self.archive_url()),
        ]
    }

    /// The network closes a ledger, or has closed another one than before.
    pub fn close(&self, sequence: u32, ledger: &[u8]) {
        self.set_frame(sequence, &framed(&[ledger.to_vec()]));
    }

    /// What is written to the pipe for this ledger.
    pub fn set_frame(&self, sequence: u32, bytes: &[u8]) {
        fs::write(self.path("draft"), bytes).unwrap();
        fs::rename(self.path("draft"), self.path(&format!("frames/{sequence}"))).unwrap();
    }

    /// Sets the newest ledger of the archive, and the protocol that core says it knows.
    pub fn publish(&self, newest: u32, protocol: u32) {
        let state =
            serde_json::json!({"version": 1, "currentLedger": newest, "networkPassphrase": self.network.passphrase()});
        fs::write(self.path("archive/.well-known/stellar-history.json"), state.to_string()).unwrap();
        fs::write(self.path("settings"), format!("first={} published={newest} protocol={protocol}\n", self.first))
            .unwrap();
    }

    /// Core runs this shell text just before it writes the ledger's frame to descriptor 3.
    pub fn before(&self, sequence: u32, script: &str) {
        fs::write(self.path(&format!("before-{sequence}")), script).unwrap();
    }

    /// The commands run since the last call, such as `catchup 63/0`, without their flags.
    pub fn take_commands(&self) -> Vec<String> {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        fs::write(self.path("calls"), "").unwrap();
        let is_command = |word: &&str| {
            ["offline-info", "new-db", "catchup", "run"].contains(word) || word.starts_with(char::is_numeric)
        };
        let command = |call: &str| call.split(' ').filter(is_command).collect::<Vec<_>>().join(" ");
        calls.lines().map(command).filter(|command| !command.is_empty()).collect()
    }

    /// Whether the core started last still exists, if only as a zombie.
    pub fn exists(&self) -> bool {
        let pid = fs::read_to_string(self.path("pid")).unwrap().trim().parse().unwrap();
        rustix::process::test_kill_process(Pid::from_raw(pid).unwrap()).is_ok()
    }
}
