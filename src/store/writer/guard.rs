//! Keeps two chains out of one store. Where our blocks meet stored ones they must link; where they do not meet,
//! a stored transaction must be of our network.

use futures::TryStreamExt;

use crate::block::{Block, NetworkProof};
use crate::network::Network;
use crate::store::one_block::at;
use crate::store::tip::Tip;
use crate::store::{BUNDLE_BLOCKS, BlockStores, OneBlockFile, Result, StoreError};

/// A stored transaction, and the store that holds it.
pub(super) struct Witness {
    place: String,
    proof: NetworkProof,
}

impl Witness {
    /// Reads a bundle and the newest one-block files to their ends, so that damage where writing resumes shows at once.
    pub(super) async fn gather(stores: &BlockStores, bundle: Option<u64>, files: &[OneBlockFile]) -> Result<Vec<Self>> {
        let (mut bundled, mut loose) = (None, None);
        if let Some(base) = bundle
            && let Some(mut blocks) = stores.merged.bundle(base).await?
        {
            while let Some(block) = blocks.try_next().await? {
                bundled = bundled.or_else(|| NetworkProof::of(&block));
            }
        }
        let mut blocks = stores.read_files(files[files.len().saturating_sub(BUNDLE_BLOCKS as usize)..].to_vec());
        while let Some(block) = blocks.try_next().await? {
            loose = loose.or_else(|| NetworkProof::of(&block?));
        }
        let found = [(stores.merged.to_string(), bundled), (stores.one_blocks.to_string(), loose)];
        Ok(found.into_iter().filter_map(|(place, proof)| Some(Self { place, proof: proof? })).collect())
    }

    pub(super) fn check(&self, network: &Network) -> Result<()> {
        if self.proof.holds_for(network) {
            return Ok(());
        }
        let cause = match self.proof.known_network() {
            Some(found) => format!("its transactions are from {found}, but ours are from {network}"),
            None => format!("its transactions are not from {network}"),
        };
        Err(StoreError::OtherChain { place: self.place.clone(), cause })
    }
}

/// Checks the first block of a run against the stored block before it, or else against that of its own number.
pub(super) async fn check_start(stores: &BlockStores, block: &Block) -> Result<()> {
    let parent = Tip::before(block);
    if !check_bundled(stores, &Tip::of(block)).await? && !check_bundled(stores, &parent).await? {
        check_loose(stores, &parent).await?;
    }
    Ok(())
}

/// Checks the last block of a run against the stored block after it.
pub(super) async fn check_end(stores: &BlockStores, tip: &Tip) -> Result<()> {
    match stores.merged.block(tip.number + 1).await? {
        Some(next) => agree(stores.merged.describe(next.number), tip, &next.parent_id),
        None => {
            let files: Vec<_> = stores.one_blocks.files(tip.number + 1, tip.number + 1).try_collect().await?;
            check_children(stores, &files, tip)
        }
    }
}

/// Checks that a bundle which holds the block of `ours`'s number holds that very block. Says whether one does.
pub(super) async fn check_bundled(stores: &BlockStores, ours: &Tip) -> Result<bool> {
    let Some(held) = stores.merged.block(ours.number).await? else { return Ok(false) };
    agree(stores.merged.describe(held.number), ours, &held.id).map(|()| true)
}

/// One-block files may hold forks, so one that agrees is enough.
async fn check_loose(stores: &BlockStores, ours: &Tip) -> Result<()> {
    let files: Vec<_> = stores.one_blocks.files(ours.number, ours.number + 1).try_collect().await?;
    match at(&files, ours.number) {
        [] => check_children(stores, &files, ours),
        rivals if rivals.iter().any(|file| file.is(&ours.id)) => Ok(()),
        [rival, ..] => agree(stores.one_blocks.describe(rival), ours, &rival.id),
    }
}

fn check_children(stores: &BlockStores, children: &[OneBlockFile], ours: &Tip) -> Result<()> {
    match children.first() {
        Some(child) if !children.iter().any(|file| file.follows(&ours.id)) => {
            agree(stores.one_blocks.describe(child), ours, &child.parent_id)
        }
        _ => Ok(()),
    }
}

fn agree(place: String, ours: &Tip, stored_id: &str) -> Result<()> {
    if ours.id == stored_id {
        return Ok(());
    }
    let cause = format!("to it, block {} is {stored_id:?}, but ours is {:?}", ours.number, ours.id);
    Err(StoreError::OtherChain { place, cause })
}
