//! Files whose names are known only once they are written.

use std::fs::File;
use std::io::{self, Seek, Write};

use futures::TryStreamExt;
use tempfile::NamedTempFile;

use super::{Storage, StorageError, local};

/// A file being written, on a thread that may block. It leaves nothing if dropped.
pub(crate) enum Draft {
    /// In the folder where it will appear.
    InPlace(NamedTempFile),
    /// In the system's temporary folder, until it is uploaded.
    Spooled(File),
}

impl Storage {
    /// Starts a file that will get a name in the same folder as `near`. It blocks.
    pub(crate) fn draft(&self, near: &str) -> io::Result<Draft> {
        match self.folder() {
            Some(folder) => local::draft(&folder.join(near)).map(Draft::InPlace),
            None => tempfile::tempfile().map(Draft::Spooled).map_err(in_temporary_folder),
        }
    }

    /// Makes `draft` the file `name`, durably.
    pub(crate) async fn publish(&self, draft: Draft, name: &str) -> Result<(), StorageError> {
        match draft {
            Draft::InPlace(draft) => {
                let path = self.folder().map(|folder| folder.join(name)).unwrap_or_default();
                self.on_disk(name, move || local::publish(draft, &path, true).map(drop)).await
            }
            Draft::Spooled(mut file) => {
                file.rewind().map_err(|error| self.error(name, &error))?;
                let (mut upload, mut pieces) = (self.upload(name).await?, Box::pin(local::pieces(file)));
                while let Some(piece) = pieces.try_next().await.map_err(|error| self.error(name, &error))? {
                    upload.put(piece).await?;
                }
                upload.finish().await
            }
        }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::InPlace(draft) => draft.as_file().write(bytes),
            Self::Spooled(file) => file.write(bytes).map_err(in_temporary_folder),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn in_temporary_folder(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("in the temporary folder {}: {error}", std::env::temp_dir().display()))
}
