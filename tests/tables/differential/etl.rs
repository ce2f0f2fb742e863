//! stellar-etl's rows. Its details become columns, and ours get its names.

use std::collections::BTreeMap;
use std::path::Path;

use firestellar::stellar_xdr::ScVal;
use serde_json::{Value, json};

use super::{Comparison, Row, read_rows};
use crate::build::{symbol, xdr};

/// Pairs of its name and ours.
type Names<'a> = &'a [(&'a str, &'a str)];

pub(super) fn compare(comparison: &mut Comparison, ours: &BTreeMap<String, Vec<Value>>, folder: &Path) {
    let mut table = |name: &str, key: &[&str], view: fn(&Value) -> Value| {
        let theirs = read_rows(&folder.join(format!("{name}.jsonl.zst"))).into_iter().map(with_details_spread);
        let (mut ours, mut theirs): (Vec<_>, Vec<_>) = (ours[name].iter().map(view).collect(), theirs.collect());
        if name == "effects" {
            number_common_effects(&mut ours, &mut theirs);
        }
        comparison.tables("stellar-etl", name, key, ours, theirs);
    };
    table("ledgers", &["sequence"], ledger);
    table("transactions", &["id"], transaction);
    table("operations", &["id"], operation);
    table("effects", &["operation_id", "place"], effect);
    table("trades", &["history_operation_id", "order"], trade);
}

fn with_details_spread(mut row: Row) -> Value {
    row.remove("details_json");
    if let Some(Value::Object(details)) = row.remove("details") {
        let respelled = |name: String| format!("details.{}", name.replace("liabilites", "liabilities"));
        row.insert(
            "members".into(),
            details.keys().cloned().map(respelled).filter(|name| !name.ends_with("_strkey")).collect(),
        );
        row.extend(details.into_iter().map(|(name, value)| (respelled(name), value)));
    }
    row.into()
}

fn renamed(row: &Value, names: Names) -> Value {
    let mut view = row.clone();
    names.iter().for_each(|(theirs, ours)| view[theirs] = row[ours].clone());
    view
}

fn details(row: &Value) -> Row {
    row["details_json"].as_str().map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default()
}

fn ledger(row: &Value) -> Value {
    let names = [
        ("transaction_count", "successful_tx_count"),
        ("successful_transaction_count", "successful_tx_count"),
        ("failed_transaction_count", "failed_tx_count"),
        ("soroban_fee_write_1kb", "soroban_fee_write1kb"),
        ("total_byte_size_of_bucket_list", "bucket_list_size"),
        ("total_byte_size_of_live_soroban_state", "live_soroban_state_size"),
    ];
    let mut view = renamed(row, &names);
    view["id"] = (row["sequence"].as_i64().unwrap() << 32).into();
    view
}

fn transaction(row: &Value) -> Value {
    let names = [
        ("id", "transaction_id"),
        ("account", "source_account"),
        ("account_muxed", "source_account_muxed"),
        ("new_max_fee", "fee_bump_fee"),
        ("min_account_sequence", "min_sequence_number"),
        ("min_account_sequence_age", "min_sequence_age"),
        ("min_account_sequence_ledger_gap", "min_sequence_ledger_gap"),
        ("soroban_resources_disk_read_bytes", "soroban_resources_read_bytes"),
    ];
    let mut view = renamed(row, &names);
    if let (min @ Value::Number(_), max) = (&row["timebounds_min_time"], &row["timebounds_max_time"]) {
        view["time_bounds"] = format!("[{min},{})", if max == 0 { String::new() } else { max.to_string() }).into();
    }
    if let (min @ Value::Number(_), max) = (&row["ledgerbounds_min"], &row["ledgerbounds_max"]) {
        view["ledger_bounds"] = format!("[{min},{max})").into();
    }
    view
}

fn trade(row: &Value) -> Value {
    let names = [
        ("order", "trade_index"),
        ("history_operation_id", "operation_id"),
        ("ledger_closed_at", "closed_at"),
        ("selling_account_address", "seller_account"),
        ("buying_account_address", "buyer_account"),
        ("selling_liquidity_pool_id", "liquidity_pool_id"),
    ];
    let mut view = renamed(row, &names);
    view["trade_type"] = if row["trade_type"] == "orderbook" { 1 } else { 2 }.into();
    view
}

fn effect(row: &Value) -> Value {
    let names = [
        ("address", "account_id"),
        ("address_muxed", "account_muxed"),
        ("type", "effect_type"),
        ("type_string", "effect_type_string"),
    ];
    let mut view = renamed(row, &names);
    view["members"] = details(row).keys().map(|name| format!("details.{name}")).collect();
    details(row).into_iter().for_each(|(name, value)| view[format!("details.{name}")] = value);
    view
}

/// Numbers the effects of each operation that both sides have, so that pairing by that `place` compares their order.
fn number_common_effects(ours: &mut [Value], theirs: &mut [Value]) {
    let identity =
        |row: &Value| format!("{} {} {} {}", row["operation_id"], row["type"], row["address"], row["members"]);
    let tally = |rows: &[Value]| {
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|row| *counts.entry(identity(row)).or_insert(0) += 1);
        counts
    };
    let (in_ours, in_theirs) = (tally(ours), tally(theirs));
    for (rows, mut in_other, unpaired) in [(ours, in_theirs, "ours"), (theirs, in_ours, "theirs")] {
        for operation in rows.chunk_by_mut(|a, b| a["operation_id"] == b["operation_id"]) {
            let mut places = 0..;
            for row in operation {
                let left = in_other.entry(identity(row)).or_default();
                row["place"] = if *left > 0 { places.next().into() } else { unpaired.into() };
                *left -= 1;
            }
        }
    }
}

fn operation(row: &Value) -> Value {
    let mut fields = row.clone();
    details(row).into_iter().for_each(|(name, value)| fields[name] = value);
    let kind = row["op_type"].as_u64().unwrap();
    let (source, destination) = match kind {
        0 => ("funder", "account"),
        6 => ("trustor", "to"),
        7 | 21 => ("trustee", "trustor"),
        8 => ("account", "into"),
        15 => ("claimant", "to"),
        19 => ("to", "from"),
        _ => ("from", "to"),
    };
    let (source_muxed, destination_muxed) = (format!("{source}_muxed"), format!("{destination}_muxed"));
    let mut names = vec![
        (source, "source_account"),
        (&source_muxed, "source_account_muxed"),
        (destination, "destination"),
        (&destination_muxed, "destination_muxed"),
        ("limit", "trustline_limit"),
        ("name", "data_name"),
        ("value", "data_value"),
        ("master_key_weight", "master_weight"),
        ("med_threshold", "medium_threshold"),
        ("shares", "amount"),
    ];
    names.extend((kind == 6).then_some(("trustee", "asset_issuer")));
    names.extend((row["soroban_operation"] == "invoke_contract").then_some(("contract_id", "soroban_contract_id")));
    let mut fields = renamed(&fields, &names);

    for name in ["reserve_a_asset", "reserve_b_asset"]
        .into_iter()
        .filter(|_| row["transaction_successful"] == true && matches!(kind, 22 | 23))
    {
        let Value::Object(parts) = asset_parts(&fields[name]) else { panic!() };
        parts.into_iter().for_each(|(part, value)| fields[name.replace("asset", &part)] = value);
    }
    if let Some(path) = fields["path"].as_array().filter(|path| !path.is_empty()) {
        fields["path"] = path.iter().map(asset_parts).collect();
    }
    if kind == 7 {
        let level = row["set_flags"].as_u64().unwrap();
        (fields["authorize"], fields["authorize_to_maintain_liabilities"]) = (json!(level == 1), json!(level == 2));
    }
    for name in ["set_flags", "clear_flags"] {
        let bits = |flags: u64| (0..32).map(|bit| flags & 1 << bit).filter(|flag| *flag != 0).collect::<Vec<_>>();
        fields[name] = row[name].as_u64().map(bits).into();
    }
    if let Some(arguments) = row["soroban_arguments_json"].as_str() {
        let arguments = crate::json(arguments);
        let mut parameters: Vec<_> =
            arguments.as_array().unwrap().iter().map(|argument| argument["xdr_b64"].clone()).collect();
        if let Some(function) = row["soroban_function"].as_str() {
            let contract = ScVal::Address(row["soroban_contract_id"].as_str().unwrap().parse().unwrap());
            parameters.splice(
                ..0,
                [contract, symbol(function)].map(|value| base64_simd::STANDARD.encode_to_string(xdr(&value)).into()),
            );
        }
        fields["parameters_json"] = parameters.into();
    }

    let mut view = renamed(row, &[("id", "operation_id"), ("type", "op_type")]);
    fields.as_object().unwrap().iter().for_each(|(name, value)| view[format!("details.{name}")] = value.clone());
    view
}

fn asset_parts(name: &Value) -> Value {
    let Some((code, issuer)) = name.as_str().unwrap().split_once(':') else {
        return json!({"asset_code": "", "asset_issuer": "", "asset_type": "native"});
    };
    let kind = if code.len() <= 4 { "credit_alphanum4" } else { "credit_alphanum12" };
    json!({"asset_code": code, "asset_issuer": issuer, "asset_type": kind})
}
