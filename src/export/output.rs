//! The files of an output. Their names are the only record of what is done, so nothing can disagree with them.
//!
//! ```text
//! _firestellar.json
//! _hashes/0063000000/0063000999                        the hash of the ledger before or at a file's end
//! <table>/0063000000/0063000000-0063000999.parquet     a hundred full files a folder
//! ```

use std::fs::File;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use futures::TryStreamExt;
use futures::future::try_join_all;

use super::{ExportError, Format, manifest};
use crate::extract::Table;
use crate::storage::{Draft, Storage, StorageError};

const HASHES: &str = "_hashes";
const FILES_PER_FOLDER: u32 = 100;

#[derive(Clone)]
pub(super) struct Output {
    pub(super) storage: Storage,
    pub(super) format: Format,
    pub(super) ledgers_per_file: NonZeroU32,
}

/// A ledger's number and hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link(pub(super) u32, pub(super) [u8; 32]);

/// A written file, from the ledger after `parent` to `last`.
pub(super) struct Finished {
    pub(super) table: Table,
    pub(super) parent: Link,
    pub(super) last: Link,
    pub(super) draft: Draft,
}

impl Finished {
    fn range(&self) -> RangeInclusive<u32> {
        self.parent.0 + 1..=self.last.0
    }
}

impl Output {
    pub(super) fn file_name(&self, table: Table, range: &RangeInclusive<u32>) -> String {
        let (first, last) = (*range.start(), *range.end());
        format!("{}/{first:010}-{last:010}.{}", self.folder(table.name(), first), self.format)
    }

    fn folder(&self, top: &str, sequence: u32) -> String {
        let span = self.ledgers_per_file.get().saturating_mul(FILES_PER_FOLDER);
        format!("{top}/{:010}", sequence - sequence % span)
    }

    /// The ranges of the table's files in order, which do not overlap.
    pub(super) async fn published(&self, table: Table) -> Result<Vec<RangeInclusive<u32>>, ExportError> {
        let (ranges, strangers) = self.list(table, table.name()).await?;
        // Readers would take it for a part of the table, and so would get its rows twice if it is a copy.
        if let Some(stranger) = strangers.first() {
            let cause = "firestellar did not put it there, and it would be read as a part of the table: move it away";
            return Err(self.conflict(stranger, cause.into()));
        }
        match ranges.windows(2).find(|pair| pair[1].start() <= pair[0].end()) {
            Some([one, other]) => {
                let cause = format!("it overlaps {}: remove one of them", self.file_name(table, other));
                Err(self.conflict(&self.file_name(table, one), cause))
            }
            _ => Ok(ranges),
        }
    }

    /// Our files under `folder`, and the names of others in the same format.
    async fn list(&self, table: Table, folder: &str) -> Result<(Vec<RangeInclusive<u32>>, Vec<String>), StorageError> {
        let (mut ranges, mut strangers, extension) = (Vec::new(), Vec::new(), format!(".{}", self.format));
        let mut objects = self.storage.objects().list(Some(&folder.into()));
        while let Some(object) = objects.try_next().await.map_err(|error| self.storage.error(folder, &error))? {
            let file = object.location.filename().filter(|name| !name.starts_with('.'));
            let Some(stem) = file.and_then(|name| name.strip_suffix(&extension)) else { continue };
            let range = stem.split_once('-').and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
            match range.filter(|range| !range.is_empty() && self.file_name(table, range) == object.location.as_ref()) {
                Some(range) => ranges.push(range),
                None => strangers.push(object.location.into()),
            }
        }
        ranges.sort_by_key(|range| *range.start());
        Ok((ranges, strangers))
    }

    /// Removes the drafts of exports that were killed.
    pub(super) async fn sweep(&self) -> Result<(), StorageError> {
        self.storage
            .sweep_within(|folder| folder == HASHES || Table::ALL.iter().any(|table| folder == table.name()))
            .await
    }

    /// Makes `files` appear, unless they are from another chain than their neighbours or overlap them.
    pub(super) async fn publish(&self, files: Vec<Finished>) -> Result<(), ExportError> {
        let _turn = self.lock().await?;
        let mut links: Vec<_> = files.iter().flat_map(|file| [file.parent, file.last]).collect();
        links.sort_unstable();
        links.dedup();
        let on_one_chain = try_join_all(links.into_iter().map(|link| self.record(link)));
        let apart = try_join_all(files.iter().map(|file| self.check_apart(file.table, file.range())));
        futures::try_join!(on_one_chain, apart)?;

        let publish = async |file: Finished| {
            let (first, name) = (*file.range().start(), self.file_name(file.table, &file.range()));
            self.storage.publish(file.draft, &name).await.map_err(|cause| ExportError::File { first, cause })
        };
        try_join_all(files.into_iter().map(publish)).await.map(drop)
    }

    /// On disk, exports take turns, so that none publishes between another's check and its files.
    async fn lock(&self) -> Result<Option<File>, StorageError> {
        let Some(path) = self.storage.folder().map(|folder| folder.join(manifest::NAME)) else { return Ok(None) };
        // Network file systems may have no locks. The check still catches all but a near miss.
        let lock = move || File::open(path).inspect(|file| _ = file.lock());
        self.storage.on_disk(manifest::NAME, lock).await.map(Some)
    }

    /// A network that is reset keeps its passphrase, so only hashes tell its chains apart.
    async fn record(&self, Link(sequence, hash): Link) -> Result<(), ExportError> {
        let (name, hash) = (format!("{}/{sequence:010}", self.folder(HASHES, sequence)), const_hex::encode(hash));
        match self.storage.read(&name, 1 << 10).await? {
            None => Ok(self.storage.write(&name, format!("{hash}\n").into()).await?),
            Some(known) if String::from_utf8_lossy(&known).to_lowercase().contains(&hash) => Ok(()),
            Some(_) => Err(self.conflict(
                &name,
                format!(
                    "the source's ledger {sequence} is {hash}, not this one: the output is from another chain, such \
                     as the network before a reset; write somewhere else"
                ),
            )),
        }
    }

    /// A file of the very same range has the same rows, and may be replaced.
    async fn check_apart(&self, table: Table, range: RangeInclusive<u32>) -> Result<(), ExportError> {
        let (neighbours, _) = self.list(table, &self.folder(table.name(), *range.start())).await?;
        let overlaps = |other: &_| *other != range && overlap(other, &range);
        let Some(other) = neighbours.into_iter().find(overlaps) else { return Ok(()) };
        let cause = "another export published it while this one worked on the same ledgers; run again to do the rest";
        Err(self.conflict(&self.file_name(table, &other), cause.into()))
    }

    fn conflict(&self, name: &str, cause: String) -> ExportError {
        ExportError::Conflict { location: self.storage.describe(name), cause }
    }
}

fn overlap(one: &RangeInclusive<u32>, other: &RangeInclusive<u32>) -> bool {
    one.start() <= other.end() && other.start() <= one.end()
}
