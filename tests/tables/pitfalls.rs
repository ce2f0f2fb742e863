//! Faults that users reported against other extractors.

use firestellar::extract::{self, Error, Options, Table, TableSet};
use firestellar::ledger::Ledger;
use firestellar::stellar_xdr::*;

use crate::build::*;
use crate::{SAMPLE, decode, sample_tables, support};

#[test]
fn x1_an_event_has_one_row_and_none_of_a_failed_transaction_is_from_a_successful_call() {
    let (kept, undone) = (event(contract(7), [symbol("kept")], ()), event(contract(7), [symbol("undone")], ()));
    let copy = |event: &ContractEvent, in_successful_contract_call| DiagnosticEvent {
        in_successful_contract_call,
        event: event.clone(),
    };
    let diagnostics = vec![copy(&undone, false), copy(&kept, true)];
    for meta_version in [3, 4] {
        let succeeded = Tx { meta_version, diagnostics: diagnostics.clone(), ..Tx::call([kept.clone()]) };
        let ledger = Built::new(23, [succeeded, Tx { meta_version, ..Tx::trapped_call(diagnostics.clone()) }]);
        let events = ledger.tables().contract_events;
        let rows: Vec<_> = events
            .iter()
            .map(|row| (row.topic0_decoded.as_deref().unwrap(), row.event_stream, row.in_successful_contract_call))
            .collect();
        assert_eq!(
            rows,
            [
                ("kept", "operation", true),
                ("undone", "diagnostic", false),
                ("undone", "diagnostic", false),
                ("kept", "diagnostic", false)
            ]
        );
        let quiet = ledger.extract(&Options { diagnostic_events: false, ..Options::default() }).unwrap();
        assert_eq!(quiet.contract_events, events[..1]);
    }
    let of_failures: Vec<_> =
        sample_tables().flat_map(|tables| &tables.contract_events).filter(|row| !row.successful).collect();
    assert!(of_failures.len() > 100 && of_failures.iter().all(|row| !row.in_successful_contract_call));
}

#[test]
fn x2_the_fee_of_a_soroban_fee_bump_is_what_its_payer_lost_whatever_the_result_says() {
    let bumped = Tx {
        fee_bump_by: Some(3),
        meta_version: 3,
        fee_changes: update(balance(3, 1000), balance(3, 900)),
        changes_after: update(balance(3, 900), balance(3, 930)),
        ..Tx::call([])
    };
    let tables = Built::new(20, [bumped]).tables();
    let row = &tables.transactions[0];
    assert_eq!((row.fee_charged, tables.ledgers[0].total_fee_charged, row.fee_bump_fee), (70, 70, Some(5000)));
    assert_eq!([&row.fee_account, &row.source_account], [&account(3).to_string(), &account(1).to_string()]);
    assert_eq!(transfers(&tables), [("fee", Some(3), None, 100), ("fee", Some(3), None, -30)]);
}

#[test]
fn x3_the_refund_is_found_in_both_layouts() {
    let refund = update(balance(1, 9900), balance(1, 9940));
    let early =
        Built::new(22, [Tx { meta_version: 3, changes_after: refund.clone(), ..Tx::call([]) }, Tx::payment()]).tables();
    let late = Built::new(23, [Tx { late_fee_changes: refund, ..Tx::call([]) }, Tx::payment()]).tables();
    for (tables, amounts) in [(early, [100, 100, -40, 500]), (late, [100, 100, 500, -40])] {
        assert_eq!((tables.transactions[0].resource_fee_refund, tables.transactions[0].fee_charged), (Some(40), 60));
        assert_eq!(tables.token_transfers.iter().map(|row| row.amount).collect::<Vec<_>>(), amounts);
    }
}

#[test]
fn x4_a_signature_is_never_an_address() {
    let ledger = Ledger::parse(&SAMPLE[3].0[..], &support::standalone()).unwrap();
    let rows = extract::transactions(&ledger, &Options { raw_xdr: true, ..Options::default() }).unwrap();
    let (TransactionEnvelope::TxV0(TransactionV0Envelope { signatures, .. })
    | TransactionEnvelope::Tx(TransactionV1Envelope { signatures, .. })) =
        ledger.transactions().next().unwrap().envelope().decode().unwrap()
    else {
        panic!("a fee bump")
    };
    let expected: Vec<_> =
        signatures.iter().map(|signed| base64_simd::STANDARD.encode_to_string(&signed.signature[..])).collect();
    assert!(!expected.is_empty());
    assert_eq!(crate::json(rows[0].tx_signers.as_ref().unwrap()), serde_json::json!(expected));
}

#[test]
fn x5_a_row_that_cannot_be_made_fails_and_names_the_ledger_the_transaction_and_the_table() {
    let claim = OperationResultTr::ClaimClaimableBalance(ClaimClaimableBalanceResult::Success);
    let without_its_balance = Tx::new(OperationBody::ClaimClaimableBalance(Default::default()), claim);
    let without_results = Tx { result: TransactionResultResult::TxSuccess(VecM::default()), ..Tx::payment() };
    for (broken, cause) in
        [(without_its_balance, "lacks a change to its claimable balance"), (without_results, "has 0 results")]
    {
        let xdr = Built::new(23, [Tx::payment(), broken]).xdr();
        let LedgerCloseMeta::V2(meta) = decode(&xdr) else { panic!() };
        let hash = &meta.tx_processing[1].result.transaction_hash;
        let error = extract_unverified(&xdr, &Options::default()).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("ledger 1000, transaction {hash}, table operations: ")) && error.contains(cause),
            "{error}"
        );
    }
    let gone = Tx {
        changes: vec![LedgerEntryChange::Removed(balance(5, 0).to_key())],
        result: TransactionResultResult::TxInternalError,
        ..Tx::payment()
    };
    let error = Built::new(23, [gone]).extract(&Options::default()).unwrap_err();
    assert!(matches!(error, Error::Table { ledger: 1000, table: Table::Accounts, .. }), "{error}");
}

#[test]
fn x6_rows_are_the_same_on_any_number_of_threads() {
    for threads in [1, 3] {
        let ledgers = SAMPLE.iter().map(|(xdr, _)| &xdr[..]);
        let extract = || {
            extract::in_parallel(ledgers, &support::standalone(), TableSet::ALL, &Options::default())
                .collect::<Result<Vec<_>, _>>()
        };
        let tables = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(extract).unwrap();
        assert!(tables.iter().eq(sample_tables()));
    }
}

#[test]
fn x6_rows_do_not_depend_on_the_order_of_an_operations_changes() {
    let key = |change: &LedgerEntryChange| match change {
        LedgerEntryChange::Removed(key) => key.clone(),
        LedgerEntryChange::Created(entry)
        | LedgerEntryChange::Updated(entry)
        | LedgerEntryChange::State(entry)
        | LedgerEntryChange::Restored(entry) => entry.to_key(),
    };
    let (mut random, mut reordered) = (fastrand::Rng::with_seed(6), 0);
    for (xdr, tables) in SAMPLE.iter() {
        let mut shuffled = xdr.clone();
        let ledger = Ledger::parse(&xdr[..], &support::standalone()).unwrap();
        for operation in ledger
            .transactions()
            .flat_map(|transaction| transaction.operations())
            .filter(|operation| !operation.changes.is_empty())
        {
            // Entries interleave at random, and the changes to each keep their order.
            let changes: Vec<_> =
                operation.changes.iter().map(|change| (key(&change.decode().unwrap()), change.bytes())).collect();
            let mut turns: Vec<_> = changes.iter().map(|(key, _)| key.clone()).collect();
            random.shuffle(&mut turns);
            let (start, mut left) = (changes[0].1.as_ptr().addr() - xdr.as_ptr().addr(), changes);
            let bytes = turns
                .iter()
                .map(|turn| left.remove(left.iter().position(|(key, _)| key == turn).unwrap()).1)
                .collect::<Vec<_>>()
                .concat();
            shuffled[start..][..bytes.len()].copy_from_slice(&bytes);
        }
        reordered += usize::from(shuffled != *xdr);
        assert_eq!(&crate::tables_of(&shuffled, &support::standalone(), &Options::default()), tables);
    }
    assert!(reordered > 100);
}

#[test]
fn x7_a_restored_entry_is_live_also_when_it_is_updated_later() {
    let stored = |value: u32| data(symbol("key"), value);
    let restore = [LedgerEntryChange::Restored(stored(1)), LedgerEntryChange::Restored(ttl(&stored(1), 5000))];
    let restoring = |more: &[LedgerEntryChange]| Tx { changes: [&restore[..], more].concat(), ..Tx::call([]) };
    let cases = [
        (vec![restoring(&[])], "1"),
        (vec![restoring(&[LedgerEntryChange::Updated(stored(2))])], "2"),
        (vec![restoring(&[]), Tx { changes: update(stored(1), stored(3)), ..Tx::call([]) }], "3"),
    ];
    for (transactions, value) in cases {
        let tables = Built::new(23, transactions).tables();
        let rows: Vec<_> = tables
            .contract_data
            .iter()
            .map(|row| (row.deleted, row.ledger_entry_change, row.val_decoded.as_deref()))
            .collect();
        assert_eq!(rows, [(false, "restored", Some(value))]);
        let keys: Vec<_> = tables
            .restored_keys
            .iter()
            .map(|row| (&row.key_hash, row.live_until_ledger_seq, row.auto_restored))
            .collect();
        assert_eq!(keys, [(&tables.contract_data[0].ledger_key_hash, 5000, true)]);
    }
}
