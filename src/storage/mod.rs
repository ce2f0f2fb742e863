//! A [`Storage`] is a folder, on disk or in an object store, named by a *location*:
//!
//! | Location | Options |
//! |---|---|
//! | a path, `file:///path` | |
//! | `s3://bucket/prefix`, `s3://host:port/bucket/prefix` | `region`, `insecure`, `infer_aws_endpoint`, `access_key_id`, `secret_access_key`, `storage_class` |
//! | `gs://bucket/prefix` | `project` |
//! | `az://account.container/prefix` | |
//! | `http://…`, `https://…` | none: the query goes to the server |
//!
//! The three clouds also take `anonymous`, `timeout` and `retry_for`, and their usual environment variables.
//! Requests are retried, and a file appears whole or not at all.

mod draft;
mod local;
mod location;
mod transport;
mod unpacker;
mod upload;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::{Attributes, GetOptions, GetRange, GetResult, GetResultPayload, ObjectStore, ObjectStoreExt};

pub(crate) use self::draft::Draft;
pub(crate) use self::unpacker::Unpacker;
pub use self::upload::Upload;

/// The content of a file, piece by piece.
pub type Download = BoxStream<'static, Result<Bytes, StorageError>>;

/// A failure, with the file or folder where it happened. It holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{location}: {cause}")]
pub struct StorageError {
    /// The file or folder.
    pub location: String,
    /// What went wrong.
    pub cause: String,
}

/// How to reach a remote location, unless its URL says otherwise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StorageOptions {
    /// Send no credentials, and look for none.
    pub anonymous: bool,
    /// How long a server may stay silent before the request is tried again.
    pub timeout: Duration,
    /// How long a failing request is retried.
    pub retry_for: Duration,
}

impl Default for StorageOptions {
    fn default() -> Self {
        Self { anonymous: false, timeout: Duration::from_secs(30), retry_for: Duration::from_secs(180) }
    }
}

/// A folder of files. It is cheap to clone, and displays as its location without secrets.
#[derive(Clone)]
pub struct Storage(Arc<Root>);

struct Root {
    objects: Arc<dyn ObjectStore>,
    name: String,
    /// Where `name` has a server or an account before the bucket, the same without it.
    bucket_url: Option<String>,
    folder: Option<PathBuf>,
    /// Given to every uploaded object.
    attributes: Attributes,
    /// Cut out of error messages, where clients and servers repeat them.
    secrets: Vec<String>,
}

impl Storage {
    /// Parses `location`. Nothing is contacted or created until it is used.
    pub fn open(location: &str) -> Result<Self, StorageError> {
        Self::open_with(location, StorageOptions::default())
    }

    /// Like [`open`](Self::open), with other defaults.
    pub fn open_with(location: &str, options: StorageOptions) -> Result<Self, StorageError> {
        location::parse(location, options).map(|root| Self(Arc::new(root)))
    }

    /// The folder at `path` on disk, which need not exist yet.
    pub fn local(path: &Path) -> Result<Self, StorageError> {
        local::root(path).map(|root| Self(Arc::new(root)))
    }

    /// The folder as an object store, for what the methods here lack. Pass its errors through [`error`](Self::error).
    pub fn objects(&self) -> &Arc<dyn ObjectStore> {
        &self.0.objects
    }

    /// Where the folder is, if it is on disk.
    pub fn folder(&self) -> Option<&Path> {
        self.0.folder.as_deref()
    }

    /// How messages name the file `name`.
    pub fn describe(&self, name: &str) -> String {
        if name.is_empty() { self.to_string() } else { format!("{}/{name}", self.0.name.trim_end_matches('/')) }
    }

    /// How other programs, such as DuckDB, name the file `name`. Their settings give the server or account.
    pub fn common_name(&self, name: &str) -> String {
        self.0.bucket_url.as_ref().map_or_else(|| self.describe(name), |url| format!("{url}/{name}"))
    }

    /// `cause` and its causes on one line, without secrets, as a failure of the file `name`.
    pub fn error(&self, name: &str, cause: &(dyn std::error::Error + 'static)) -> StorageError {
        let mut text = String::new();
        for cause in std::iter::successors(Some(cause), |cause| cause.source()).map(ToString::to_string) {
            if !text.contains(&cause) {
                text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
            }
        }
        let text = self.0.secrets.iter().fold(text, |text, secret| text.replace(secret, "REDACTED"));
        let cause = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(1000).collect();
        StorageError { location: self.describe(name), cause }
    }

    /// Whether the file `name` exists.
    pub async fn contains(&self, name: &str) -> Result<bool, StorageError> {
        Ok(self.found(name, self.objects().head(&self.key(name)?).await)?.is_some())
    }

    /// The whole file `name`, or `None` if there is none. A file of more than `limit` bytes is an error.
    pub async fn read(&self, name: &str, limit: u64) -> Result<Option<Bytes>, StorageError> {
        let Some(file) = self.get(name).await? else { return Ok(None) };
        if file.meta.size > limit {
            let cause = format!("its {} bytes exceed the limit of {limit}", file.meta.size);
            return Err(StorageError { location: self.describe(name), cause });
        }
        file.bytes().await.map(Some).map_err(|error| self.error(name, &error))
    }

    /// The file `name` as a stream that may be read at any pace, or `None` if there is no such file.
    pub async fn download(&self, name: &str) -> Result<Option<Download>, StorageError> {
        let Some(file) = self.get(name).await? else { return Ok(None) };
        let (storage, name) = (self.clone(), name.to_owned());
        let mut pieces = match file.payload {
            GetResultPayload::Stream(pieces) => pieces,
            GetResultPayload::File(file, _) => {
                return Ok(Some(local::pieces(file).map_err(move |error| storage.error(&name, &error)).boxed()));
            }
        };
        let (key, tag) = (self.key(&name)?, file.meta.e_tag);
        Ok(Some(Box::pin(async_stream::try_stream! {
            let (mut received, mut resumed_at) = (0, 0);
            while let Some(piece) = pieces.next().await {
                // The client resumes a reply only while it is young, and servers drop those that are read slowly.
                if piece.is_err() && tag.is_some() && resumed_at < received {
                    resumed_at = received;
                    let rest = GetOptions::new().with_range(Some(GetRange::Offset(received))).with_if_match(tag.clone());
                    let rest = storage.objects().get_opts(&key, rest).await;
                    pieces = rest.map_err(|error| storage.error(&name, &error))?.into_stream();
                    continue;
                }
                let piece = piece.map_err(|error| storage.error(&name, &error))?;
                received += piece.len() as u64;
                yield piece;
            }
        })))
    }

    /// The names of the files directly in the folder that sort after `after`, in order. A missing folder has none.
    pub fn list(&self, after: &str) -> BoxStream<'static, Result<String, StorageError>> {
        let (storage, after) = (self.clone(), after.to_owned());
        Box::pin(async_stream::try_stream! {
            if let Some(folder) = storage.0.folder.clone() {
                for name in storage.on_disk("", move || local::list(&folder, &after)).await? {
                    yield name;
                }
                return;
            }
            let mut objects = match after.as_str() {
                "" => storage.objects().list(None),
                after => storage.objects().list_with_offset(None, &storage.key(after)?),
            };
            while let Some(object) = objects.try_next().await.map_err(|error| storage.error("", &error))? {
                if object.location.parts().count() == 1 {
                    yield object.location.into();
                }
            }
        })
    }

    /// Removes the files `names`. One that is gone already is no error.
    pub async fn remove(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), StorageError> {
        let keys = names.into_iter().map(|name| self.key(name.as_ref())).collect::<Result<Vec<_>, _>>()?;
        let mut outcomes = self.objects().delete_stream(futures::stream::iter(keys).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            self.found("", outcome)?;
        }
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<GetResult>, StorageError> {
        self.found(name, self.objects().get(&self.key(name)?).await)
    }

    fn key(&self, name: &str) -> Result<object_store::path::Path, StorageError> {
        object_store::path::Path::parse(name).map_err(|error| self.error(name, &error))
    }

    fn found<T>(&self, name: &str, outcome: object_store::Result<T>) -> Result<Option<T>, StorageError> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.error(name, &error)),
        }
    }

    pub(crate) async fn on_disk<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
        outcome.map_err(|error| self.error(name, &error))
    }
}

/// Parses a small JSON file as an editor may have saved it.
pub(crate) fn parse_json<T: serde::de::DeserializeOwned>(file: &[u8]) -> Result<T, String> {
    match file {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("it is UTF-16 text: save it as UTF-8".into()),
        [0xef, 0xbb, 0xbf, json @ ..] | json => serde_json::from_slice(json).map_err(|error| error.to_string()),
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({self})")
    }
}
