//! The rules that no recorded ledger shows, each on a constructed one.

use firestellar::extract::Options;
use firestellar::stellar_xdr::*;
use serde_json::json;

use crate::build::*;

const FEE: (&str, Option<u8>, Option<u8>, i128) = ("fee", Some(1), None, 100);

#[test]
fn every_kind_of_consensus_value_gives_its_time_and_proposer() {
    let lc_value_signature = LedgerCloseValueSignature {
        node_id: NodeId(account(5).0),
        signature: Signature(vec![1, 2, 3].try_into().unwrap()),
    };
    let (signed, close_time_ms) = (|| lc_value_signature.clone(), || TimePointMs(1_700_000_000_250));
    for kind in StellarValueType::VARIANTS {
        let (ext, millis) = match kind {
            StellarValueType::Basic => (StellarValueExt::Basic, "000"),
            StellarValueType::Signed => (StellarValueExt::Signed(signed()), "000"),
            StellarValueType::EmptyTxSet => (
                StellarValueExt::EmptyTxSet(StellarValueProposedValue {
                    lc_value_signature: signed(),
                    ..Default::default()
                }),
                "000",
            ),
            StellarValueType::SignedMs => (
                StellarValueExt::SignedMs(StellarValueSignedMsValue {
                    close_time_ms: close_time_ms(),
                    lc_value_signature: signed(),
                }),
                "250",
            ),
            StellarValueType::EmptyTxSetMs => {
                let value = StellarValueProposedMsValue {
                    close_time_ms: close_time_ms(),
                    lc_value_signature: signed(),
                    ..Default::default()
                };
                (StellarValueExt::EmptyTxSetMs(value), "250")
            }
        };
        let mut ledger = Built::new(30, []);
        ledger.header.scp_value = StellarValue { close_time: TimePoint(1_700_000_000), ext, ..Default::default() };
        let row = ledger.tables().ledgers.remove(0);
        assert_eq!(row.closed_at.to_string(), format!("2023-11-14T22:13:20.{millis}Z"));
        let proposer = (kind != StellarValueType::Basic).then(|| (account(5).to_string(), "AQID"));
        assert_eq!(row.node_id.map(|id| id.to_string()).zip(row.signature.as_deref()), proposer);
    }
}

#[test]
fn the_state_size_is_passed_on_in_both_versions_that_have_it() {
    let size = |protocol| {
        let row = Built::new(protocol, []).tables().ledgers.remove(0);
        (row.bucket_list_size, row.live_soroban_state_size, row.evicted_keys_count)
    };
    assert_eq!(
        [19, 22, 23].map(size),
        [(None, None, None), (Some(4096), Some(4096), Some(0)), (Some(4096), Some(4096), Some(0))]
    );
}

#[test]
fn the_changes_of_an_internal_error_count_only_after_protocol_12() {
    let failed = Tx { result: TransactionResultResult::TxInternalError, meta_version: 2, ..Tx::payment() };
    let balances = |protocol| {
        Built::new(protocol, [failed.clone()]).tables().accounts.iter().map(|row| row.balance).collect::<Vec<_>>()
    };
    assert_eq!((balances(12), balances(13)), (vec![9900], vec![9400, 500]));
    let tables = Built::new(12, [failed]).tables();
    assert_eq!((transfers(&tables), tables.effects.len()), (vec![FEE], 0));
}

#[test]
fn a_fee_of_nothing_has_no_row() {
    let tables =
        Built::new(9, [Tx { fee_changes: update(balance(1, 9900), balance(1, 9900)), ..Tx::payment() }]).tables();
    assert_eq!(transfers(&tables), [("transfer", Some(1), Some(2), 500)]);
    assert_eq!(tables.transactions[0].fee_charged, 0);
}

#[test]
fn xlm_created_or_destroyed_before_protocol_8_is_minted_or_burnt() {
    let ending_with = |protocol, left| {
        let changes = [update(balance(1, 9900), balance(1, left)), update(balance(2, 0), balance(2, 500))].concat();
        transfers(&Built::new(protocol, [Tx { changes, ..Tx::payment() }]).tables())
    };
    let payment = ("transfer", Some(1), Some(2), 500);
    assert_eq!(ending_with(7, 9900), [FEE, ("mint", None, Some(1), 500), payment]);
    assert_eq!(ending_with(7, 9000), [FEE, payment, ("burn", Some(1), None, 400)]);
    assert_eq!(ending_with(7, 9400), [FEE, payment]);
}

#[test]
fn a_trade_with_one_amount_of_zero_is_kept_and_one_with_two_leaves_a_gap() {
    let atom = |offer_id, amount_sold| {
        ClaimAtom::OrderBook(ClaimOfferAtom {
            seller_id: account(2),
            offer_id,
            asset_sold: usd(),
            amount_sold,
            ..Default::default()
        })
    };
    let offer = entry(LedgerEntryData::Offer(OfferEntry {
        seller_id: account(2),
        offer_id: 8,
        price: Price { n: 1, d: 9 },
        ..Default::default()
    }));
    let result = ManageOfferSuccessResult {
        offers_claimed: list([atom(7, 0), atom(8, 3)]),
        offer: ManageOfferSuccessResultOffer::Deleted,
    };
    let crossing = Tx {
        changes: vec![LedgerEntryChange::State(offer.clone()), LedgerEntryChange::Removed(offer.to_key())],
        ..Tx::new(
            OperationBody::ManageSellOffer(Default::default()),
            OperationResultTr::ManageSellOffer(ManageSellOfferResult::Success(result)),
        )
    };
    let tables = Built::new(9, [crossing]).tables();
    let trades: Vec<_> =
        tables.trades.iter().map(|row| (row.trade_index, row.price.as_str(), row.price_n, row.price_d)).collect();
    assert_eq!(trades, [(1, "0/3", 1, 9)]);
    assert_eq!(tables.token_transfers.iter().map(|row| row.amount).collect::<Vec<_>>(), [100, 0, 0, 0, 3]);
}

#[test]
fn ledger_meta_v1_has_evictions_too() {
    let stored = data(symbol("key"), 1u32);
    let tables = Built { evicted: vec![ttl(&stored, 0).to_key(), stored.to_key()], ..Built::new(21, []) }.tables();
    let keys: Vec<_> = tables.evicted_keys.iter().map(|row| (row.entry_type, row.key_type, row.durability)).collect();
    assert_eq!(keys, [("contract_data", Some("symbol"), Some("persistent")), ("ttl", None, None)]);
    assert_eq!(tables.evicted_keys[0].key_hash, tables.evicted_keys[1].key_hash);
    let (data, ttl) = (&tables.contract_data[0], &tables.ttl[0]);
    assert_eq!(
        (data.deleted, data.ledger_entry_change, &data.val_decoded, data.key_decoded.as_str()),
        (true, "evicted", &None, r#""key""#)
    );
    assert_eq!((ttl.deleted, ttl.ledger_entry_change, ttl.live_until_ledger_seq), (true, "evicted", None));
}

#[test]
fn a_restore_before_protocol_23_is_found_by_its_ttl() {
    let (archived, live) = (data(symbol("archived"), ()), data(symbol("live"), ()));
    let mut soroban = SorobanTransactionData::default();
    soroban.resources.footprint.read_write = list([live.to_key(), archived.to_key()]);
    let restore = Tx {
        soroban: Some(soroban),
        meta_version: 3,
        changes: update(ttl(&archived, 10), ttl(&archived, 5000)),
        ..Tx::new(
            OperationBody::RestoreFootprint(Default::default()),
            OperationResultTr::RestoreFootprint(RestoreFootprintResult::Success),
        )
    };
    let tables = Built::new(21, [restore]).tables();
    let restored: Vec<_> =
        tables.restored_keys.iter().map(|row| (&row.key_hash, row.live_until_ledger_seq, row.auto_restored)).collect();
    assert_eq!(restored, [(&tables.ttl[0].key_hash, 5000, false)]);
}

#[test]
fn the_longest_of_several_extensions_holds() {
    let stored = data(symbol("key"), ());
    let extend = |until| Tx { changes: update(ttl(&stored, 1500), ttl(&stored, until)), ..Tx::call([]) };
    let row = Built::new(23, [extend(3000), extend(2000)]).tables().ttl.remove(0);
    assert_eq!((row.live_until_ledger_seq, row.ttl_remaining, row.expired), (Some(3000), Some(2000), Some(false)));
}

#[test]
fn the_older_events_of_an_asset_contract_give_the_same_rows_as_unified_ones() {
    let emit = |name, parties: &[u8]| {
        let topics = [symbol(name)].into_iter().chain(parties.iter().copied().map(holder)).chain([string(usd_name())]);
        event(contract_of(usd()), topics, 5i128)
    };
    let older = [
        emit("transfer", &[9, 2]),
        emit("transfer", &[2, 9]),
        emit("mint", &[8, 3]),
        emit("clawback", &[8, 3]),
        emit("transfer", &[9, 9]),
    ];
    let unified =
        [emit("mint", &[2]), emit("burn", &[2]), emit("mint", &[3]), emit("clawback", &[3]), emit("transfer", &[9, 9])];
    let older = Built::new(22, [Tx { meta_version: 3, ..Tx::call(older) }]).tables();
    let expected = [
        FEE,
        ("mint", None, Some(2), 5),
        ("burn", Some(2), None, 5),
        ("mint", None, Some(3), 5),
        ("clawback", Some(3), None, 5),
        ("transfer", Some(9), Some(9), 5),
    ];
    assert_eq!(transfers(&older), expected);
    assert_eq!(older.token_transfers[1].asset.name(), Some(&*usd_name()));
    let unified = Built::new(23, [Tx::call(unified)]).tables();
    assert_eq!((older.token_transfers, older.effects), (unified.token_transfers, unified.effects));
}

#[test]
fn a_muxed_party_is_reduced_to_its_base() {
    let from = ScAddress::MuxedAccount(MuxedEd25519Account { id: 5, ed25519: Uint256([2; 32]) });
    let to = ScAddress::MuxedContract(MuxedContract { id: 6, contract_id: contract(3) });
    let topics = [symbol("transfer"), ScVal::Address(from.clone()), ScVal::Address(to.clone())];
    let tables = Built::new(30, [Tx::call([event(contract(7), topics, -1i128)])]).tables();
    let (transfer, event) = (&tables.token_transfers[1], &tables.contract_events[0]);
    assert_eq!(transfer.from.as_deref(), Some(&*account(2).to_string()));
    assert_eq!(transfer.to.as_deref(), Some(&*contract(3).to_string()));
    assert_eq!((transfer.asset.kind(), transfer.asset.name(), transfer.amount), ("custom", None, -1));
    assert_eq!(
        [&event.topic1_decoded, &event.topic2_decoded].map(|topic| topic.as_deref().unwrap()),
        [from.to_string(), to.to_string()]
    );
    assert!(to.to_string().starts_with('W'));
}

#[test]
fn a_failed_call_reports_its_last_error() {
    let error = |error| diagnostic(None, [symbol("error"), ScVal::Error(error)], false);
    let events = vec![
        error(ScError::WasmVm(ScErrorCode::InvalidAction)),
        error(ScError::Contract(12)),
        diagnostic(None, [symbol("core_metrics")], false),
    ];
    let row = Built::new(23, [Tx::trapped_call(events)]).tables().transactions.remove(0);
    assert_eq!((row.contract_error_type, row.contract_error_code), (Some("contract"), Some(12)));
}

#[test]
fn the_raw_columns_hold_xdr_and_only_on_request() {
    let mut soroban = SorobanTransactionData { resource_fee: 70, ..Default::default() };
    soroban.resources = SorobanResources {
        instructions: 9,
        footprint: LedgerFootprint { read_only: list([data(symbol("a"), ()).to_key()]), ..Default::default() },
        ..Default::default()
    };
    let ledger = Built::new(23, [Tx { soroban: Some(soroban.clone()), ..Tx::call([]) }]);
    let row = ledger.extract(&Options { raw_xdr: true, ..Options::default() }).unwrap().transactions.remove(0);
    assert_eq!(row.soroban_data_resources.unwrap(), base64_simd::STANDARD.encode_to_string(xdr(&soroban.resources)));
    assert_eq!(
        (row.soroban_data_size_bytes, row.soroban_footprint_read_entries),
        (Some(xdr(&soroban).len() as u32), Some(1))
    );
    let row = ledger.tables().transactions.remove(0);
    assert_eq!(
        [row.tx_envelope, row.tx_result, row.tx_meta, row.tx_fee_meta, row.soroban_data_resources, row.tx_signers],
        [const { None }; 6]
    );
}

#[test]
fn the_call_graph_survives_a_call_that_never_returns() {
    let call = |from, to: u8, name, succeeds| {
        diagnostic(
            from,
            [symbol("fn_call"), ScVal::Bytes(ScBytes(vec![to; 32].try_into().unwrap())), symbol(name)],
            succeeds,
        )
    };
    let returns = |from| diagnostic(Some(from), [symbol("fn_return"), symbol("any")], true);
    let mut forged = call(Some(7), 6, "forged", false);
    forged.event.type_ = ContractEventType::Contract;
    let diagnostics = vec![
        call(None, 7, "top", true),
        call(Some(7), 2, "fails", false),
        call(Some(2), 3, "deeper", false),
        forged,
        call(Some(7), 4, "works", true),
        returns(4),
        returns(7),
    ];
    let row = Built::new(23, [Tx { diagnostics, ..Tx::call([]) }]).tables().operations.remove(0);
    let listed = |from: u8, to: u8, function, depth, order, successful| {
        json!({"from_contract": contract(from).to_string(), "to_contract": contract(to).to_string(),
            "function": function, "arguments": null, "call_depth": depth, "execution_order": order,
            "successful": successful})
    };
    let expected = json!([
        listed(7, 2, "fails", 1, 0, false),
        listed(2, 3, "deeper", 2, 1, false),
        listed(7, 4, "works", 1, 2, true)
    ]);
    assert_eq!((crate::json(&row.contract_calls_json.unwrap()), row.max_call_depth), (expected, Some(2)));
    let mut callees = [2, 3, 4, 7].map(|seed| contract(seed).to_string());
    callees.sort();
    assert_eq!(row.contracts_involved.unwrap(), callees);

    let row = Built::new(23, [Tx::call([])]).tables().operations.remove(0);
    assert_eq!((row.contract_calls_json, row.contracts_involved, row.max_call_depth), (None, None, None));
}

#[test]
fn a_signer_that_comes_and_goes_has_a_deleted_row() {
    let with_signers = |seeds: &[u8]| {
        let signers =
            list(seeds.iter().map(|&seed| Signer { key: SignerKey::HashX(Uint256([seed; 32])), weight: seed.into() }));
        entry(LedgerEntryData::Account(AccountEntry { account_id: account(2), signers, ..Default::default() }))
    };
    let step =
        |before: &[u8], after: &[u8]| Tx { changes: update(with_signers(before), with_signers(after)), ..Tx::call([]) };
    let tables = Built::new(23, [step(&[1, 2], &[1, 2, 3]), step(&[1, 2, 3], &[2, 4])]).tables();
    let rows: Vec<_> =
        tables.account_signers.iter().map(|row| (row.weight, row.ledger_entry_change, row.deleted)).collect();
    assert_eq!(rows, [(1, "removed", true), (2, "updated", false), (3, "removed", true), (4, "created", false)]);
}

#[test]
fn predicates_have_dates_only_where_rfc_3339_has() {
    use ClaimPredicate::*;
    let predicate = And(list([
        Or(list([BeforeAbsoluteTime(253_402_300_799), BeforeAbsoluteTime(253_402_300_800)])),
        Not(Some(Box::new(BeforeRelativeTime(60)))),
    ]));
    let claimants = list([Claimant::ClaimantTypeV0(ClaimantV0 { destination: account(2), predicate })]);
    let created = entry(LedgerEntryData::ClaimableBalance(ClaimableBalanceEntry { claimants, ..Default::default() }));
    let tables = Built::new(23, [Tx { changes: vec![LedgerEntryChange::Created(created)], ..Tx::call([]) }]).tables();
    let last = json!({"abs_before": "9999-12-31T23:59:59Z", "abs_before_epoch": "253402300799"});
    let predicate =
        json!({"and": [{"or": [last, {"abs_before_epoch": "253402300800"}]}, {"not": {"rel_before": "60"}}]});
    let expected = json!([{"destination": account(2).to_string(), "predicate": predicate}]);
    assert_eq!(crate::json(&tables.claimable_balances[0].claimants), expected);
}
