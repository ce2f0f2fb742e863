//! A first look at the histories. It keeps a server to one network, which links cannot do where its stores, lake and
//! feeds do not meet.

use futures::TryStreamExt;

use super::chain::Chain;
use super::follow::MAX_RESTORED_BLOCKS;
use super::server::ServeError;
use crate::block::NetworkProof;
use crate::network::Network;

pub(super) struct Survey {
    pub(super) network: Option<Network>,
    /// How many histories must answer for the server to be ready. Those after the first with blocks only fill its gaps.
    pub(super) needed_histories: usize,
}

/// Checks the newest blocks of each history against the `stated` network, or else finds it from them.
pub(super) async fn survey(chain: &Chain, stated: Option<Network>) -> Result<Survey, ServeError> {
    let unreadable = |status: tonic::Status| ServeError::History(status.message().to_owned());
    let (mut network, mut needed_histories) = (stated, chain.histories.len());
    for (rank, history) in chain.histories.iter().map(|history| &**history).enumerate() {
        let Some(highest) = chain.ask(history, history.highest(0)).await.map_err(unreadable)? else {
            tracing::info!("{history} holds no block yet");
            continue;
        };
        tracing::info!("{history} holds blocks up to {highest}");
        needed_histories = needed_histories.min(rank + 1);
        let mut blocks = history.recent(highest.saturating_sub(MAX_RESTORED_BLOCKS - 1), highest);
        while let Some(recent) = chain.ask(history, blocks.try_next()).await.map_err(unreadable)? {
            if let Some(proof) = NetworkProof::of(&recent.block) {
                check_network(&proof, network.as_ref())
                    .map_err(|cause| ServeError::History(format!("{history}: {cause}")))?;
                network = network.or_else(|| proof.known_network());
                break;
            }
        }
    }
    Ok(Survey { network, needed_histories })
}

pub(super) fn check_network(proof: &NetworkProof, network: Option<&Network>) -> Result<(), String> {
    let Some(network) = network.filter(|network| !proof.holds_for(network)) else { return Ok(()) };
    let found = proof.known_network().map_or("another network".to_owned(), |found| found.to_string());
    Err(format!("its blocks are from {found}, but this server is for {network}"))
}
