//! Core's folder: its lock, its config, its database, and the ledgers that core closed but nobody read.
//!
//! Core never sends a committed ledger again. Without the unread ones, a stop in mid-replay would cost a rebuild.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::config::Config;

/// A core whose parent was killed needs a moment to die.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) const CONFIG: &str = "stellar-core.conf";

pub(super) struct Storage {
    /// No core has run here yet.
    pub(super) is_new: bool,
    pub(super) folder: PathBuf,
    /// Core gets a copy as its stdin, so that the lock lasts as long as either of us.
    pub(super) lock: File,
}

impl Storage {
    pub(super) async fn open(folder: &Path, config: &Config) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        fs::create_dir_all(folder.join("unread"))?;
        let lock = File::create(folder.join("firestellar.lock"))?;
        let started = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if started.elapsed() < LOCK_PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                TryLockError::WouldBlock => return Err(io::Error::other("it is in use by another process")),
                TryLockError::Error(error) => return Err(error),
            }
        }

        let storage = Self { is_new: !folder.join(CONFIG).exists(), folder, lock };
        let earlier = fs::read_to_string(storage.config_path()).unwrap_or_default();
        if !config.gives_the_meta_of(&earlier) {
            storage.forget_unread_below(u32::MAX)?;
        }
        if earlier != config.text {
            storage.write(&storage.config_path(), config.text.as_bytes())?;
        }
        Ok(storage)
    }

    pub(super) fn config_path(&self) -> PathBuf {
        self.folder.join(CONFIG)
    }

    /// `new-db` clears the buckets, but cannot open a damaged database. Nothing else in the folder is touched.
    pub(super) fn remove_database(&self) -> io::Result<()> {
        self.forget_unread_below(u32::MAX)?;
        remove_files(&self.folder, |name| name.starts_with("stellar.db") || name.starts_with("stellar-misc.db"))
    }

    pub(super) fn keep_unread(&self, sequence: u32, xdr: &[u8]) -> io::Result<()> {
        self.write(&self.unread_path(sequence), xdr)
    }

    pub(super) fn unread_path(&self, sequence: u32) -> PathBuf {
        self.folder.join(format!("unread/{sequence}.xdr"))
    }

    pub(super) fn forget_unread_below(&self, sequence: u32) -> io::Result<()> {
        let number = |name: &str| name.strip_suffix(".xdr")?.parse::<u32>().ok();
        remove_files(&self.folder.join("unread"), |name| number(name).is_some_and(|number| number < sequence))
    }

    /// Whole or not at all, and readable by its owner alone: archive commands can hold keys.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        Ok(())
    }
}

fn remove_files(folder: &Path, chosen: impl Fn(&str) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(&chosen) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
