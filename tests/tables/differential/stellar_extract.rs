//! stellar-extract's rows, whose columns are ours in Go's spelling.

use std::collections::BTreeMap;
use std::path::Path;

use firestellar::extract::Table;
use heck::ToSnakeCase;
use serde_json::Value;

use super::{Comparison, read_rows};

pub(super) fn compare(comparison: &mut Comparison, ours: &BTreeMap<String, Vec<Value>>, folder: &Path, suffix: &str) {
    let errors = read_rows(&folder.join(format!("errors.{suffix}")));
    let undecoded: Vec<_> = errors
        .iter()
        .filter(|error| error["table"] == "decode")
        .map(|error| &ours["ledgers"][error["record"].as_u64().unwrap() as usize])
        .collect();
    for table in Table::ALL {
        let file = if table == Table::Ttl { "ttl_entries" } else { table.name() };
        let rows = read_rows(&folder.join(format!("{file}.{suffix}"))).into_iter();
        let theirs = rows.map(|row| row.into_iter().map(|(name, value)| (name.to_snake_case(), value)).collect());
        let [mut ours, theirs] = [ours[table.name()].clone(), theirs.collect()].map(|mut rows: Vec<Value>| {
            rows.iter_mut().for_each(|row| row["pairing"] = pairing(table, row));
            rows
        });
        for row in &mut ours {
            let failed = errors.iter().any(|error| {
                error["error"].as_str().unwrap().contains(table.name()) && error["ledger"] == row["ledger_sequence"]
            });
            row["peer_failed"] = failed.into();
            let sequence = row.get("ledger_sequence").unwrap_or(&row["sequence"]);
            let ledger = undecoded.iter().find(|ledger| ledger["sequence"] == *sequence);
            row["undecoded_protocol"] = ledger.map(|ledger| ledger["protocol_version"].clone()).into();
        }
        let key: &[&str] = match table {
            Table::Effects => &["operation_id", "effect_type", "account_id"],
            Table::Trades => &["transaction_hash", "operation_index", "trade_index"],
            Table::Trustlines => &["ledger_sequence", "account_id", "asset_code", "asset_issuer"],
            Table::ClaimableBalances | Table::EvictedKeys | Table::RestoredKeys => &["ledger_sequence", "pairing"],
            Table::ContractEvents => &["transaction_hash", "contract_event_xdr", "pairing"],
            // Pairing by the place in the ledger compares the order too.
            Table::TokenTransfers => &["ledger_sequence"],
            _ => table.key(),
        };
        comparison.tables("stellar-extract", table.name(), key, ours, theirs);
    }
}

/// What tells rows apart where no column does so in the same way on both sides.
fn pairing(table: Table, row: &Value) -> Value {
    match table {
        Table::ClaimableBalances => row["balance_id"].as_str().map(|id| &id[id.len() - 64..]).into(),
        Table::EvictedKeys | Table::RestoredKeys => {
            let is_ttl = row["entry_type"] == "ttl" || row["key_type"] == "LedgerEntryTypeTtl";
            if is_ttl { "ttl".into() } else { row["key_hash"].clone() }
        }
        Table::ContractEvents => (row["event_type"] == "diagnostic" || row["event_stream"] == "diagnostic").into(),
        _ => Value::Null,
    }
}
