//! What must hold for any ledger. The other side of each equation comes from `stellar-xdr`, not from our views.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use firestellar::extract::{self, Cell, ColumnType, Options, Table, Tables, Visitor};
use firestellar::ledger::{Ledger, List};
use firestellar::network::Network;
use firestellar::stellar_xdr::*;
use rayon::prelude::*;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use crate::{json, support, tables_of};

#[test]
fn hold_on_the_sample() {
    check_chain(&support::sample(), &support::standalone(), "the sample");
}

#[test]
#[ignore = "needs ../shared"]
fn hold_on_every_shared_ledger() {
    let check = |(path, network): (std::path::PathBuf, Network)| {
        let ledgers = support::read_ledgers(&path);
        check_chain(&ledgers, &network, path.to_str().unwrap());
        ledgers.len()
    };
    assert_eq!(support::shared_ledger_files().into_par_iter().map(check).sum::<usize>(), 16_149);
}

#[test]
#[ignore = "needs ../shared"]
fn a_history_gives_the_same_tables_with_and_without_unified_events() {
    let [events, plain] = ["events", "plain"]
        .map(|name| support::read_ledgers(&support::shared(&format!("ledgers/standalone/{name}.xdr.zst"))));
    assert_eq!((events.len(), plain.len()), (329, 329));
    for (events, plain) in events.iter().zip(&plain) {
        let [events, plain] = [events, plain]
            .map(|xdr| without_traces_of_events(tables_of(xdr, &support::standalone(), &Options::default())));
        assert_eq!(events.token_transfers, plain.token_transfers);
        let [events, plain] = [events, plain].map(|tables| serde_json::to_value(tables).unwrap());
        Table::ALL.iter().for_each(|table| assert_eq!(events[table.name()], plain[table.name()], "{table}"));
    }
}

/// Clears what depends on which events and which parts of the meta a node is set to emit.
fn without_traces_of_events(mut tables: Tables) -> Tables {
    tables.contract_events.clear();
    (tables.ledgers[0].contract_events_count, tables.ledgers[0].soroban_fee_write1kb) = (0, None);
    for row in &mut tables.transactions {
        (row.contract_error_type, row.contract_error_code, row.rent_fee_charged) = (None, None, None);
    }
    for row in &mut tables.operations {
        (row.contract_calls_json, row.contracts_involved, row.max_call_depth) = (None, None, None);
    }
    tables
}

fn check_chain(ledgers: &[Vec<u8>], network: &Network, name: &str) {
    let (mut state, mut fee_pool) = (HashMap::new(), None);
    for xdr in ledgers {
        let ledger = Ledger::parse(&xdr[..], network).unwrap();
        let at = format!("{name}, ledger {}", ledger.sequence());
        let tables = extract::tables(&ledger, extract::TableSet::ALL, &Options::default())
            .unwrap_or_else(|error| panic!("{at}: {error}"));
        cells_fit_their_columns(&tables, &at);
        tables_agree(&tables, &at);
        fees_add_up(&ledger, &tables, &mut fee_pool, &at);
        transfers_add_up_to_balance_changes(&ledger, &tables, &at);
        state_carries_over(&ledger, &tables, &mut state, &at);
        let options = Options { transfers_from_operations: true, ..Options::default() };
        assert_eq!(extract::token_transfers(&ledger, &options).unwrap(), tables.token_transfers, "{at}");
    }
}

struct CellCheck<'a> {
    table: Table,
    at: &'a str,
    key: Vec<String>,
    keys: HashSet<Vec<String>>,
    decimal: Option<i128>,
    next: usize,
    /// Texts that were found valid already.
    valid: &'a mut HashSet<(ColumnType, String)>,
}

impl Visitor for CellCheck<'_> {
    fn cell(&mut self, position: usize, cell: Cell<'_>) {
        let column = &self.table.columns()[position];
        assert_eq!(position, self.next);
        self.next += 1;
        let fits = match (column.kind, cell) {
            (_, Cell::Null) => column.nullable,
            (ColumnType::Bool, Cell::Bool(_))
            | (ColumnType::I32, Cell::I32(_))
            | (ColumnType::U32, Cell::U32(_))
            | (ColumnType::I64 | ColumnType::Amount, Cell::I64(_))
            | (ColumnType::U64, Cell::U64(_))
            | (ColumnType::Time, Cell::Time(_))
            | (ColumnType::List, Cell::List(_)) => true,
            (ColumnType::Decimal, Cell::Decimal(value)) => self.decimal.replace(value).is_none(),
            (ColumnType::Digits, Cell::Text(digits)) => {
                let value: i128 = digits.parse().unwrap();
                self.decimal.take() == Some(value).filter(|value| value.unsigned_abs() < 10u128.pow(38))
            }
            (kind, Cell::Text(text)) => !self.valid.insert((kind, text.to_owned())) || is_valid(kind, text),
            _ => false,
        };
        assert!(fits, "{}: {}.{} holds {cell:?}", self.at, self.table, column.name);
        if self.table.key().contains(&column.name) {
            self.key.push(if let Cell::Text(text) = cell { text.to_owned() } else { format!("{cell:?}") });
        }
    }

    fn end_row(&mut self) {
        assert_eq!(
            (std::mem::take(&mut self.next), self.key.len()),
            (self.table.columns().len(), self.table.key().len())
        );
        assert!(self.keys.insert(std::mem::take(&mut self.key)), "{}: a key of {} repeats", self.at, self.table);
    }
}

fn is_valid(kind: ColumnType, text: &str) -> bool {
    match kind {
        ColumnType::Address => stellar_strkey::Strkey::from_string(text).is_ok(),
        ColumnType::Hex => {
            matches!(text.len(), 64 | 72) && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        }
        ColumnType::Base64 => base64_simd::STANDARD.check(text.as_bytes()).is_ok(),
        ColumnType::Enum => {
            !text.is_empty() && text.bytes().all(|letter| matches!(letter, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        }
        ColumnType::String => !text.is_empty(),
        ColumnType::Text => !text.contains('\0'),
        ColumnType::Json => serde_json::from_str::<IgnoredAny>(text).is_ok(),
        _ => false,
    }
}

pub(crate) fn cells_fit_their_columns(tables: &Tables, at: &str) {
    let valid = &mut HashSet::new();
    for table in Table::ALL {
        tables.visit(
            table,
            &mut CellCheck { table, at, key: Vec::new(), keys: HashSet::new(), decimal: None, next: 0, valid },
        );
    }
}

fn tables_agree(tables: &Tables, at: &str) {
    let ledger = &tables.ledgers[0];
    let successful: BTreeSet<_> =
        tables.operations.iter().filter(|row| row.transaction_successful).map(|row| row.operation_id).collect();
    let operation_events = tables.contract_events.iter().filter(|row| row.event_stream == "operation");
    let counted = [
        tables.transactions.len(),
        tables.operations.len(),
        successful.len(),
        operation_events.clone().count(),
        tables.evicted_keys.len(),
    ];
    let stated = [
        ledger.transaction_count,
        ledger.tx_set_operation_count,
        ledger.operation_count,
        ledger.contract_events_count,
        ledger.evicted_keys_count.unwrap_or(0),
    ];
    assert_eq!(counted, stated.map(|count| count as usize), "{at}");

    assert!(
        tables.transactions.is_sorted_by_key(|row| row.transaction_id)
            && tables.operations.is_sorted_by_key(|row| row.operation_id),
        "{at}"
    );
    assert!(tables.effects.is_sorted_by_key(|row| (row.operation_id, row.effect_index)), "{at}");
    assert!(
        tables.ttl.is_sorted_by_key(|row| &row.key_hash)
            && tables.liquidity_pools.is_sorted_by_key(|row| &row.liquidity_pool_id),
        "{at}"
    );
    assert!(tables.accounts.is_sorted_by_key(|row| row.account_id.parse::<AccountId>().unwrap()), "{at}");

    let mut parents = (tables.effects.iter().map(|row| row.operation_id))
        .chain(tables.trades.iter().map(|row| row.operation_id))
        .chain(tables.contract_creations.iter().map(|row| row.operation_id))
        .chain(tables.restored_keys.iter().map(|row| row.operation_id))
        .chain(tables.token_transfers.iter().filter_map(|row| row.operation_id))
        .chain(operation_events.filter_map(|row| row.operation_id));
    assert!(parents.all(|id| successful.contains(&id)), "{at}");

    // `Value` sorts the members of an object.
    for details in tables.effects.iter().filter_map(|row| row.details_json.as_ref()) {
        assert_eq!(*details, json(details).to_string(), "{at}");
    }

    let effects = |kind| tables.effects.iter().filter(|row| row.effect_type == kind).count();
    let trades = |kind| tables.trades.iter().filter(|row| row.trade_type == kind).count();
    assert_eq!((effects(33), effects(92)), (2 * trades("orderbook"), trades("liquidity_pool")), "{at}");
    let moved: HashSet<_> =
        tables.token_transfers.iter().map(|row| (row.operation_id, &row.asset, row.amount)).collect();
    for trade in &tables.trades {
        let sides = [(&trade.selling_asset, trade.selling_amount), (&trade.buying_asset, trade.buying_amount)];
        assert!(
            sides.iter().all(|&(asset, amount)| moved.contains(&(Some(trade.operation_id), asset, amount.into()))),
            "{at}"
        );
    }

    let balances = tables.native_balances.iter().map(|row| (&row.account_id, row.balance, row.deleted));
    assert!(tables.accounts.iter().map(|row| (&row.account_id, row.balance, row.deleted)).eq(balances), "{at}");
    let mut listed = BTreeSet::new();
    for account in tables.accounts.iter().filter(|row| !row.deleted) {
        for signer in json(account.signers.as_deref().unwrap_or("[]")).as_array().unwrap() {
            listed.insert((
                account.account_id.to_string(),
                signer["key"].as_str().unwrap().to_owned(),
                signer["weight"].as_u64().unwrap(),
            ));
        }
    }
    let live = tables.account_signers.iter().filter(|row| !row.deleted);
    assert_eq!(
        listed,
        live.map(|row| (row.account_id.to_string(), row.signer.to_string(), row.weight.into())).collect(),
        "{at}"
    );

    for created in &tables.contract_creations {
        let mut instances =
            tables.contract_data.iter().filter(|row| row.contract_key_type == "ledger_key_contract_instance");
        assert!(instances.any(|row| row.contract_id == created.contract_id), "{at}");
    }
    let evicted: HashSet<_> = (tables.ttl.iter().map(|row| ("ttl", &*row.key_hash, row.ledger_entry_change)))
        .chain(tables.contract_data.iter().map(|row| ("contract_data", &*row.ledger_key_hash, row.ledger_entry_change)))
        .chain(tables.contract_code.iter().map(|row| ("contract_code", &*row.ledger_key_hash, row.ledger_entry_change)))
        .collect();
    let mut keys = tables.evicted_keys.iter().filter(|row| row.key_type != Some("ledger_key_nonce"));
    assert!(keys.all(|row| evicted.contains(&(row.entry_type, &*row.key_hash, "evicted"))), "{at}");
    assert!(tables.restored_keys.iter().all(|key| tables.ttl.iter().any(|row| row.key_hash == key.key_hash)), "{at}");
}

fn fees_add_up(ledger: &Ledger, tables: &Tables, fee_pool: &mut Option<i64>, at: &str) {
    let mut paid: HashMap<_, i128> = HashMap::new();
    for row in tables.token_transfers.iter().filter(|row| row.event_type == "fee") {
        *paid.entry((row.transaction_id, row.from.as_deref().unwrap())).or_default() += row.amount;
    }
    for (row, transaction) in tables.transactions.iter().zip(ledger.transactions()) {
        assert_eq!(
            paid.get(&(row.transaction_id, &row.fee_account)).copied().unwrap_or(0),
            i128::from(row.fee_charged),
            "{at}"
        );
        assert_eq!(row.fee_charged, transaction.result().decode().unwrap().fee_charged, "{at}");
    }
    let row = &tables.ledgers[0];
    assert_eq!(row.total_fee_charged, tables.transactions.iter().map(|row| row.fee_charged).sum::<i64>(), "{at}");
    let inflated = tables.operations.iter().any(|row| row.type_string == "inflation" && row.transaction_successful);
    if let Some(before) = fee_pool.replace(row.fee_pool).filter(|_| !inflated) {
        assert_eq!(row.fee_pool - before, row.total_fee_charged, "{at}");
    }
}

/// Per operation, asset and holder, what flows in less what flows out is the change in the balance.
fn transfers_add_up_to_balance_changes(ledger: &Ledger, tables: &Tables, at: &str) {
    let mut unexplained: BTreeMap<(i64, String, String), i128> = BTreeMap::new();
    let mut asset_contracts = HashMap::new();
    for row in tables.token_transfers.iter().filter(|row| row.asset.name().is_some()) {
        let Some(operation) = row.operation_id else { continue };
        asset_contracts.insert(row.contract_id.to_string(), row.asset.to_string());
        for (holder, amount) in [(&row.from, -row.amount), (&row.to, row.amount)] {
            if let Some(holder) = holder.as_deref().filter(|holder| Some(*holder) != row.asset.issuer()) {
                *unexplained.entry((operation, row.asset.to_string(), holder.to_owned())).or_default() += amount;
            }
        }
    }
    for (transaction, row) in ledger.transactions().zip(&tables.transactions).filter(|(_, row)| row.successful) {
        for (operation, id) in transaction.operations().zip(row.transaction_id + 1..) {
            for (before, after) in before_and_after(operation.changes).into_values() {
                for (entry, sign) in [(before, 1), (after, -1)] {
                    for (asset, holder, amount) in entry.iter().flat_map(|entry| holdings(entry, &asset_contracts)) {
                        *unexplained.entry((id, asset, holder)).or_default() += sign * amount;
                    }
                }
            }
        }
    }
    unexplained.retain(|_, amount| *amount != 0);
    assert_eq!(unexplained, BTreeMap::new(), "{at}");
}

fn before_and_after(
    changes: List<LedgerEntryChange>,
) -> HashMap<LedgerKey, (Option<LedgerEntry>, Option<LedgerEntry>)> {
    let mut entries = HashMap::new();
    for change in changes.iter().map(|change| change.decode().unwrap()) {
        match change {
            LedgerEntryChange::State(entry) | LedgerEntryChange::Restored(entry) => {
                entries.entry(entry.to_key()).or_insert((Some(entry.clone()), Some(entry)));
            }
            LedgerEntryChange::Created(entry) | LedgerEntryChange::Updated(entry) => {
                let key = entry.to_key();
                entries.entry(key).or_default().1 = Some(entry);
            }
            LedgerEntryChange::Removed(key) => entries.entry(key).or_default().1 = None,
        }
    }
    entries
}

/// The assets in an entry, each with its holder and amount.
fn holdings(entry: &LedgerEntry, asset_contracts: &HashMap<String, String>) -> Vec<(String, String, i128)> {
    let held =
        |asset: &Asset, holder: ScAddress, amount: i64| (asset_name(asset), holder.to_string(), i128::from(amount));
    match &entry.data {
        LedgerEntryData::Account(account) => {
            vec![("native".into(), account.account_id.to_string(), account.balance.into())]
        }
        LedgerEntryData::Trustline(line) => {
            let asset = Asset::from_xdr(line.asset.to_xdr(Limits::none()).unwrap(), Limits::none());
            asset.iter().map(|asset| held(asset, ScAddress::Account(line.account_id.clone()), line.balance)).collect()
        }
        LedgerEntryData::ClaimableBalance(balance) => {
            vec![held(&balance.asset, ScAddress::ClaimableBalance(balance.balance_id.clone()), balance.amount)]
        }
        LedgerEntryData::LiquidityPool(entry) => {
            let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = &entry.body;
            let holder = ScAddress::LiquidityPool(entry.liquidity_pool_id.clone());
            vec![
                held(&pool.params.asset_a, holder.clone(), pool.reserve_a),
                held(&pool.params.asset_b, holder, pool.reserve_b),
            ]
        }
        LedgerEntryData::ContractData(ContractDataEntry {
            contract,
            key: ScVal::Vec(Some(key)),
            val: ScVal::Map(Some(value)),
            ..
        }) => match (asset_contracts.get(&contract.to_string()), &key[..], value.first()) {
            (Some(asset), [_, ScVal::Address(holder)], Some(ScMapEntry { val: ScVal::I128(amount), .. })) => {
                vec![(asset.clone(), holder.to_string(), amount.into())]
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn asset_name(asset: &Asset) -> String {
    match asset {
        Asset::Native => "native".into(),
        Asset::CreditAlphanum4(asset) => format!("{}:{}", asset.asset_code, asset.issuer),
        Asset::CreditAlphanum12(asset) => format!("{}:{}", asset.asset_code, asset.issuer),
    }
}

/// What a state row says at one ledger's end is what the next ledger to touch the entry starts from.
fn state_carries_over(ledger: &Ledger, tables: &Tables, state: &mut HashMap<String, Option<[i64; 2]>>, at: &str) {
    let mut lists: Vec<_> = ledger.transactions().map(|transaction| transaction.fee_changes()).collect();
    for transaction in ledger.transactions() {
        lists.extend(
            [transaction.changes_before()]
                .into_iter()
                .chain(transaction.operations().map(|operation| operation.changes)),
        );
    }
    for change in lists.into_iter().flat_map(List::iter) {
        let (entry, existed) = match change.decode().unwrap() {
            LedgerEntryChange::State(entry) => (entry, true),
            LedgerEntryChange::Created(entry) | LedgerEntryChange::Restored(entry) => (entry, false),
            LedgerEntryChange::Updated(_) | LedgerEntryChange::Removed(_) => continue,
        };
        let (name, values) = match &entry.data {
            LedgerEntryData::Account(account) => (account.account_id.to_string(), [account.balance, account.seq_num.0]),
            LedgerEntryData::Offer(offer) => (offer.offer_id.to_string(), [offer.amount, offer.price.n.into()]),
            LedgerEntryData::Ttl(ttl) => (ttl.key_hash.to_string(), [ttl.live_until_ledger_seq.into(), 0]),
            LedgerEntryData::Trustline(line) => match holdings(&entry, &HashMap::new()).pop() {
                Some((asset, holder, _)) => (holder + &asset, [line.balance, line.limit]),
                None => continue,
            },
            LedgerEntryData::ContractData(data) => {
                let hash = Sha256::digest(entry.to_key().to_xdr(Limits::none()).unwrap());
                (format!("data {}", const_hex::encode(hash)), digest(&data.to_xdr(Limits::none()).unwrap()))
            }
            _ => continue,
        };
        if let Some(known) = state.remove(&name).filter(|_| existed) {
            assert_eq!(known, Some(values), "{at}: {name}");
        }
    }
    let mut keep = |name: String, deleted: bool, values| state.insert(name, (!deleted).then_some(values));
    for row in &tables.accounts {
        keep(row.account_id.to_string(), row.deleted, [row.balance, row.sequence_number]);
    }
    for row in &tables.offers {
        keep(row.offer_id.to_string(), row.deleted, [row.amount, row.price_n.into()]);
    }
    for row in &tables.ttl {
        keep(row.key_hash.to_string(), row.deleted, [row.live_until_ledger_seq.unwrap_or(0).into(), 0]);
    }
    for row in &tables.trustlines {
        keep(format!("{}{}", row.account_id, row.asset), row.deleted, [row.balance, row.trust_limit]);
    }
    for row in &tables.contract_data {
        let xdr = base64_simd::STANDARD.decode_to_vec(row.contract_data_xdr.as_deref().unwrap_or_default()).unwrap();
        keep(format!("data {}", row.ledger_key_hash), row.deleted, digest(&xdr));
    }
}

fn digest(bytes: &[u8]) -> [i64; 2] {
    [i64::from_be_bytes(*Sha256::digest(bytes).first_chunk().unwrap()), bytes.len() as i64]
}
