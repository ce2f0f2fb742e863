//! The walker against stellar-xdr. A ledger that both accept becomes a block and rows.
//!
//! An input is one word of settings, then a `LedgerCloseMeta`.
#![no_main]

use firestellar::block::{Block, proto};
use firestellar::extract::{self, Options, TableSet};
use firestellar::ledger::xdr::XdrFault;
use firestellar::ledger::{Checks, Ledger, LedgerFault, Raw};
use firestellar::network::{KnownNetwork, Network};
use firestellar::stellar_xdr::{
    GeneralizedTransactionSet, LedgerCloseMeta, Limits, ReadXdr, TransactionEnvelope, TransactionMeta,
    TransactionPhase, TransactionResultPair, TxSetComponent, WriteXdr,
};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use prost::Message;

const CORE_TESTS: &str = "(V) (;,,;) (V)";

fuzz_target!(|input: &[u8]| {
    let Some(([network, options, ..], xdr)) = input.split_first_chunk::<4>() else { return };
    let network = KnownNetwork::ALL.get(usize::from(*network)).map_or_else(|| Network::new(CORE_TESTS), |&n| n.into());
    let Some(mut meta) = decode_both_ways(xdr, &network) else { return };

    rehash_transactions(&mut meta, &network);
    let xdr = meta.to_xdr(Limits::none()).unwrap();
    let Ok(ledger) = Ledger::parse_with(&xdr, Some(&network), Checks::Structure) else { return };
    check_views(&ledger, &mut meta, &network);
    check_block(&ledger);
    fill_tables(&ledger, *options);
});

// Most byte-wise mutations shift the XDR out of step. Every other one here puts an edge value in a whole field.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    const EDGES: [i64; 8] = [0, 1, 2, -1, i64::MAX, i64::MIN, i64::MAX - 1, 1 << 62];
    let (choice, place) = (seed as usize % 64, seed as usize / 64);
    if choice >= 32 || size < 8 {
        return fuzzer_mutate(data, size, max_size);
    }
    let at = place % (size / 4 - 1) * 4;
    match choice {
        0..8 => data[at..at + 8].copy_from_slice(&EDGES[choice].to_be_bytes()),
        8..16 => data[at..at + 4].copy_from_slice(&EDGES[choice - 8].to_be_bytes()[..4]),
        _ => data[at..at + 4].copy_from_slice(&(choice as u32 - 16).to_be_bytes()),
    }
    size
});

fn decode_both_ways(xdr: &[u8], network: &Network) -> Option<LedgerCloseMeta> {
    let walked = Raw::<LedgerCloseMeta>::new(xdr);
    if walked.as_ref().is_err_and(|error| error.fault == XdrFault::TooDeep) {
        return None;
    }
    let decoded = LedgerCloseMeta::from_xdr(xdr, Limits::len(xdr.len()));
    assert_eq!(walked.is_ok(), decoded.is_ok(), "{walked:?}");
    match Ledger::parse_with(xdr, Some(network), Checks::Structure).map_err(|error| error.fault) {
        Err(LedgerFault::NewerProtocol(_)) => {}
        Err(fault @ (LedgerFault::Xdr(_) | LedgerFault::Header(_))) => assert!(decoded.is_err(), "{fault}"),
        other => assert!(decoded.is_ok(), "{other:?}"),
    }
    decoded.ok()
}

/// Gives a mutated envelope the result that it lost, so that it reaches the tables.
fn rehash_transactions(meta: &mut LedgerCloseMeta, network: &Network) {
    let mut unpaired: Vec<_> = envelopes(meta).iter().map(|envelope| envelope.hash(*network.id()).unwrap()).collect();
    let mut orphans = Vec::new();
    for (result, _) in applied(meta) {
        match unpaired.iter().position(|hash| *hash == result.transaction_hash.0) {
            Some(at) => _ = unpaired.remove(at),
            None => orphans.push(result),
        }
    }
    orphans.into_iter().zip(unpaired).for_each(|(result, hash)| result.transaction_hash.0 = hash);
}

fn check_views(ledger: &Ledger<'_>, meta: &mut LedgerCloseMeta, network: &Network) {
    let applied = applied(meta);
    assert_eq!(ledger.transactions().len(), applied.len());
    for (view, (result, meta)) in ledger.transactions().zip(applied) {
        assert_eq!(*view.hash(), result.transaction_hash.0);
        assert_eq!(view.envelope().decode().unwrap().hash(*network.id()).unwrap(), *view.hash());
        assert!(view.result().decode().unwrap() == result.result);
        assert!(view.meta().bytes() == meta.to_xdr(Limits::none()).unwrap());
    }
}

fn check_block(ledger: &Ledger<'_>) {
    let payload = Block::from(ledger).payload.unwrap().value;
    let block = proto::stellar::Block::decode(payload.clone()).unwrap();
    assert!(block.encode_to_vec() == payload);
    let envelopes = block.transactions.iter().map(|transaction| &transaction.envelope_xdr[..]);
    assert!(envelopes.eq(ledger.transactions().map(|view| view.envelope().bytes())));
}

/// A table may refuse a ledger that contradicts itself. The others must still see it.
fn fill_tables(ledger: &Ledger<'_>, flags: u8) {
    let options = Options { raw_xdr: flags & 1 != 0, transfers_from_operations: flags & 2 != 0, ..Options::default() };
    if let Err(extract::Error::Table { table: refused, .. }) = extract::tables(ledger, TableSet::ALL, &options) {
        for table in TableSet::ALL.iter().filter(|table| *table > refused) {
            _ = extract::tables(ledger, table.into(), &options);
        }
    }
}

fn envelopes(meta: &LedgerCloseMeta) -> Vec<&TransactionEnvelope> {
    let GeneralizedTransactionSet::V1(set) = match meta {
        LedgerCloseMeta::V0(meta) => return meta.tx_set.txs.iter().collect(),
        LedgerCloseMeta::V1(meta) => &meta.tx_set,
        LedgerCloseMeta::V2(meta) => &meta.tx_set,
    };
    let mut all = Vec::new();
    for phase in set.phases.iter() {
        match phase {
            TransactionPhase::V0(components) => {
                all.extend(
                    components.iter().flat_map(|TxSetComponent::TxsetCompTxsMaybeDiscountedFee(c)| c.txs.iter()),
                );
            }
            TransactionPhase::V1(parallel) => {
                let clusters = parallel.execution_stages.iter().flat_map(|stage| stage.0.iter());
                all.extend(clusters.flat_map(|cluster| cluster.0.iter()));
            }
        }
    }
    all
}

fn applied(meta: &mut LedgerCloseMeta) -> Vec<(&mut TransactionResultPair, &TransactionMeta)> {
    macro_rules! parts {
        ($meta:ident) => {
            $meta.tx_processing.iter_mut().map(|each| (&mut each.result, &each.tx_apply_processing)).collect()
        };
    }
    match meta {
        LedgerCloseMeta::V0(meta) => parts!(meta),
        LedgerCloseMeta::V1(meta) => parts!(meta),
        LedgerCloseMeta::V2(meta) => parts!(meta),
    }
}
