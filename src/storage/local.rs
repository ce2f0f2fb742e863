//! Folders on disk. A file is written as a *draft* beside its place, synced, and then renamed.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::Stream;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use tempfile::NamedTempFile;

use super::{Root, StorageError};

/// firecore's listings skip `.tmp` files, but would trip over the drafts of `object_store`, which end in `#1`.
const DRAFT_SUFFIX: &str = ".draft.tmp";

const PIECE_BYTES: usize = 512 << 10;

pub(super) fn root(path: &Path) -> Result<Root, StorageError> {
    let name = path.display().to_string();
    let unusable = |cause: String| StorageError { location: name.clone(), cause };
    let folder = resolve(path).map_err(|error| unusable(error.to_string()))?;
    if folder.is_file() {
        return Err(unusable("it is a file, not a folder".into()));
    }
    let prefix = object_store::path::Path::from_absolute_path(&folder).map_err(|error| unusable(error.to_string()))?;
    let objects = Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix));
    Ok(Root {
        objects,
        name,
        bucket_url: None,
        folder: Some(folder),
        attributes: Default::default(),
        secrets: Vec::new(),
    })
}

/// An absolute path without `..`, whose end need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// Reads no metadata, since a store of all mainnet has over half a million files.
pub(super) fn list(folder: &Path, after: &str) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in entries(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.as_str() > after && !name.ends_with(".tmp") && !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            names.push(name);
        }
    }
    names.sort_unstable();
    Ok(names)
}

fn entries(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<fs::DirEntry>>> {
    match folder.read_dir() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        entries => Ok(entries.into_iter().flatten()),
    }
}

pub(super) fn pieces(mut file: File) -> impl Stream<Item = io::Result<Bytes>> {
    async_stream::try_stream! {
        loop {
            let read = tokio::task::spawn_blocking(move || {
                let mut piece = Vec::with_capacity(PIECE_BYTES);
                (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece).map(|_| (file, piece))
            });
            let piece;
            (file, piece) = read.await??;
            let is_last = piece.len() < PIECE_BYTES;
            yield piece.into();
            if is_last {
                return;
            }
        }
    }
}

/// Starts a draft of the file `path`. It is locked while it lives, and removed when dropped.
pub(super) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    create_folder(folder)?;
    let prefix = format!(".{}.", path.file_name().unwrap_or_default().display());
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).suffix(DRAFT_SUFFIX).permissions(Permissions::from_mode(0o666));
    loop {
        let draft = builder.tempfile_in(folder)?;
        // Where locks do not work, nothing is swept either.
        _ = draft.as_file().lock();
        // A sweep may have come before the lock.
        if draft.path().try_exists()? {
            return Ok(draft);
        }
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    fs::create_dir_all(folder)?;
    File::open(parent)?.sync_all()
}

/// Makes `draft` the file `path`, durably. Without `replace`, an existing file stays and the answer is false.
pub(super) fn publish(draft: NamedTempFile, path: &Path, replace: bool) -> io::Result<bool> {
    draft.as_file().sync_data()?;
    match if replace { draft.persist(path) } else { draft.persist_noclobber(path) } {
        Ok(_) => File::open(path.parent().unwrap_or(path))?.sync_all().map(|()| true),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error),
    }
}

/// Makes `new` the content of the file `path` if that is `old`. A lock on the folder keeps other swaps out.
pub(super) fn swap(path: &Path, old: &[u8], new: &[u8]) -> io::Result<bool> {
    let mut draft = draft(path)?;
    draft.write_all(new)?;
    let folder = File::open(path.parent().unwrap_or(path))?;
    // Network file systems may have no locks on folders. Comparing still catches all but a near miss.
    _ = folder.lock();
    Ok(fs::read(path)? == old && publish(draft, path, true)?)
}

/// Removes the drafts whose writers were killed, from `folder` and from all below the subfolders that it `enters`.
pub(super) fn sweep(folder: &Path, enters: &dyn Fn(&OsStr) -> bool) -> io::Result<()> {
    for entry in entries(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with('.') && name.ends_with(DRAFT_SUFFIX)) {
            if let Ok(draft) = File::options().write(true).open(entry.path())
                && draft.try_lock().is_ok()
            {
                _ = fs::remove_file(entry.path());
            }
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && enters(&entry.file_name()) {
            // It may be someone else's, such as lost+found.
            _ = sweep(&entry.path(), &|_| true);
        }
    }
    Ok(())
}
