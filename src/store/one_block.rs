//! Stores with a file per block, whose names say how the blocks link: the one-block store and the forked store.

use std::fmt;
use std::str::FromStr;

use futures::{TryStreamExt, future};

use super::listing::{self, EXTENSION};
use super::{MAX_BLOCK_BYTES, Result, StoreError, StoreStream, dbin};
use crate::block::Block;
use crate::storage::Storage;

/// A name keeps this many of an id's last characters.
const SHORT_ID: usize = 16;

/// The last part of a one-block file's name, which tells writers apart: letters, digits and `_`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suffix(String);

impl Default for Suffix {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for Suffix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_valid.then(|| Self(text.into())).ok_or("expected 1 to 100 letters, digits or _")
    }
}

/// A file of one block, as its name describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OneBlockFile {
    /// The file's name.
    pub name: String,
    /// The block's number.
    pub number: u64,
    /// The last 16 characters of its id.
    pub id: String,
    /// The last 16 characters of its parent's id.
    pub parent_id: String,
    /// The newest block that it proves final.
    pub lib_number: u64,
}

impl OneBlockFile {
    /// Whether the block's id, whole or shortened, is `id`.
    pub fn is(&self, id: &str) -> bool {
        self.id == short_id(id)
    }

    /// Whether its parent's id, whole or shortened, is `id`.
    pub fn follows(&self, id: &str) -> bool {
        self.parent_id == short_id(id)
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let [number, id, parent_id, lib_number, _suffix] =
            name.strip_suffix(EXTENSION)?.split('-').collect::<Vec<_>>().try_into().ok()?;
        let (number, lib_number) = (listing::parse_number(number)?, lib_number.parse().ok()?);
        Some(Self { name: name.into(), number, id: id.into(), parent_id: parent_id.into(), lib_number })
    }
}

/// A folder of one-block files. It is cheap to clone, and displays as its location without secrets.
#[derive(Clone, Debug)]
pub struct OneBlockStore {
    pub(super) storage: Storage,
}

impl OneBlockStore {
    /// The one-block files in `storage`.
    pub fn new(storage: Storage) -> Self {
        Self { storage }
    }

    /// The files of the blocks from `first` to `last`, in order. Each writer may have its own copy of a block.
    pub fn files(&self, first: u64, last: u64) -> StoreStream<OneBlockFile> {
        let files = listing::without_strays(self.entries(first));
        Box::pin(files.try_take_while(move |file| future::ok(file.number <= last)))
    }

    pub(super) fn entries(&self, from: u64) -> StoreStream<OneBlockFile> {
        listing::entries(&self.storage, from, OneBlockFile::parse)
    }

    /// How messages name `file`.
    pub fn describe(&self, file: &OneBlockFile) -> String {
        self.storage.describe(&file.name)
    }

    /// The block in `file`, or `None` if the file has been removed.
    pub async fn read(&self, file: &OneBlockFile) -> Result<Option<Block>> {
        let Some(content) = self.storage.download(&file.name).await? else { return Ok(None) };
        let mut blocks = dbin::decode(self.describe(file), content);
        let cause = match blocks.try_next().await? {
            None => "it holds no block".to_owned(),
            Some(_) if blocks.try_next().await?.is_some() => "it holds more than one block".to_owned(),
            Some(block) if block.number == file.number && file.is(&block.id) && file.follows(&block.parent_id) => {
                return Ok(Some(block));
            }
            Some(block) => format!("it holds block {} with id {:?}, against its name", block.number, block.id),
        };
        Err(StoreError::Damaged { file: self.describe(file), cause })
    }

    /// Block `number` with the id `id`, whole or shortened.
    pub async fn find(&self, number: u64, id: &str) -> Result<Option<Block>> {
        match self.files(number, number).try_filter(|file| future::ready(file.is(id))).try_next().await? {
            Some(file) => self.read(&file).await,
            None => Ok(None),
        }
    }

    /// Stores `block`, unless a file of its name exists.
    pub async fn write(&self, block: Block, suffix: &Suffix) -> Result<()> {
        let (id, parent_id) = (short_id(&block.id), short_id(&block.parent_id));
        let name = format!("{:010}-{id}-{parent_id}-{}-{}{EXTENSION}", block.number, block.lib_num, suffix.0);
        if OneBlockFile::parse(&name).is_none() || name.contains('/') {
            return Err(self.storage.error("", &std::io::Error::other(format!("{name:?} cannot name a block"))).into());
        }
        let content = tokio::task::spawn_blocking(move || {
            let mut encoder = dbin::Encoder::new(Some(&block))?;
            encoder.push(&block)?;
            encoder.finish()
        });
        let content = content.await?.map_err(|error| self.storage.error(&name, &error))?;
        self.storage.create(&name, content).await?;
        Ok(())
    }

    /// Moves `file` to `other`, under the same name.
    pub(super) async fn move_to(&self, file: &OneBlockFile, other: &Self) -> Result<()> {
        if let Some(content) = self.storage.read(&file.name, MAX_BLOCK_BYTES as u64).await? {
            other.storage.create(&file.name, content).await?;
        }
        self.remove([file]).await
    }

    pub(super) async fn remove(&self, files: impl IntoIterator<Item = &OneBlockFile>) -> Result<()> {
        let names: Vec<_> = files.into_iter().map(|file| file.name.clone()).collect();
        Ok(self.storage.remove(names).await?)
    }
}

impl fmt::Display for OneBlockStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.fmt(f)
    }
}

/// The files of block `number` among `files`, which are in order.
pub(super) fn at(files: &[OneBlockFile], number: u64) -> &[OneBlockFile] {
    &files[files.partition_point(|file| file.number < number)..files.partition_point(|file| file.number <= number)]
}

/// The file of block `number` that follows `parent`, if given. Of rival blocks it is the one that has a child.
pub(super) fn pick<'a>(files: &'a [OneBlockFile], number: u64, parent: Option<&str>) -> Option<&'a OneBlockFile> {
    let candidates = at(files, number).iter().filter(|file| parent.is_none_or(|parent| file.follows(parent)));
    let children = at(files, number.saturating_add(1));
    sole(candidates.clone()).or_else(|| sole(candidates.filter(|file| children.iter().any(|c| c.follows(&file.id)))))
}

/// The first of `files`, if they are all copies of one block.
fn sole<'a>(mut files: impl Iterator<Item = &'a OneBlockFile>) -> Option<&'a OneBlockFile> {
    files.next().filter(|first| files.all(|file| file.id == first.id))
}

fn short_id(id: &str) -> &str {
    id.get(id.len().saturating_sub(SHORT_ID)..).unwrap_or(id)
}
