//! The borrowed view of a ledger agrees with a full decode by `stellar-xdr`, and refuses what is damaged.
#![allow(clippy::unwrap_used, clippy::panic)]

mod support;

use std::sync::LazyLock;

use firestellar::ledger::xdr::{MAX_NESTING, XdrFault};
use firestellar::ledger::{Checks, Ledger, LedgerFault, List, Raw};
use firestellar::network::{KnownNetwork, Network};
use proptest::prelude::*;
use stellar_xdr::*;
use support::standalone;

static SAMPLE: LazyLock<Vec<Vec<u8>>> = LazyLock::new(support::sample);

fn sample_ledger(sequence: usize) -> &'static [u8] {
    &SAMPLE[sequence - 2]
}

fn decode(bytes: &[u8]) -> Result<LedgerCloseMeta, Error> {
    LedgerCloseMeta::from_xdr(bytes, Limits { depth: 1500, len: bytes.len() })
}

fn decoded<T: ReadXdr>(list: List<'_, T>) -> Vec<T> {
    list.iter().map(|raw| raw.decode().unwrap()).collect()
}

/// Sample ledger 76, which has Soroban transactions in meta V4, after `edit`.
fn edited(edit: impl FnOnce(&mut LedgerCloseMetaV2)) -> Vec<u8> {
    let LedgerCloseMeta::V2(mut meta) = decode(sample_ledger(76)).unwrap() else { panic!("not V2") };
    edit(&mut meta);
    LedgerCloseMeta::V2(meta).to_xdr(Limits::none()).unwrap()
}

fn fault(bytes: &[u8]) -> LedgerFault {
    let error = Ledger::parse(bytes, &standalone()).unwrap_err();
    assert_eq!(error.sequence, Some(76), "{error}");
    error.fault
}

fn assert_view_matches_decode(bytes: &[u8], network: &Network) {
    let ledger = Ledger::parse(bytes, network).unwrap();
    let old = |all: VecM<TransactionResultMeta>| {
        all.into_vec().into_iter().map(|t| (t.result, t.fee_processing, t.tx_apply_processing, vec![])).collect()
    };
    let (entry, transactions, upgrades, evicted): (_, Vec<_>, _, _) = match decode(bytes).unwrap() {
        LedgerCloseMeta::V0(m) => (m.ledger_header, old(m.tx_processing), m.upgrades_processing, None),
        LedgerCloseMeta::V1(m) => (m.ledger_header, old(m.tx_processing), m.upgrades_processing, Some(m.evicted_keys)),
        LedgerCloseMeta::V2(m) => {
            let parts = |t: TransactionResultMetaV1| {
                (t.result, t.fee_processing, t.tx_apply_processing, t.post_tx_apply_fee_processing.to_vec())
            };
            let transactions = m.tx_processing.into_vec().into_iter().map(parts).collect();
            (m.ledger_header, transactions, m.upgrades_processing, Some(m.evicted_keys))
        }
    };
    assert_eq!((ledger.header(), ledger.hash()), (&entry.header, &entry.hash.0));
    assert_eq!(ledger.evicted_keys().map(decoded), evicted.map(VecM::into_vec));
    assert!(ledger.upgrades().map(|u| decoded(u.changes)).eq(upgrades.iter().map(|u| u.changes.to_vec())));
    assert_eq!(ledger.transactions().len(), transactions.len());
    for (view, (pair, fee, meta, refund)) in ledger.transactions().zip(transactions) {
        assert_eq!(view.envelope().decode().unwrap().hash(*network.id()).unwrap(), pair.transaction_hash.0);
        assert_eq!(view.result().decode().unwrap(), pair.result);
        assert_eq!(decoded(view.fee_changes()), fee.to_vec());
        assert_eq!(decoded(view.post_apply_fee_changes()), refund);
        assert_meta_matches(view, meta);
    }
}

fn assert_meta_matches(view: firestellar::ledger::Transaction<'_>, meta: TransactionMeta) {
    assert_eq!(view.meta().decode().unwrap(), meta);
    let changes = |operations: &[OperationMeta]| operations.iter().map(|op| op.changes.to_vec()).collect::<Vec<_>>();
    let none = LedgerEntryChanges::default;
    let (before, operations, after) = match meta {
        TransactionMeta::V0(operations) => (none(), changes(&operations), none()),
        TransactionMeta::V1(m) => (m.tx_changes, changes(&m.operations), none()),
        TransactionMeta::V2(m) => (m.tx_changes_before, changes(&m.operations), m.tx_changes_after),
        TransactionMeta::V3(m) => {
            assert_eq!(view.return_value().map(|v| v.decode().unwrap()), m.soroban_meta.map(|s| s.return_value));
            (m.tx_changes_before, changes(&m.operations), m.tx_changes_after)
        }
        TransactionMeta::V4(m) => {
            assert_eq!(view.return_value().map(|v| v.decode().unwrap()), m.soroban_meta.and_then(|s| s.return_value));
            (m.tx_changes_before, m.operations.iter().map(|op| op.changes.to_vec()).collect(), m.tx_changes_after)
        }
    };
    assert_eq!(decoded(view.changes_before()), before.to_vec());
    assert_eq!(view.operations().map(|op| decoded(op.changes)).collect::<Vec<_>>(), operations);
    assert_eq!(decoded(view.changes_after()), after.to_vec());
}

#[test]
fn views_of_the_sample_match_a_full_decode() {
    SAMPLE.iter().for_each(|bytes| assert_view_matches_decode(bytes, &standalone()));
}

#[test]
#[ignore = "needs ../shared"]
fn views_of_real_ledgers_match_a_full_decode() {
    let mut count = 0;
    for (path, network) in support::shared_ledger_files() {
        for bytes in support::read_ledgers(&path) {
            assert_view_matches_decode(&bytes, &network);
            count += 1;
        }
    }
    assert_eq!(count, 16_149);
}

#[test]
fn every_declared_meta_version_is_read() {
    let changes =
        decoded(Ledger::parse(sample_ledger(76), &standalone()).unwrap().transactions().next().unwrap().fee_changes());
    let changes = LedgerEntryChanges(changes.try_into().unwrap());
    let operations: VecM<_> = [OperationMeta { changes: changes.clone() }].try_into().unwrap();
    for version in TransactionMeta::VARIANTS {
        let (operations, tx_changes) = (operations.clone(), changes.clone());
        let meta = match version {
            0 => TransactionMeta::V0(operations),
            1 => TransactionMeta::V1(TransactionMetaV1 { tx_changes, operations }),
            2 => TransactionMeta::V2(TransactionMetaV2 {
                tx_changes_after: tx_changes,
                operations,
                ..Default::default()
            }),
            3 => TransactionMeta::V3(TransactionMetaV3 { operations, ..Default::default() }),
            4 => TransactionMeta::V4(TransactionMetaV4 { tx_changes_before: tx_changes, ..Default::default() }),
            _ => panic!("transaction meta V{version} is new"),
        };
        let bytes = edited(|ledger| ledger.tx_processing.iter_mut().next().unwrap().tx_apply_processing = meta);
        assert_view_matches_decode(&bytes, &standalone());
    }
    let mut in_sample: Vec<_> = SAMPLE.iter().map(|bytes| i32::from(bytes[3])).collect();
    in_sample.dedup();
    assert_eq!(in_sample, LedgerCloseMeta::VARIANTS);
    assert_eq!((TransactionPhase::VARIANTS, GeneralizedTransactionSet::VARIANTS), ([0, 1], [1]));
    assert_eq!((TxSetComponent::VARIANTS.len(), TransactionEnvelope::VARIANTS.len()), (1, 3));
}

#[test]
fn each_hash_is_checked() {
    assert_eq!(fault(&edited(|m| m.ledger_header.header.total_coins += 1)), LedgerFault::HeaderHash);
    let result = edited(|m| m.tx_processing.iter_mut().next().unwrap().result.result.fee_charged += 1);
    assert_eq!(fault(&result), LedgerFault::ResultSetHash);
    let set = edited(|m| m.tx_set = GeneralizedTransactionSet::default());
    assert_eq!(fault(&set), LedgerFault::TransactionSetHash);
    assert!(Ledger::parse_with(&result, Some(&standalone()), Checks::Structure).is_ok());
}

#[test]
fn a_newer_protocol_is_refused() {
    assert_eq!(fault(&edited(|m| m.ledger_header.header.ledger_version = 31)), LedgerFault::NewerProtocol(31));
}

#[test]
fn the_network_is_recognized_or_named() {
    let ledger = Ledger::parse_with(sample_ledger(76), None, Checks::All).unwrap();
    assert_eq!(ledger.proven_network(), Some(&standalone()));
    let error = Ledger::parse(sample_ledger(76), &KnownNetwork::Testnet.into()).unwrap_err().to_string();
    assert!(error.starts_with("ledger 76: its transactions are from standalone") && error.contains("not from testnet"));
}

#[test]
fn nesting_is_limited_without_overflowing_the_stack() {
    let nested = |depth: u32| {
        let vector_of_one = [16, 1, 1].map(u32::to_be_bytes).concat();
        [vector_of_one.repeat(depth as usize - 1), 1u32.to_be_bytes().to_vec()].concat()
    };
    assert!(Raw::<ScVal>::new(&nested(MAX_NESTING)).is_ok());
    assert_eq!(Raw::<ScVal>::new(&nested(MAX_NESTING + 1)).unwrap_err().fault, XdrFault::TooDeep);
    assert_eq!(Raw::<ScVal>::new(&nested(1_000_000)).unwrap_err().fault, XdrFault::TooDeep);
}

proptest! {
    #![proptest_config(support::seeded(1500))]

    #[test]
    fn accepts_exactly_what_stellar_xdr_accepts(
        sequence in 2usize..=330,
        word in any::<prop::sample::Index>(),
        value in prop_oneof![0u32..30, any::<u32>(), Just(u32::MAX)],
        cut in prop::bool::weighted(0.05),
    ) {
        let mut bytes = sample_ledger(sequence).to_vec();
        let at = word.index(bytes.len() / 4) * 4;
        bytes[at..at + 4].copy_from_slice(&value.to_be_bytes());
        if cut {
            bytes.truncate(at + 1);
        }
        let valid = decode(&bytes).is_ok();
        prop_assert_eq!(Raw::<LedgerCloseMeta>::new(&bytes).is_ok(), valid);
        match Ledger::parse_with(&bytes, Some(&standalone()), Checks::Structure).map_err(|error| error.fault) {
            Err(LedgerFault::Xdr(_)) => prop_assert!(!valid),
            Err(LedgerFault::NewerProtocol(_)) => {}
            _ => prop_assert!(valid),
        }
    }
}
