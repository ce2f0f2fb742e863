//! The entry points and options.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use firestellar::extract::{self, Error, Options, Row, Table, TableSet, TradeRow};
use firestellar::ledger::Ledger;
use firestellar::network::KnownNetwork;

use crate::build::Built;
use crate::{SAMPLE, decode, sample_tables, support, tables_of};

const PASSPHRASE: &str = KnownNetwork::Standalone.passphrase();

#[test]
fn bytes_and_decoded_meta_give_the_same_tables() {
    for (xdr, tables) in SAMPLE.iter().step_by(10) {
        assert_eq!(&extract::all(xdr, PASSPHRASE).unwrap(), tables);
        assert_eq!(&extract::all_from_meta(&decode(xdr), PASSPHRASE).unwrap(), tables);
    }
}

#[test]
fn a_table_alone_is_that_table_among_the_rest() {
    for (xdr, all) in SAMPLE.iter() {
        let ledger = Ledger::parse(&xdr[..], &support::standalone()).unwrap();
        macro_rules! compare {
            ($($table:ident),+) => {
                let compared = [$(assert_eq!(extract::$table(&ledger, &Options::default()).unwrap(), all.$table)),+];
                assert_eq!(compared.len(), Table::ALL.len());
            };
        }
        compare! {
            ledgers, transactions, operations, effects, trades, accounts, trustlines, account_signers, native_balances,
            offers, claimable_balances, liquidity_pools, config_settings, ttl, contract_events, contract_data,
            contract_code, contract_creations, token_transfers, evicted_keys, restored_keys
        }
    }
}

#[test]
fn tables_that_are_not_chosen_stay_empty() {
    let wanted = TableSet::from([Table::Accounts, Table::Effects]);
    let ledger = Ledger::parse(&SAMPLE[0].0[..], &support::standalone()).unwrap();
    let tables = extract::tables(&ledger, wanted, &Options::default()).unwrap();
    assert_eq!(Table::ALL.into_iter().filter(|table| tables.row_count(*table) > 0).collect::<TableSet>(), wanted);
}

#[test]
fn a_table_answers_to_both_its_names() {
    for table in Table::ALL {
        assert_eq!(
            [table.name().parse(), table.bronze_name().parse(), format!(" {table} ").to_uppercase().parse()],
            [Ok(table), Ok(table), Ok(table)]
        );
    }
    assert_eq!("ledgers_row_v2".parse(), Ok(Table::Ledgers));
    assert!(
        "ledger"
            .parse::<Table>()
            .unwrap_err()
            .to_string()
            .starts_with(r#"there is no table "ledger"; the tables are ledgers, "#)
    );
}

#[test]
fn the_range_and_the_era_are_the_callers_to_set() {
    let stamps = |options: &Options| {
        let tables = tables_of(&SAMPLE[145].0, &support::standalone(), options);
        let (ledger, account) = (&tables.ledgers[0], &tables.accounts[0]);
        assert_eq!(
            (ledger.sequence, ledger.ledger_range, &ledger.era_id),
            (147, account.ledger_range, &account.era_id)
        );
        (ledger.ledger_range, ledger.era_id.as_deref().map(str::to_owned))
    };
    let by_64 = Options { ledger_range_size: NonZeroU32::new(64).unwrap(), ..Options::default() };
    assert_eq!([stamps(&Options::default()), stamps(&by_64)], [(0, None), (128, None)]);
    assert_eq!(
        stamps(&Options { ledger_range: Some(7), era_id: Some("p23".into()), ..by_64 }),
        (7, Some("p23".into()))
    );
}

#[test]
fn a_row_outlives_its_ledger_and_serializes_as_its_columns() {
    let xdr = SAMPLE.iter().find(|(_, tables)| !tables.trades.is_empty()).unwrap().0.clone();
    let row = std::thread::spawn(move || extract::all(&xdr, PASSPHRASE).unwrap().trades.remove(0)).join().unwrap();
    let text = serde_json::to_string(&row).unwrap();
    let places: Vec<_> =
        TradeRow::TABLE.columns().iter().map(|column| text.find(&format!(r#""{}":"#, column.name)).unwrap()).collect();
    assert!(places.is_sorted() && text.contains(r#""closed_at":"2014-07-02T12:00:25.000Z""#), "{text}");
}

#[test]
fn bad_input_is_an_error_that_names_its_cause() {
    let xdr = &SAMPLE[0].0;
    let error = |xdr, passphrase| extract::all(xdr, passphrase).unwrap_err().to_string();
    assert!(error(&xdr[..xdr.len() - 4], PASSPHRASE).starts_with("ledger 2: invalid XDR: the data is truncated"));
    assert!(
        error(xdr, KnownNetwork::Mainnet.passphrase()).starts_with("ledger 2: its transactions are from standalone")
    );
    let mut late = Built::new(23, []);
    late.header.scp_value.close_time.0 = u64::MAX;
    assert_eq!(late.extract(&Options::default()), Err(Error::CloseTime(1000)));
}

#[test]
fn a_bad_ledger_among_many_fails_in_its_place() {
    let ledgers = SAMPLE.iter().enumerate().map(|(position, (xdr, _))| if position == 100 { &xdr[..40] } else { xdr });
    let results: Vec<_> =
        extract::in_parallel(ledgers, &support::standalone(), TableSet::ALL, &Options::default()).collect();
    let expected = sample_tables().enumerate().map(|(position, tables)| (position != 100).then_some(tables));
    assert!(results.iter().map(|result| result.as_ref().ok()).eq(expected));
}

#[test]
fn a_panic_in_a_job_reaches_the_caller_and_does_not_pass_for_the_end() {
    /// Its size is asked for once, when the job is put together, and the job then asks for its bytes.
    struct Vanishing(AtomicUsize);
    impl AsRef<[u8]> for Vanishing {
        fn as_ref(&self) -> &[u8] {
            assert_eq!(self.0.fetch_add(1, Ordering::Relaxed), 0, "the bytes are gone");
            &[]
        }
    }
    let ledgers = [Vanishing(AtomicUsize::new(0))];
    let count = || extract::in_parallel(ledgers, &support::standalone(), TableSet::ALL, &Options::default()).count();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).panic_handler(drop).build().unwrap();
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pool.install(count))).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("the bytes are gone"));
}

#[test]
fn an_endless_supply_of_ledgers_is_read_only_a_little_ahead() {
    let read = Arc::new(AtomicUsize::new(0));
    let counter = read.clone();
    let ledgers = std::iter::repeat(&SAMPLE[0].0[..]).inspect(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    let results = extract::in_parallel(ledgers, &support::standalone(), Table::Ledgers.into(), &Options::default());
    assert_eq!(results.take(50).filter(Result::is_ok).count(), 50);
    assert!((read.load(Ordering::Relaxed) - 50) * SAMPLE[0].0.len() < rayon::current_num_threads() << 20);
}
