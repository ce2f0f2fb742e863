//! How two copies of a block differ, field by field. The Protobuf schema drives it, so no field is overlooked.

use anyhow::Context;
use firestellar::block::proto::DESCRIPTORS;
use firestellar::block::{Block, PAYLOAD_TYPE};
use firestellar::ledger::Raw;
use firestellar::stellar_xdr::{ContractEventBody, DiagnosticEvent, ScVal};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, Value};

use super::{payload, payload_bytes, with_payload};

/// Longer bytes are shown only around their first difference.
const SHOWN_BYTES: usize = 48;

pub(super) struct Differ {
    payload: MessageDescriptor,
    ignore_nondeterministic: bool,
}

pub(super) struct Difference {
    /// A line per field, in the block's order.
    pub(super) fields: Vec<String>,
    pub(super) payloads: [DynamicMessage; 2],
}

impl Differ {
    pub(super) fn new(ignore_nondeterministic: bool) -> anyhow::Result<Self> {
        let payload = DescriptorPool::decode(DESCRIPTORS)?.get_message_by_name(PAYLOAD_TYPE).context(PAYLOAD_TYPE)?;
        Ok(Self { payload, ignore_nondeterministic })
    }

    pub(super) fn compare(&self, mut left: Block, mut right: Block) -> anyhow::Result<Option<Difference>> {
        if left != right && self.ignore_nondeterministic {
            (left, right) = (without_timings(left)?, without_timings(right)?);
        }
        if left == right {
            return Ok(None);
        }
        let linking = |block: &Block| {
            [
                ("id", format!("{:?}", block.id)),
                ("parent_id", format!("{:?}", block.parent_id)),
                ("timestamp", block.timestamp.unwrap_or_default().to_string()),
                ("lib_num", block.lib_num.to_string()),
                ("parent_num", block.parent_num.to_string()),
            ]
        };
        let unequal = linking(&left).into_iter().zip(linking(&right)).filter(|(left, right)| left != right);
        let mut fields: Vec<_> =
            unequal.map(|((name, left), (_, right))| format!("{name}: {left} vs {right}")).collect();

        let decode = |block: &Block| {
            let payload = DynamicMessage::decode(self.payload.clone(), payload_bytes(block));
            payload.with_context(|| format!("block {}: bad payload", block.number))
        };
        let payloads = [decode(&left)?, decode(&right)?];
        compare_messages("", &payloads[0], &payloads[1], &mut fields);
        Ok((!fields.is_empty()).then_some(Difference { fields, payloads }))
    }
}

fn compare_messages(prefix: &str, left: &DynamicMessage, right: &DynamicMessage, lines: &mut Vec<String>) {
    for field in left.descriptor().fields() {
        let (path, ours, theirs) =
            (format!("{prefix}{}", field.name()), left.get_field(&field), right.get_field(&field));
        if ours == theirs && left.has_field(&field) != right.has_field(&field) {
            lines.push(format!("{path}: empty on one side, absent on the other"));
        }
        compare_values(&path, &ours, &theirs, lines);
    }
    if left.unknown_fields().ne(right.unknown_fields()) {
        lines.push(format!("{prefix}fields that this version does not know differ"));
    }
}

fn compare_values(path: &str, left: &Value, right: &Value, lines: &mut Vec<String>) {
    match (left, right) {
        _ if left == right => {}
        (Value::Message(left), Value::Message(right)) => compare_messages(&format!("{path}."), left, right, lines),
        (Value::List(left), Value::List(right)) => {
            // After an extra item all that follow would differ, so only the first of those is named.
            let named = if left.len() == right.len() { usize::MAX } else { 1 };
            let pairs = left.iter().zip(right).enumerate().filter(|(_, (left, right))| left != right);
            for (index, pair) in pairs.take(named) {
                match pair {
                    (Value::Message(left), Value::Message(right)) if path == "transactions" => {
                        compare_messages(&format!("{}: ", transaction_name(index, left)), left, right, lines);
                    }
                    (left, right) => compare_values(&format!("{path}[{index}]"), left, right, lines),
                }
            }
            if left.len() != right.len() {
                let shared = left.len().min(right.len());
                let extra = left.get(shared).or(right.get(shared)).and_then(Value::as_message);
                let extra = extra.filter(|_| path == "transactions").map(|extra| transaction_name(shared, extra));
                let extra = extra.map(|name| format!("; one side ends before {name}")).unwrap_or_default();
                lines.push(format!("{path}: {} vs {} items{extra}", left.len(), right.len()));
            }
        }
        (Value::Bytes(left), Value::Bytes(right)) if left.len().max(right.len()) <= SHOWN_BYTES => {
            lines.push(format!("{path}: {} vs {}", const_hex::display(left), const_hex::display(right)));
        }
        (Value::Bytes(left), Value::Bytes(right)) => {
            let at = left.iter().zip(right).take_while(|(left, right)| left == right).count();
            let show = |bytes: &[u8]| {
                format!("{} (of {})", const_hex::display(&bytes[at..bytes.len().min(at + 8)]), bytes.len())
            };
            lines.push(format!("{path}: from byte {at}, {} vs {}", show(left), show(right)));
        }
        _ => lines.push(format!("{path}: {left} vs {right}")),
    }
}

fn transaction_name(index: usize, transaction: &DynamicMessage) -> String {
    let hash = transaction.get_field_by_name("hash").and_then(|hash| hash.as_bytes().cloned()).unwrap_or_default();
    format!("transaction {} ({})", index + 1, const_hex::display(hash))
}

/// `block` without the diagnostic events that hold a wall-clock time.
fn without_timings(block: Block) -> anyhow::Result<Block> {
    let mut payload = payload(&block)?;
    for events in payload.transactions.iter_mut().filter_map(|transaction| transaction.events.as_mut()) {
        events.diagnostic_events_xdr.retain(|event| !is_timing(event));
    }
    Ok(with_payload(block, &payload))
}

fn is_timing(xdr: &[u8]) -> bool {
    let Some(event) = Raw::<DiagnosticEvent>::new(xdr).ok().and_then(|raw| raw.decode().ok()) else { return false };
    let ContractEventBody::V0(body) = event.event.body;
    matches!(&body.topics[..], [ScVal::Symbol(kind), ScVal::Symbol(name), ..]
        if kind.as_slice() == b"core_metrics" && name.as_slice() == b"invoke_time_nsecs")
}
