//! Whatever can be put on chain is data, and whatever else still validates is at worst an error.

use firestellar::extract::{self, Options, Table};
use firestellar::ledger::xdr::MAX_NESTING;
use firestellar::ledger::{Checks, Ledger};
use firestellar::stellar_xdr::*;

use crate::build::*;
use crate::{SAMPLE, support};

#[test]
fn a_malformed_token_event_is_an_event_and_no_transfer() {
    let transfer = || symbol("transfer");
    let amount_of = |value: ScVal| map_of([(symbol("amount"), value)]);
    let events = [
        event(contract(7), [], 1i128),
        event(contract(7), [transfer()], 1i128),
        event(contract(7), [transfer(), holder(2)], 1i128),
        event(contract(7), [transfer(), holder(2), string("x"), holder(3)], 1i128),
        event(contract(7), [string("transfer"), holder(2), holder(3)], 1i128),
        event(contract(7), [transfer(), holder(2), holder(3)], 1u128),
        event(contract(7), [transfer(), holder(2), holder(3)], ScVal::Map(None)),
        event(contract(7), [transfer(), holder(2), holder(3)], amount_of(1u32.into())),
        event(contract(7), [symbol("mint"), ().into()], 1i128),
        event(contract_of(Asset::Native), [symbol("fee"), holder(2)], 1i128),
        ContractEvent { contract_id: None, ..event(contract(7), [symbol("burn"), holder(2)], 1i128) },
        ContractEvent { type_: ContractEventType::System, ..event(contract(7), [symbol("burn"), holder(2)], 1i128) },
    ];
    let tables = Built::new(23, [Tx::call(events.clone())]).tables();
    assert_eq!((tables.contract_events.len(), transfers(&tables)), (events.len(), vec![("fee", Some(1), None, 100)]));
}

#[test]
fn a_contract_cannot_pass_for_an_asset() {
    let names = [
        usd_name().into_bytes(),
        b"native".into(),
        b":".into(),
        b"\xff:\xff".into(),
        format!("THIRTEENCHARS:{}", account(9)).into(),
    ];
    let data = map_of([
        (symbol("amount"), i128::MAX.into()),
        (symbol("to_muxed_id"), true.into()),
        (symbol("unknown"), ().into()),
    ]);
    let events = names
        .clone()
        .map(|name| event(contract(7), [symbol("transfer"), holder(9), holder(2), string(name)], data.clone()));
    let tables = Built::new(23, [Tx::call(events)]).tables();
    assert_eq!((tables.token_transfers.len(), tables.effects.len()), (names.len() + 1, 0));
    for row in &tables.token_transfers[1..] {
        assert_eq!(
            (row.event_type, row.asset.kind(), row.amount, row.to_muxed_type),
            ("transfer", "custom", i128::MAX, None)
        );
        let row = serde_json::to_value(row).unwrap();
        assert_eq!((&row["amount"], &row["amount_raw"]), (&serde_json::Value::Null, &i128::MAX.to_string().into()));
    }
}

#[test]
fn the_deepest_values_fit_an_ordinary_thread() {
    let depth = MAX_NESTING as usize - 1;
    let wrappers: [fn(ScVal) -> ScVal; 3] =
        [|inner| vec_of([inner]), |inner| map_of([(().into(), inner)]), |inner| map_of([(inner, ().into())])];
    let build = move || {
        let values = wrappers.map(|wrap| (0..depth).fold(ScVal::Void, |inner, _| wrap(inner)));
        let predicate =
            (0..depth).fold(ClaimPredicate::Unconditional, |inner, _| ClaimPredicate::Not(Some(Box::new(inner))));
        let claimants = list([Claimant::ClaimantTypeV0(ClaimantV0 { destination: account(2), predicate })]);
        let balance =
            entry(LedgerEntryData::ClaimableBalance(ClaimableBalanceEntry { claimants, ..Default::default() }));
        let changes = values
            .iter()
            .map(|value| data(value.clone(), value.clone()))
            .chain([balance])
            .map(LedgerEntryChange::Created)
            .collect();
        Built::new(23, [Tx { changes, ..Tx::call(values.map(|value| event(contract(7), [value.clone()], value))) }])
            .xdr()
    };
    // Only building them needs a large stack.
    let xdr = std::thread::Builder::new().stack_size(256 << 20).spawn(build).unwrap().join().unwrap();
    let tables = extract_unverified(&xdr, &Options::default()).unwrap();
    assert_eq!(tables.contract_events[0].data_decoded, format!("{}null{}", "[".repeat(depth), "]".repeat(depth)));
    assert_eq!((tables.contract_events.len(), tables.contract_data.len()), (3, 3));
    assert_eq!(tables.claimable_balances[0].claimants.matches("not").count(), depth);
}

#[test]
fn huge_values_are_whole() {
    let members = map_of((0..20_000u32).map(|_| (symbol("same"), ScVal::Void)));
    let tables = Built::new(23, [Tx::call([event(contract(7), [string(vec![0xff; 1 << 18])], members)])]).tables();
    assert_eq!(tables.contract_events[0].topic0_decoded.as_ref().unwrap(), &r"\xff".repeat(1 << 18));
    assert_eq!(crate::json(&tables.contract_events[0].data_decoded)["entries"].as_object().unwrap().len(), 20_000);
}

#[test]
fn mutated_ledgers_that_still_validate_go_through_every_table() {
    mutate_sample(3, 4000);
}

mod long {
    #[test]
    #[ignore = "takes minutes"]
    fn mutated_ledgers_that_still_validate_go_through_every_table() {
        super::mutate_sample(4, 100_000);
    }
}

/// Overwrites words and amounts at random with values that are likely to be valid and extreme.
fn mutate_sample(seed: u64, rounds: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let busy: Vec<_> = SAMPLE
        .iter()
        .filter(|(xdr, tables)| !tables.transactions.is_empty() && xdr.len() < 30_000)
        .map(|(xdr, _)| xdr)
        .collect();
    let (mut extracted, mut refused) = (0, 0);
    for round in 0..rounds {
        let original = busy[round % busy.len()];
        let mut xdr = original.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..xdr.len() / 4 - 1) * 4;
            match random.u8(..4) {
                0 => {
                    xdr[at..at + 8].copy_from_slice(&random.choice([i64::MIN, i64::MAX, -1, 0]).unwrap().to_be_bytes())
                }
                1 => xdr[at + random.usize(..4)] = random.u8(..),
                _ => xdr[at..at + 4].copy_from_slice(&random.i32(-2..10).to_be_bytes()),
            }
        }
        rehash_envelopes(original, &mut xdr);
        let Ok(ledger) = Ledger::parse_with(&xdr[..], Some(&support::standalone()), Checks::Structure) else {
            continue;
        };
        let options =
            Options { raw_xdr: random.bool(), transfers_from_operations: random.bool(), ..Options::default() };
        if extract::tables(&ledger, extract::TableSet::ALL, &options).is_ok() {
            extracted += 1;
            continue;
        }
        // One table's error hides the tables after it.
        refused += 1;
        for error in Table::ALL.into_iter().filter_map(|table| extract::tables(&ledger, table.into(), &options).err()) {
            assert!(error.to_string().starts_with(&format!("ledger {}", ledger.sequence())), "{error}");
        }
    }
    assert!(extracted > rounds / 10 && refused > rounds / 200, "{extracted} extracted, {refused} refused");
}

/// Without this, no ledger with a changed envelope would validate: results find their envelopes by hash.
fn rehash_envelopes(original: &[u8], mutated: &mut [u8]) {
    let place = |part: &[u8]| part.as_ptr().addr() - original.as_ptr().addr();
    let ledger = Ledger::parse_with(original, Some(&support::standalone()), Checks::Structure).unwrap();
    for transaction in ledger.transactions() {
        let before = transaction.envelope().bytes();
        let after = &mutated[place(before)..][..before.len()];
        if before != after
            && let Ok(envelope) = TransactionEnvelope::from_xdr(after, Limits::len(after.len()))
        {
            let result = place(transaction.result().bytes());
            mutated[result - 32..result].copy_from_slice(&envelope.hash(*ledger.network().id()).unwrap());
        }
    }
}
