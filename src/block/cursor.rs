//! `cursor.json`: the last block written, in the shape that the Go tool reads and writes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use crate::ledger::Ledger;

/// The last block that was written in full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// Its ledger number.
    pub sequence: u32,
    /// Its ledger hash.
    pub hash: [u8; 32],
}

/// Why the cursor cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum CursorError {
    #[error("cannot use the state directory {directory}: {cause}")]
    Directory { directory: PathBuf, cause: io::Error },
    #[error("the state directory {0} is in use by another process")]
    InUse(PathBuf),
    #[error("cannot read the cursor {path}: {cause}")]
    Unreadable { path: PathBuf, cause: String },
    #[error("ledger {sequence}: cannot save the cursor {path}: {cause}")]
    Save { sequence: u32, path: PathBuf, cause: io::Error },
}

/// The `cursor.json` of a state directory, which is locked while this lives.
#[derive(Debug)]
pub struct CursorFile {
    path: PathBuf,
    spare: PathBuf,
    _lock: File,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Written<'a> {
    lib: Reference<'a>,
    last_fired_block: Reference<'a>,
    blocks: [(); 0],
}

#[derive(Serialize)]
struct Reference<'a> {
    id: &'a str,
    num: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_ref_id: Option<&'a str>,
}

/// All that matters of either Go backend's file.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stored {
    last_fired_block: StoredReference,
}

#[derive(Deserialize)]
struct StoredReference {
    id: String,
    num: u32,
}

impl CursorFile {
    /// Creates `directory` if need be, and locks it.
    pub fn open(directory: &Path) -> Result<Self, CursorError> {
        let unusable = |cause| CursorError::Directory { directory: directory.into(), cause };
        fs::create_dir_all(directory).map_err(unusable)?;
        // Opened for writing, so that a read-only directory fails before any block is written.
        let lock = File::create(directory.join("cursor.lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(CursorError::InUse(directory.into())),
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
        }
        Ok(Self { path: directory.join("cursor.json"), spare: directory.join("cursor.json.tmp"), _lock: lock })
    }

    /// Where the cursor is kept.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The saved cursor, if there is one.
    pub fn load(&self) -> Result<Option<Cursor>, CursorError> {
        let unreadable = |cause: String| CursorError::Unreadable { path: self.path.clone(), cause };
        let text = match fs::read_to_string(&self.path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(unreadable(error.to_string())),
        };
        let stored: Stored =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| unreadable(error.to_string()))?;
        let hash = const_hex::decode_to_array(stored.last_fired_block.id.trim())
            .map_err(|_| unreadable("the id of LastFiredBlock is not 64 hex digits".into()))?;
        Ok(Some(Cursor { sequence: stored.last_fired_block.num, hash }))
    }

    /// Replaces the cursor with `ledger`. A kill leaves the old cursor or the new; a power cut, some earlier one.
    pub fn save(&self, ledger: &Ledger<'_>) -> Result<(), CursorError> {
        self.replace(ledger).map_err(|cause| CursorError::Save {
            sequence: ledger.sequence(),
            path: self.path.clone(),
            cause,
        })
    }

    fn replace(&self, ledger: &Ledger<'_>) -> io::Result<()> {
        let (id, num) = (&*const_hex::encode(ledger.hash()), ledger.sequence());
        let parent = const_hex::encode(ledger.parent_hash());
        let json = serde_json::to_vec(&Written {
            lib: Reference { id, num, previous_ref_id: None },
            last_fired_block: Reference { id, num, previous_ref_id: Some(&parent) },
            blocks: [],
        })?;
        self.write_spare(&json)?;
        // The old cursor becomes the next spare. Where there is none yet, or no such call, the spare is used up.
        renameat_with(CWD, &self.spare, CWD, &self.path, RenameFlags::EXCHANGE)
            .or_else(|_| fs::rename(&self.spare, &self.path))
    }

    /// A file that is on disk and keeps its length needs no sync, which would cost more than a small block:
    /// its one sector holds a whole cursor whenever the power fails.
    fn write_spare(&self, json: &[u8]) -> io::Result<()> {
        if let Ok(mut spare) = File::options().write(true).open(&self.spare)
            && let found = spare.metadata()?
            && found.len() == json.len() as u64
            // A second link is someone's backup of an earlier cursor.
            && found.nlink() == 1
        {
            return spare.write_all(json);
        }
        _ = fs::remove_file(&self.spare);
        let mut spare = File::create_new(&self.spare)?;
        spare.write_all(json)?;
        spare.sync_data()
    }
}
