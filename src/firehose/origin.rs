//! Keeps a server to one network. Links cannot do that where its stores, lake and feeds do not meet.

use futures::TryStreamExt;

use super::chain::Chain;
use super::follow::MAX_RESTORED_BLOCKS;
use super::server::ServeError;
use crate::block::NetworkProof;
use crate::network::Network;

/// Checks the newest blocks of each history against the `stated` network, or else finds it from them.
pub(super) async fn settle_network(chain: &Chain, stated: Option<Network>) -> Result<Option<Network>, ServeError> {
    let unreadable = |status: tonic::Status| ServeError::History(status.message().to_owned());
    let mut network = stated;
    for history in chain.histories.iter().map(|history| &**history) {
        let Some(highest) = chain.ask(history, history.highest(0)).await.map_err(unreadable)? else { continue };
        let mut blocks = history.recent(highest.saturating_sub(MAX_RESTORED_BLOCKS - 1), highest);
        while let Some(recent) = chain.ask(history, blocks.try_next()).await.map_err(unreadable)? {
            if let Some(proof) = NetworkProof::of(&recent.block) {
                check(&proof, network.as_ref()).map_err(|cause| ServeError::History(format!("{history}: {cause}")))?;
                network = network.or_else(|| proof.known_network());
                break;
            }
        }
    }
    Ok(network)
}

pub(super) fn check(proof: &NetworkProof, network: Option<&Network>) -> Result<(), String> {
    let Some(network) = network.filter(|network| !proof.holds_for(network)) else { return Ok(()) };
    let found = proof.known_network().map_or("another network".to_owned(), |found| found.to_string());
    Err(format!("its blocks are from {found}, but this server is for {network}"))
}
