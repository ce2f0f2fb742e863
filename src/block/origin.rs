//! Which network a block is from. Only a transaction tells, since the network's passphrase salts its hash.

use prost::Message;
use stellar_xdr::{Limits, ReadXdr, TransactionEnvelope};

use super::Block;
use super::proto::stellar;
use crate::network::{KnownNetwork, Network};

/// Deep enough for nearly any transaction, and shallow enough for any thread's stack.
const MAX_DEPTH: u32 = 100;

/// A transaction with the hash that its block gives it.
pub(crate) struct NetworkProof {
    envelope: TransactionEnvelope,
    hash: [u8; 32],
}

impl NetworkProof {
    pub(crate) fn of(block: &Block) -> Option<Self> {
        let payload = stellar::Block::decode(block.payload.as_ref()?.value.clone()).ok()?;
        payload.transactions.iter().find_map(|transaction| {
            let limits = Limits { depth: MAX_DEPTH, len: transaction.envelope_xdr.len() };
            let envelope = TransactionEnvelope::from_xdr(&transaction.envelope_xdr, limits).ok()?;
            Some(Self { envelope, hash: transaction.hash[..].try_into().ok()? })
        })
    }

    pub(crate) fn holds_for(&self, network: &Network) -> bool {
        self.envelope.hash(*network.id()).is_ok_and(|hash| hash == self.hash)
    }

    pub(crate) fn known_network(&self) -> Option<Network> {
        KnownNetwork::ALL.into_iter().map(Network::from).find(|network| self.holds_for(network))
    }
}
