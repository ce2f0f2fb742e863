//! The rows of the Go SDK's token transfer processor, in our columns and compared in order.

use std::collections::BTreeMap;

use firestellar::extract::{self, Options, TokenTransferRow};
use firestellar::ledger::Ledger;
use serde_json::{Value, json};

use super::{Comparison, Row, ledger_file, read_rows};
use crate::support;

pub(super) fn compare(comparison: &mut Comparison) {
    let files: Vec<_> =
        support::shared("expected/go-sdk-transfers").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 18);
    for file in files {
        let path = ledger_file(file.file_name().unwrap().to_str().unwrap().strip_suffix(".jsonl.zst").unwrap());
        let theirs: Vec<_> = read_rows(&file).into_iter().map(flattened).collect();
        // The SDK derives every row from operations, whatever events the ledger has.
        for transfers_from_operations in [false, true] {
            let options = Options { transfers_from_operations, ..Options::default() };
            let mut ours = Vec::new();
            for xdr in support::read_ledgers(&path) {
                ours.extend(in_sdk_order(&Ledger::parse(&xdr[..], &support::network_of(&path)).unwrap(), &options));
            }
            let [ours, theirs] = with_places(ours, theirs.clone());
            comparison.tables("go-sdk", "token_transfers", &["ledger_sequence", "place"], ours, theirs);
        }
    }
}

/// Unlike stellar-core, the SDK swaps the two sides of each trade, and puts a revocation's burn last.
fn in_sdk_order(ledger: &Ledger, options: &Options) -> Vec<Value> {
    let mut rows = extract::token_transfers(ledger, options).unwrap();
    let operations = extract::operations(ledger, options).unwrap();
    let types: BTreeMap<_, _> = operations.iter().map(|row| (Some(row.operation_id), row.op_type)).collect();
    for operation in rows.chunk_by_mut(|a, b| a.operation_id == b.operation_id) {
        match types.get(&operation[0].operation_id) {
            Some(2..=4 | 12 | 13) => {
                // XLM has no issuer, so its mint or burn is a bug's and no side of a trade.
                let is_bug = |row: &TokenTransferRow| row.event_type != "transfer" && row.asset.kind() == "native";
                operation
                    .split_mut(is_bug)
                    .flat_map(|rows| rows.as_chunks_mut::<2>().0)
                    .for_each(|sides| sides.swap(0, 1));
            }
            Some(7 | 21) => operation.sort_by_key(|row| row.event_type == "burn"),
            _ => {}
        }
    }
    let with_order = |(row, place): (&TokenTransferRow, u32)| {
        let mut value = serde_json::to_value(row).unwrap();
        value["in_core_order"] = (row.transfer_index == place).into();
        value
    };
    rows.iter().zip(0..).map(with_order).collect()
}

/// Numbers the rows, but for those of ours whose memo the SDK cannot hold.
fn with_places(ours: Vec<Value>, theirs: Vec<Value>) -> [Vec<Value>; 2] {
    [ours, theirs].map(|mut rows| {
        for ledger in rows.chunk_by_mut(|a, b| a["ledger_sequence"] == b["ledger_sequence"]) {
            let comparable = ledger.iter_mut().filter(|row| !super::rules::is_not_utf8(&row["to_muxed_id"]));
            comparable.zip(0..).for_each(|(row, place)| row["place"] = place.into());
        }
        rows
    })
}

fn flattened(mut row: Row) -> Value {
    let meta = row.remove("meta").unwrap();
    let (kind, event) = row.into_iter().next().unwrap();
    let issued = &event["asset"]["issued_asset"];
    let asset = match (&event["asset"], issued["asset_code"].as_str()) {
        (Value::Null, _) => Value::Null,
        (_, None) => "native".into(),
        (_, Some(code)) => format!("{code}:{}", issued["issuer"].as_str().unwrap()).into(),
    };
    let (muxed_type, muxed_id) = meta["to_muxed_info"].as_object().and_then(|muxed| muxed.iter().next()).unzip();
    let [ledger, transaction] = ["ledger_sequence", "transaction_index"].map(|name| meta[name].as_i64().unwrap());
    json!({
        "ledger_sequence": meta["ledger_sequence"],
        "closed_at": meta["closed_at"],
        "transaction_hash": meta["tx_hash"],
        "transaction_id": ledger << 32 | transaction << 12,
        "operation_index": meta["operation_index"],
        "contract_id": meta["contract_address"],
        "to_muxed_type": muxed_type,
        "to_muxed_id": muxed_id,
        "event_type": kind,
        "from": event["from"],
        "to": event["to"],
        "asset": asset,
        "amount_raw": event["amount"],
        "in_core_order": true,
    })
}
