//! Where a lake starts and ends. Object stores and disks are listed; a web server can only be probed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};

use super::Lake;
use super::layout::is_batch;
use crate::source::search::first_where;
use crate::source::{FIRST_LEDGER, SourceError};

/// A listing that starts with this many other files is not that of a lake.
const MAX_STRANGERS: usize = 10_000;

impl Lake {
    /// Whether the object of `sequence` exists.
    pub(super) async fn holds(&self, sequence: u32) -> Result<bool, SourceError> {
        for (suffix, name) in self.names(sequence) {
            if self.storage.contains(&name).await? {
                self.suffix.store(suffix, Relaxed);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The newest ledger, if any is found. Probing starts at `near`.
    pub(super) async fn newest(&self, near: Option<u32>) -> Result<Option<u32>, SourceError> {
        let batch = match self.can_list() {
            true => self.listed_before(None).await?,
            false => self.probe_newest(near).await?,
        };
        Ok(batch.map(|sequence| *self.layout.batch(sequence).end()))
    }

    /// The oldest ledger of a lake that holds `newest`.
    pub(super) async fn oldest(self: &Arc<Self>, newest: u32) -> Result<u32, SourceError> {
        let known = self.oldest.load(Relaxed);
        let mut oldest = newest;
        for guess in [known, FIRST_LEDGER].into_iter().filter(|guess| *guess >= FIRST_LEDGER) {
            if self.holds(guess).await? {
                oldest = guess;
                break;
            }
        }
        // Bisection may stop at a hole. What lies below that is found by looking again.
        while let Some(older) = self.any_before(oldest).await? {
            oldest = first_where(FIRST_LEDGER..older, |sequence| self.holds(sequence)).await?;
        }
        if oldest != known && self.layout.ledgers_per_batch.get() > 1 {
            oldest = self.clone().first_in_batch(oldest).await?.unwrap_or(oldest);
        }
        self.oldest.store(oldest.max(FIRST_LEDGER), Relaxed);
        Ok(oldest.max(FIRST_LEDGER))
    }

    /// A ledger in an earlier batch than `sequence`.
    async fn any_before(&self, sequence: u32) -> Result<Option<u32>, SourceError> {
        let first = *self.layout.batch(sequence).start();
        if first <= FIRST_LEDGER {
            return Ok(None);
        }
        if self.can_list() {
            return self.listed_before(Some(first)).await;
        }
        self.last_held(self.strides().filter_map(|stride| first.checked_sub(stride))).await
    }

    pub(super) fn can_list(&self) -> bool {
        self.storage.folder().is_some() || !self.storage.to_string().starts_with("http")
    }

    /// The start of the newest batch, or of the newest before the one that starts at `before`.
    async fn listed_before(&self, before: Option<u32>) -> Result<Option<u32>, SourceError> {
        // A tilde sorts after either suffix.
        let after = before.map(|first| format!("{}~", self.layout.stem(first))).unwrap_or_default();
        let names = match self.storage.folder().map(Path::to_owned) {
            Some(folder) => {
                let listing = tokio::task::spawn_blocking(move || list_disk(&folder, &after)).await;
                let names = listing.unwrap_or_else(|error| Err(error.into()));
                futures::stream::iter(names.map_err(|error| self.storage.error("", &error))?).map(Ok).boxed()
            }
            None => match before {
                Some(_) => self.storage.objects().list_with_offset(None, &after.as_str().into()),
                None => self.storage.objects().list(None),
            }
            .map_ok(|object| object.location.into())
            .boxed(),
        };
        let (mut names, mut misfit) = (names.take(MAX_STRANGERS), None);
        while let Some(name) = names.try_next().await.map_err(|error| self.storage.error("", &error))? {
            match self.layout.batch_named(&name) {
                Some(first) if before.is_none_or(|before| first < before) => return Ok(Some(first)),
                None if is_batch(&name) && before.is_none() => _ = misfit.get_or_insert(name),
                Some(_) | None => {}
            }
        }
        let Some(name) = misfit else { return Ok(None) };
        let (batch, partition) = (self.layout.ledgers_per_batch, self.layout.batches_per_partition);
        let cause =
            format!("{name} does not fit a layout of {batch} ledgers a batch and {partition} batches a partition");
        Err(SourceError::failed(&self.storage, cause))
    }

    /// Strides that double find the end in few requests, and step over holes.
    async fn probe_newest(&self, near: Option<u32>) -> Result<Option<u32>, SourceError> {
        let from = near.or(self.options.expected_ledger).unwrap_or(FIRST_LEDGER);
        let anchors = [Some(FIRST_LEDGER), self.options.expected_ledger, from.checked_sub(1), Some(from)];
        let mut newest = self.last_held(anchors.into_iter().flatten().filter(|anchor| *anchor <= from)).await?;
        let mut base = newest.unwrap_or(from).max(from);
        loop {
            let Some(held) = self.last_held(self.strides().filter_map(|stride| base.checked_add(stride))).await? else {
                match newest {
                    Some(anchor) if anchor < base => base = anchor,
                    _ => return Ok(newest),
                }
                continue;
            };
            let lacks = |sequence| async move { self.holds(sequence).await.map(|held| !held) };
            base = first_where(held.saturating_add(1)..held.saturating_add(held - base), lacks).await? - 1;
            base = base.max(held);
            newest = Some(base);
        }
    }

    fn strides(&self) -> impl Iterator<Item = u32> + Send + use<> {
        std::iter::successors(Some(self.layout.ledgers_per_batch.get()), |stride| stride.checked_mul(2))
    }

    /// Asks for all `candidates` at once.
    async fn last_held(&self, candidates: impl Iterator<Item = u32>) -> Result<Option<u32>, SourceError> {
        let probe = |sequence| async move { self.holds(sequence).await.map(|held| held.then_some(sequence)) };
        let probes: Vec<_> = candidates.map(probe).collect();
        Ok(try_join_all(probes).await?.into_iter().flatten().max())
    }
}

/// The names after `after` in order, as far as the first partition that has a batch among them.
fn list_disk(root: &Path, after: &str) -> std::io::Result<Vec<String>> {
    let sorted = |folder: &Path| {
        let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<std::io::Result<Vec<_>>>()?;
        names.sort_unstable();
        std::io::Result::Ok(names)
    };
    let (mut names, first_partition) = (Vec::new(), after.split('/').next().unwrap_or_default());
    for name in sorted(root)?.into_iter().filter(|name| name.contains("--") && name.as_str() >= first_partition) {
        if is_batch(&name) {
            names.push(name);
        } else if root.join(&name).is_dir() {
            let inside = sorted(&root.join(&name))?.into_iter().map(|file| format!("{name}/{file}"));
            let before = names.len();
            names.extend(inside.filter(|path| is_batch(path) && path.as_str() > after));
            if names.len() > before {
                break;
            }
        }
    }
    Ok(names)
}
