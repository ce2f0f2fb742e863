//! Writing files, whole or not at all.

use std::ffi::OsStr;
use std::io::Write;
use std::path::PathBuf;

use bytes::Bytes;
use object_store::buffered::BufWriter;
use object_store::{PutMode, PutOptions, UpdateVersion};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use super::{Storage, StorageError, local};

/// Larger files go up in parts of this size, so that each request fits the timeout and memory stays bounded.
const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 2;

/// A file being written. It appears when finished, and leaves nothing if dropped before.
pub struct Upload {
    storage: Storage,
    name: String,
    target: Target,
}

enum Target {
    Disk { draft: NamedTempFile, path: PathBuf },
    Remote(Parts),
}

/// Aborts an unfinished upload when dropped, since its parts would be billed.
struct Parts(Option<BufWriter>);

impl Storage {
    /// Starts writing the file `name`, which may have folders in it. Finishing replaces any file of that name.
    pub async fn upload(&self, name: &str) -> Result<Upload, StorageError> {
        let key = self.key(name)?;
        let target = match self.folder().map(|folder| folder.join(key.as_ref())) {
            Some(path) => self.on_disk(name, move || Ok(Target::Disk { draft: local::draft(&path)?, path })).await?,
            None => {
                let writer = BufWriter::with_capacity(self.objects().clone(), key, PART_BYTES);
                let writer = writer.with_max_concurrency(PARTS_AT_ONCE).with_attributes(self.0.attributes.clone());
                Target::Remote(Parts(Some(writer)))
            }
        };
        Ok(Upload { storage: self.clone(), name: name.to_owned(), target })
    }

    /// Writes the file `name`, replacing any of that name.
    pub async fn write(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        let mut upload = self.upload(name).await?;
        upload.put(content).await?;
        upload.finish().await
    }

    /// Writes the file `name` unless it exists, and says whether it did. Of several writers, one wins.
    pub async fn create(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        let key = self.key(name)?;
        if let Some(path) = self.folder().map(|folder| folder.join(key.as_ref())) {
            let create = move || {
                let draft = local::draft(&path)?;
                draft.as_file().write_all(&content)?;
                local::publish(draft, &path, false)
            };
            return self.on_disk(name, create).await;
        }
        // The client takes any 409 for "it exists", though servers send that for other conflicts too.
        // The second try is for a file that did exist, and has just been removed.
        for _ in 0..2 {
            let created = self.put_if(name, content.clone(), PutMode::Create).await?;
            if created || self.contains(name).await? {
                return Ok(created);
            }
        }
        let cause = "the server refuses it as a conflict, but holds no such file".into();
        Err(StorageError { location: self.describe(name), cause })
    }

    /// Replaces the file `name` if it still holds `old`, and says whether it did. Of several writers, one wins.
    pub async fn swap(&self, name: &str, old: Bytes, new: Bytes) -> Result<bool, StorageError> {
        let key = self.key(name)?;
        if let Some(path) = self.folder().map(|folder| folder.join(key.as_ref())) {
            return self.on_disk(name, move || local::swap(&path, &old, &new)).await;
        }
        let Some(file) = self.get(name).await? else { return Ok(false) };
        let version = UpdateVersion { e_tag: file.meta.e_tag.clone(), version: file.meta.version.clone() };
        if file.bytes().await.map_err(|error| self.error(name, &error))? != old {
            return Ok(false);
        }
        self.put_if(name, new, PutMode::Update(version)).await
    }

    async fn put_if(&self, name: &str, content: Bytes, mode: PutMode) -> Result<bool, StorageError> {
        let options = PutOptions { mode, attributes: self.0.attributes.clone(), ..Default::default() };
        match self.objects().put_opts(&self.key(name)?, content.into(), options).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
            Err(error) => Err(self.error(name, &error)),
        }
    }

    /// Removes what killed writers left on disk, in every subfolder. Running writers are not disturbed.
    pub async fn sweep(&self) -> Result<(), StorageError> {
        self.sweep_within(|_| true).await
    }

    /// The same, but of the subfolders only in those that it `enters`.
    pub(crate) async fn sweep_within(&self, enters: fn(&OsStr) -> bool) -> Result<(), StorageError> {
        match self.0.folder.clone() {
            Some(folder) => self.on_disk("", move || local::sweep(&folder, &enters)).await,
            None => Ok(()),
        }
    }
}

impl Upload {
    /// Appends `bytes`, waiting while too much is on its way. After an error, drop the upload.
    pub async fn put(&mut self, bytes: Bytes) -> Result<(), StorageError> {
        let Self { storage, name, target } = self;
        match target {
            Target::Disk { draft, .. } => {
                let mut file = draft.as_file().try_clone().map_err(|error| storage.error(name, &error))?;
                storage.on_disk(name, move || file.write_all(&bytes)).await
            }
            Target::Remote(Parts(Some(writer))) => writer.put(bytes).await.map_err(|error| storage.error(name, &error)),
            Target::Remote(Parts(None)) => Ok(()),
        }
    }

    /// Makes the file appear, durably.
    pub async fn finish(self) -> Result<(), StorageError> {
        let Self { storage, name, target } = self;
        match target {
            Target::Disk { draft, path } => {
                storage.on_disk(&name, move || local::publish(draft, &path, true).map(drop)).await
            }
            // Taken out first, as a writer must not be aborted once it is shutting down.
            Target::Remote(mut parts) => match parts.0.take() {
                Some(mut writer) => writer.shutdown().await.map_err(|error| storage.error(&name, &error)),
                None => Ok(()),
            },
        }
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        if let (Some(mut writer), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { writer.abort().await });
        }
    }
}
