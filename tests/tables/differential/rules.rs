//! Every allowed difference, by the name that docs/table-differences.md gives it.

use serde_json::{Value, json};

use super::{Mismatch, ROW};

type Rule = (&'static str, fn(&Mismatch) -> bool);

pub(super) const RULES: &[Rule] = &[
    // Changed units and meanings.
    ("stroops", |m| {
        let decimals = ["accounts.balance", "trustlines.balance", "trustlines.trust_limit", "effects.amount"];
        let liabilities = ["trustlines.buying_liabilities", "trustlines.selling_liabilities"];
        let stroops = |text: &str| {
            text.split_once('.')
                .filter(|(_, fraction)| fraction.len() == 7)
                .and_then(|_| text.replace('.', "").parse::<i128>().ok())
        };
        (m.extract(&decimals) || m.extract(&liabilities))
            && stroops(&text(m.theirs)).is_some_and(|theirs| theirs.to_string() == text(m.ours))
            || m.extract(&["token_transfers.amount"])
                && close(number(&m.our_row["amount_raw"]).map(|n| n / 1e7), m.theirs.as_f64())
    }),
    ("operation-index", |m| {
        m.at(&["token_transfers.operation_index"]) && m.ours.as_u64().is_some_and(|index| m.theirs == index + 1)
    }),
    ("path-amounts", |m| {
        let row = m.our_row;
        m.extract(&["operations.source_amount"]) && row["op_type"] == 2 && *m.theirs == row["source_max"]
            || m.extract(&["operations.amount"]) && row["op_type"] == 13 && *m.theirs == row["source_amount"]
    }),
    ("entry-change", |m| {
        m.extract(&["contract_data.ledger_entry_change"]) && m.theirs == 6
            || m.extract(&["contract_code.ledger_entry_change"]) && m.theirs == 7
    }),
    ("event-numbering", |m| {
        m.extract(&["contract_events.event_id", "contract_events.event_index"])
            || m.extract(&["contract_events.operation_index"]) && m.our_row["event_stream"] != "operation"
            || m.extract(&["contract_events.event_type"])
                && m.our_row["event_stream"] == "diagnostic"
                && m.theirs == "diagnostic"
    }),
    ("event-success", |m| {
        m.extract(&["contract_events.in_successful_contract_call"])
            && (m.our_row["event_stream"] != "diagnostic" || m.our_row["successful"] == false)
            && *m.ours == m.our_row["successful"]
    }),
    // Changed forms.
    ("integers", |m| m.ours.is_number() && m.theirs.as_str() == Some(&m.ours.to_string())),
    ("enum-names", |m| m.ours.is_string() && m.theirs.is_string() && is_go_name(&text(m.theirs), &text(m.ours))),
    ("times", |m| {
        m.ours.as_str().is_some_and(|ours| ours.ends_with(".000Z") && *m.theirs == ours.replace(".000Z", "Z"))
    }),
    ("nulls", |m| {
        let empty = [json!(""), json!(0), json!(0.0), json!("0.0000000"), json!("unknown"), json!([])];
        m.column != ROW && (m.ours.is_null() && empty.contains(m.theirs) || m.theirs.is_null() && *m.ours == json!([]))
    }),
    ("chain-text", |m| {
        m.ours
            .as_str()
            .zip(m.theirs.as_str())
            .is_some_and(|(ours, theirs)| is_escaped(ours, theirs) || ours == theirs.trim_end_matches('\0'))
            || m.peer == "go-sdk" && m.only_ours() && is_not_utf8(&m.ours["to_muxed_id"])
    }),
    ("identifiers", |m| {
        let key =
            base64_simd::STANDARD.decode_to_vec(text(m.theirs)).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
        m.extract(&["ledgers.node_id"])
            && key.is_some_and(|key| m.ours == stellar_strkey::ed25519::PublicKey(key).to_string().as_str())
            || matches!(m.column, "memo" | "to_muxed_id") && key.is_some_and(|key| *m.ours == const_hex::encode(key))
            || m.extract(&["claimable_balances.balance_id"]) && text(m.ours) == format!("00000000{}", text(m.theirs))
    }),
    ("asset-names", |m| {
        let kind = &m.our_row[format!("{}_type", m.column)];
        m.is_extract()
            && (text(m.theirs) == format!("{}:{}", text(kind), text(m.ours))
                || m.ours == "custom" && m.theirs == "unknown")
            || m.extract(&["operations.asset"]) && kind == "liquidity_pool_shares" && m.theirs == kind
            || m.extract(&["effects.asset_type"]) && m.ours == "liquidity_pool_shares" && m.theirs == "liquidity_pool"
    }),
    ("decoded-values", |m| {
        let (ours, theirs) = (parsed(m.ours), parsed(m.theirs));
        let is_topic = m.column.starts_with("topic") && m.column != "topics_decoded";
        let flat = ["hex", "address", "value"].iter().map(|name| &theirs[name]).find(|member| !member.is_null());
        let is_flat = flat.is_some_and(|flat| same_value(m.ours, &text(flat).into()));
        // Go prints a vector in its own notation, and `topics_decoded` has the same value.
        m.column != ROW
            && (same_value(&ours, &theirs) || is_topic && (is_flat || ours.is_array() && theirs.is_string()))
    }),
    ("call-arguments", |m| {
        let xdr = |list: &Value| {
            parsed(list)
                .as_array()
                .map(|arguments| arguments.iter().map(|argument| argument["xdr_b64"].clone()).collect::<Vec<_>>())
        };
        m.extract(&["operations.soroban_arguments_json"]) && xdr(m.ours).is_some() && xdr(m.ours) == xdr(m.theirs)
    }),
    ("no-clock-columns", |m| {
        let dropped = ["created_at", "updated_at", "ingestion_timestamp", "pipeline_version"];
        m.is_extract() && m.our_row.get(m.column).is_none() && dropped.contains(&m.column)
    }),
    // Values that stellar-extract gets wrong or leaves out.
    ("filled-columns", |m| {
        let columns = FILLED.iter().find(|(table, _)| *table == m.table).map_or("", |(_, columns)| columns);
        m.is_extract() && m.theirs.is_null() && columns.split_whitespace().any(|column| column == m.column)
            || m.extract(&["claimable_balances.flags"]) && m.theirs == 0
    }),
    ("ledger-counts", |m| {
        let counts =
            ["successful_tx_count", "failed_tx_count", "operation_count", "total_fee_charged", "contract_events_count"];
        m.is_extract()
            && m.table == "ledgers"
            && m.our_row["evicted_keys_count"].is_null()
            && counts.contains(&m.column)
            || m.extract(&["ledgers.tx_set_operation_count"]) && m.ours.as_u64() > m.theirs.as_u64()
    }),
    ("time-bounds", |m| {
        m.extract(&["transactions.timebounds_max_time"]) && m.ours.as_u64().map(|time| time as i64) == m.theirs.as_i64()
    }),
    ("trade-parties", |m| {
        let is_v0_atom = text(&m.their_row["seller_account"]).len() > 56;
        m.extract(&["trades.buyer_account"]) || m.extract(&["trades.seller_account"]) && is_v0_atom
    }),
    ("effect-details", |m| {
        let ours = parsed(m.ours);
        let has_all = |theirs: &serde_json::Map<_, _>| {
            theirs.iter().all(|(name, value): (&String, _)| {
                let name = name.replace("liabilites", "liabilities");
                let is_pool = value == "liquidity_pool" && ours[&name] == "liquidity_pool_shares";
                name.ends_with("_strkey") || is_pool || same_value(&ours[&name], value)
            })
        };
        m.extract(&["effects.details_json"]) && parsed(m.theirs).as_object().is_some_and(has_all)
    }),
    ("muxed-amounts", |m| {
        let unread = |amount: &Value| amount == "0.0000000";
        let in_call = text(&m.our_row["details_json"]).contains("contract_event_type");
        m.table == "effects"
            && in_call
            && (unread(m.theirs) || m.column == "details_json" && unread(&parsed(m.theirs)["amount"]))
    }),
    ("admin-first-mints", |m| {
        m.at(&["token_transfers.to"]) && m.our_row["event_type"] == "mint" && m.our_row["asset_type"] == "custom"
    }),
    ("contract-code", |m| {
        m.extract(&["contract_code.ledger_key_hash"])
            && text(m.theirs) == format!("00000007{}", text(&m.our_row["contract_code_hash"]))
            || m.is_extract() && m.table == "contract_code" && m.column.starts_with("n_") && m.ours.is_number()
    }),
    ("archived-keys", |m| {
        let is_ttl = m.our_row["entry_type"] == "ttl";
        m.is_extract()
            && matches!(m.table, "evicted_keys" | "restored_keys")
            && (m.column == "contract_id"
                || m.theirs == "unknown"
                || m.column == "key_hash" && is_ttl
                || m.column == "key_type" && m.ours.is_null())
    }),
    // Rows.
    ("deleted-rows", |m| {
        m.is_extract()
            && m.our_row["deleted"] == true
            && (m.only_ours() || m.column != ROW && m.their_row["deleted"] != true)
    }),
    ("pool-trustlines", |m| m.extract(&["trustlines.(row)"]) && m.unpaired()["asset_type"] == "liquidity_pool_shares"),
    ("all-trades", |m| {
        m.extract(&["trades.(row)"])
            && (m.theirs["price"] == "0/0"
                || m.only_ours()
                    && (m.ours["trade_type"] == "liquidity_pool" || matches!(m.ours["op_type"].as_u64(), Some(2 | 13))))
    }),
    ("unused-effects", |m| {
        let (row, kind) = (m.unpaired(), m.effect_type());
        let flagless = m.is_etl() && kind == 26 && !row.to_string().contains("authorized_");
        m.at(&["effects.(row)"]) && m.only_theirs() && (matches!(kind, 30..=32) || flagless)
            || m.extract(&["effects.effect_index"])
    }),
    ("added-effects", |m| {
        let (kind, of) = (m.effect_type(), m.ours["op_type"].as_u64());
        let of_call = of == Some(24)
            && (matches!(kind, 0 | 10 | 20)
                || text(&m.ours["details_json"]).contains(r#""contract_event_type":"mint""#)
                || text(&m.ours["details_json"]).contains(r#""contract_event_type":"clawback""#));
        let missed_by_extract = matches!(kind, 72..=74 | 95) || matches!(kind, 50 | 51) && matches!(of, Some(7 | 21));
        m.at(&["effects.(row)"]) && m.only_ours() && (of_call || m.is_extract() && missed_by_extract)
    }),
    ("event-copies", |m| {
        let is_copy = m.theirs["event_type"] == "diagnostic"
            && m.theirs["in_successful_contract_call"] == true
            && m.theirs["successful"] == true;
        m.extract(&["contract_events.(row)"]) && is_copy
    }),
    ("factory-contracts", |m| {
        m.extract(&["contract_creations.(row)"])
            && m.only_ours()
            && m.ours["deployer_address"].is_null()
            && m.ours["host_function"] != "create_contract"
    }),
    ("restores", |m| m.extract(&["restored_keys.(row)"])),
    ("all-transfers", |m| m.extract(&["token_transfers.(row)"]) && m.only_ours() && m.ours["peer_failed"] == true),
    ("new-protocols", |m| {
        let ledger = m.ours["ledger_sequence"].as_u64().or(m.ours["sequence"].as_u64());
        // Only stellar-extract's output says which ledgers it could not decode.
        let undecoded = match m.is_extract() {
            true => m.ours["undecoded_protocol"].as_u64() >= Some(27),
            false => matches!(ledger, Some(158..=160)),
        };
        m.only_ours() && undecoded
    }),
    // stellar-etl and the Go SDK.
    ("etl-floats", |m| {
        let fraction =
            text(m.ours).split_once('/').and_then(|(n, d)| Some(n.parse::<f64>().ok()? / d.parse::<f64>().ok()?));
        let ours = if m.ours.is_string() { number(m.ours) } else { number(m.ours).map(|stroops| stroops / 1e7) };
        let rounded = fraction
            .zip(m.theirs.as_f64())
            .is_some_and(|(ours, theirs)| (ours - theirs).abs() <= 0.51e-7 + ours * 1e-15);
        m.is_etl() && (rounded || close(ours, number(m.theirs)) && (m.theirs.is_number() || m.ours.is_number()))
    }),
    ("etl-only-columns", |m| {
        let (name, kind) = (m.column.trim_start_matches("details."), m.our_row["op_type"].as_u64());
        let derived = ["asset_id", "_strkey", "_muxed_id", "_flags_s"].iter().any(|end| name.ends_with(end));
        let of_table = match (m.table, kind) {
            ("ledgers", _) => "evicted_ledger_keys_hash evicted_ledger_keys_type",
            ("transactions", _) => {
                "inclusion_fee_bid inclusion_fee_charged non_refundable_resource_fee_charged \
                 refundable_resource_fee_charged soroban_resources_archived_entries"
            }
            ("trades", _) => "seller_is_exact rounding_slippage",
            ("effects", _) => "id index",
            (_, Some(24)) => {
                "members function type from ledger_key_hash contract_code_hash asset_balance_changes \
                 parameters parameters_decoded parameters_json_decoded"
            }
            (_, Some(25 | 26)) => "members type contract_id contract_code_hash",
            _ => "members sponsor min_price max_price",
        };
        m.is_etl() && (derived && m.ours.is_null() || of_table.split(' ').any(|column| column == name))
    }),
    ("etl-placeholders", |m| {
        m.is_etl()
            && m.ours.is_null()
            && (m.column == "buying_offer_id" && m.theirs.as_i64() >= Some(1 << 62)
                || m.column.starts_with("details.reserve_") && m.theirs == "native")
    }),
    ("etl-signatures", |m| m.is_etl() && m.column == "tx_signers"),
    ("etl-refunds", |m| {
        m.is_etl() && m.column == "resource_fee_refund" && m.theirs == 0 && m.our_row["fee_bump_fee"].is_number()
    }),
    ("etl-revocations", |m| {
        m.is_etl() && (m.only_ours() && m.effect_type() == 95 || m.column == "details.reserves_revoked")
    }),
    ("sdk-order", |m| m.peer == "go-sdk" && m.column == "in_core_order"),
];

/// The columns that stellar-extract leaves null in some rows, or all, where we fill them.
const FILLED: &[(&str, &str)] = &[
    ("transactions", "rent_fee_charged"),
    (
        "operations",
        "operation_result_code amount source_amount asset asset_type asset_code asset_issuer balance_id
         soroban_arguments_json contract_calls_json contracts_involved max_call_depth",
    ),
    (
        "effects",
        "amount asset_type asset_code asset_issuer trustline_limit authorize_flag clawback_flag signer_account
         signer_weight offer_id seller_account",
    ),
    ("trades", "selling_asset_code selling_asset_issuer buying_asset_code buying_asset_issuer"),
    ("accounts", "sponsor_account"),
    (
        "config_settings",
        "contract_max_size_bytes ledger_max_instructions tx_max_instructions fee_rate_per_instructions_increment
         tx_memory_limit ledger_max_read_ledger_entries ledger_max_read_bytes ledger_max_write_ledger_entries
         ledger_max_write_bytes tx_max_read_ledger_entries tx_max_read_bytes tx_max_write_ledger_entries
         tx_max_write_bytes",
    ),
    ("contract_data", "asset_type balance_holder balance"),
];

impl Mismatch<'_> {
    fn is_extract(&self) -> bool {
        self.peer == "stellar-extract"
    }

    fn is_etl(&self) -> bool {
        self.peer == "stellar-etl"
    }

    fn at(&self, columns: &[&str]) -> bool {
        columns.iter().any(|name| name.split_once('.') == Some((self.table, self.column)))
    }

    fn extract(&self, columns: &[&str]) -> bool {
        self.is_extract() && self.at(columns)
    }

    fn only_ours(&self) -> bool {
        self.their_row.is_null()
    }

    fn only_theirs(&self) -> bool {
        self.our_row.is_null()
    }

    fn unpaired(&self) -> &Value {
        if self.only_ours() { self.our_row } else { self.their_row }
    }

    fn effect_type(&self) -> u64 {
        self.unpaired()["effect_type"].as_u64().or(self.unpaired()["type"].as_u64()).unwrap_or(u64::MAX)
    }
}

/// Whether escaped text stands for bytes that are not UTF-8.
pub(super) fn is_not_utf8(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.replace(r"\\", "").replace(r"\x00", "").contains(r"\x"))
}

/// Whether `ours` stands for the bytes that Go's JSON shows as `theirs`.
fn is_escaped(ours: &str, theirs: &str) -> bool {
    let bytes = crate::values::unescaped(ours);
    let shown =
        bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), "\u{fffd}".repeat(chunk.invalid().len())));
    shown.collect::<String>() == theirs
}

fn is_go_name(theirs: &str, ours: &str) -> bool {
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    theirs.starts_with(char::is_uppercase)
        && !ours.is_empty()
        && !ours.contains(char::is_uppercase)
        && plain(theirs).ends_with(&plain(ours))
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The array or object that a string holds, or else the value itself.
fn parsed(value: &Value) -> Value {
    let inside = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    inside.filter(|inside| inside.is_array() || inside.is_object()).unwrap_or_else(|| value.clone())
}

fn number(value: &Value) -> Option<f64> {
    text(value).parse().ok()
}

fn close(ours: Option<f64>, theirs: Option<f64>) -> bool {
    ours.zip(theirs).is_some_and(|(ours, theirs)| (ours - theirs).abs() <= theirs.abs() * 1e-15)
}

/// Whether two decoded values agree, but for the ways of the rule `decoded-values`.
fn same_value(ours: &Value, theirs: &Value) -> bool {
    let all = |ours: &[Value], theirs: &[Value]| {
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same_value(a, b))
    };
    match (ours, theirs) {
        _ if ours == theirs => true,
        (Value::Array(ours), Value::Array(theirs)) => all(ours, theirs),
        (Value::String(ours), Value::String(theirs)) => {
            let is_balance = |strkey: &str, length| strkey.starts_with('B') && strkey.len() == length;
            is_balance(ours, 58) && is_balance(theirs, 56) || is_escaped(ours, theirs)
        }
        (Value::Object(members), Value::Object(their_members)) => match ours["type"].as_str() {
            Some("error") => {
                (ours["code"] == theirs["code"] || ours["error_type"] == "contract" && theirs["code"].is_null())
                    && is_go_name(&text(&theirs["error_type"]), &text(&ours["error_type"]))
            }
            Some("contract_instance") => theirs["value"] == "complex_contract_instance",
            Some("map") if !ours["keys"].as_array().unwrap().iter().all(Value::is_string) => {
                // Of two keys that print alike, it keeps one value.
                let our_values = ours["entries"].as_object().unwrap();
                let found = |theirs| our_values.values().any(|value| same_value(value, theirs));
                same_value(&ours["keys"], &theirs["keys"]) && theirs["entries"].as_object().unwrap().values().all(found)
            }
            _ => {
                let redundant =
                    ["hi", "lo", "hi_hi", "hi_lo", "lo_hi", "lo_lo", "hex", "base64", "length", "abs_before"];
                members.iter().all(|(name, value)| same_value(value, &theirs[name]))
                    && their_members.keys().all(|name| members.contains_key(name) || redundant.contains(&name.as_str()))
            }
        },
        _ => false,
    }
}
