//! The hashes that tie a ledger together: of its header, transaction set, results and each transaction.

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use stellar_xdr::{LedgerHeader, StellarValueExt};

use super::LedgerFault;
use super::layout::{EnvelopeLayout, Layout};
use crate::network::{KnownNetwork, Network};

/// Checks the three hashes that the header and its history entry state.
pub(super) fn verify(bytes: &[u8], layout: &Layout, header: &LedgerHeader) -> Result<(), LedgerFault> {
    if sha256([layout.header.of(bytes)]) != layout.hash {
        return Err(LedgerFault::HeaderHash);
    }

    let set = &layout.set;
    let set_holds = match header.scp_value.ext {
        // Consensus dropped the proposed set, and the header names none.
        StellarValueExt::EmptyTxSet(_) | StellarValueExt::EmptyTxSetMs(_) => set.envelopes.is_empty(),
        StellarValueExt::Basic | StellarValueExt::Signed(_) | StellarValueExt::SignedMs(_) => {
            set.parent == header.previous_ledger_hash.0
                && sha256(set.hashed.map(|span| span.of(bytes))) == header.scp_value.tx_set_hash.0
        }
    };
    if !set_holds {
        return Err(LedgerFault::TransactionSetHash);
    }

    let count = (layout.transactions.len() as u32).to_be_bytes();
    let pairs = layout.transactions.iter().flat_map(|transaction| [&transaction.hash, transaction.result.of(bytes)]);
    if sha256([&count[..]].into_iter().chain(pairs)) != header.tx_set_result_hash.0 {
        return Err(LedgerFault::ResultSetHash);
    }
    Ok(())
}

/// Gives each result its envelope. The set is not in apply order, so they meet by hash.
pub(super) fn pair(bytes: &[u8], layout: &mut Layout, network: &Network) -> Result<(), LedgerFault> {
    // Envelopes that differ only in signatures share a hash. The Go tools take the last.
    let by_hash: HashMap<[u8; 32], usize> =
        layout.set.envelopes.iter().map(|envelope| transaction_hash(bytes, envelope, network)).zip(0..).collect();

    for position in 0..layout.transactions.len() {
        let wanted = layout.transactions[position].hash;
        match by_hash.get(&wanted) {
            Some(&envelope) => layout.transactions[position].envelope = layout.set.envelopes[envelope],
            None => {
                let stated = network.clone();
                return Err(match recognize(bytes, layout).filter(|found| *found != stated) {
                    Some(found) => LedgerFault::OtherNetwork { stated, found },
                    None => LedgerFault::NoEnvelope { transaction: const_hex::encode(wanted), stated },
                });
            }
        }
    }
    Ok(())
}

/// The known network under which the first envelope has a result.
pub(super) fn recognize(bytes: &[u8], layout: &Layout) -> Option<Network> {
    let envelope = layout.set.envelopes.first()?;
    KnownNetwork::ALL.into_iter().map(Network::from).find(|network| {
        let hash = transaction_hash(bytes, envelope, network);
        layout.transactions.iter().any(|transaction| transaction.hash == hash)
    })
}

fn transaction_hash(bytes: &[u8], envelope: &EnvelopeLayout, network: &Network) -> [u8; 32] {
    sha256([network.id(), envelope.signed_tag, envelope.signed.of(bytes)])
}

fn sha256<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    hasher.finalize().into()
}
