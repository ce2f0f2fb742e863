use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;
use stellar_xdr::{ContractEventType, TransactionEventStage};

use crate::extract::Text;
use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::{Base64, Json, Label};
use crate::extract::text::Writer;
use crate::extract::transaction::Transaction;
use crate::ledger::address::Address;
use crate::ledger::event::Event;

table! {
    /// One event, as the node that wrote the ledger emitted it. Those that took effect have an `event_stream` other
    /// than `diagnostic`.
    ContractEventRow in ContractEvents {
        /// `transaction_id`, a hyphen and `event_index`.
        event_id: string,
        /// Its transaction.
        transaction_id: i64,
        /// That transaction's hash.
        transaction_hash: hex,
        /// Its place among the transaction's rows, from 0.
        event_index: u32,
        /// Whether the transaction succeeded.
        successful: bool,
        /// `operation`, `transaction` (fees) or `diagnostic`. The diagnostic copy of an operation's event has no row.
        event_stream: name,
        /// `contract`, `system` or `diagnostic`.
        event_type: name,
        /// The operation's place in the transaction, from 0, in the `operation` stream.
        operation_index: u32?,
        /// The operation, in the `operation` stream.
        operation_id: i64?,
        /// `before_all_txs`, `after_tx` or `after_all_txs`, in the `transaction` stream.
        stage: name?,
        /// The contract that emitted it.
        contract_id: address?,
        /// False if its call was rolled back or its transaction failed.
        in_successful_contract_call: bool,
        /// The number of topics.
        topic_count: u32,
        /// An array of the topics' `SCVal` XDR in base64.
        topics_json: json,
        /// An array of the topics.
        topics_decoded: json,
        /// The first topic as its text, strkey, digits or hex, and failing those as JSON.
        topic0_decoded: text?,
        /// The second topic, likewise.
        topic1_decoded: text?,
        /// The third topic, likewise.
        topic2_decoded: text?,
        /// The fourth topic, likewise.
        topic3_decoded: text?,
        /// The data's `SCVal` XDR.
        data_xdr: base64,
        /// The data.
        data_decoded: json,
        /// The `ContractEvent` XDR.
        contract_event_xdr: base64,
    }
}

#[derive(Clone, Copy)]
enum Stream {
    Operation(u32),
    Transaction(TransactionEventStage),
    Diagnostic { in_successful_call: bool },
}

/// The columns that are made of an event's topics alone.
struct Topics {
    xdr: Text,
    decoded: Text,
    flat: [Option<Text>; 4],
}

impl Topics {
    #[inline]
    fn write(event: &Event<'_>, writer: &mut Writer) -> Result<Self> {
        let topics: SmallVec<_, 4> = event.topics.clone().collect();
        let mut flat = [const { None }; 4];
        for (flat, &topic) in flat.iter_mut().zip(&topics) {
            *flat = Some(writer.try_write(|out| out.flat(topic))?);
        }
        let xdr = writer.write(|out| out.array(&topics, |out, topic| Base64(topic.bytes()).json(out)));
        Ok(Self { xdr, decoded: writer.try_write(|out| out.try_array(&topics, |out, &topic| out.value(topic)))?, flat })
    }

    #[inline]
    fn of(row: &ContractEventRow) -> Self {
        let flat = [&row.topic0_decoded, &row.topic1_decoded, &row.topic2_decoded, &row.topic3_decoded];
        Self { xdr: row.topics_json.clone(), decoded: row.topics_decoded.clone(), flat: flat.map(Clone::clone) }
    }
}

pub(super) fn rows<'a>(context: &Context<'a>, writer: &mut Writer) -> Result<Vec<ContractEventRow>> {
    let with_diagnostics = context.options.diagnostic_events;
    let mut most = 0;
    context.each_transaction(|transaction| {
        let diagnostics = if with_diagnostics { transaction.meta.diagnostic_events().len() } else { 0 };
        most += transaction.operation_event_count() as usize + transaction.meta.events().len() + diagnostics;
        Ok(())
    })?;

    let mut rows = Vec::with_capacity(most);
    // About half of a ledger's events have the topics of an earlier one.
    let mut first_with_topics = HashMap::with_capacity(most);
    context.each_transaction(|transaction| {
        let first = rows.len();
        let mut add = |stream, event: &Event<'a>| {
            let index = (rows.len() - first) as u32;
            let topics = match rows.get(*first_with_topics.entry(event.topics.bytes()).or_insert(rows.len())) {
                Some(earlier) => Topics::of(earlier),
                None => Topics::write(event, writer)?,
            };
            row(context, writer, transaction, index, stream, event, topics).map(|row| rows.push(row))
        };
        for (operation, index) in transaction.meta.operations().zip(0..) {
            operation.events.iter().try_for_each(|event| add(Stream::Operation(index), &Event::read(event)?))?;
        }
        for event in transaction.meta.events().iter() {
            let (stage, event) = Event::staged(event)?;
            add(Stream::Transaction(stage), &event)?;
        }
        for event in transaction.meta.diagnostic_events().iter().take_while(|_| with_diagnostics) {
            let (in_successful_call, event) = Event::diagnostic(event)?;
            let is_copy = transaction.successful && in_successful_call && event.kind != ContractEventType::Diagnostic;
            if !is_copy {
                add(Stream::Diagnostic { in_successful_call }, &event)?;
            }
        }
        Ok(())
    })?;
    Ok(rows)
}

#[inline]
fn row(
    context: &Context<'_>,
    writer: &mut Writer,
    transaction: &Transaction<'_>,
    event_index: u32,
    stream: Stream,
    event: &Event<'_>,
    topics: Topics,
) -> Result<ContractEventRow> {
    let (event_stream, operation_index, stage, in_successful_call) = match stream {
        Stream::Operation(index) => ("operation", Some(index), None, true),
        Stream::Transaction(stage) => ("transaction", None, Some(stage.label()), true),
        Stream::Diagnostic { in_successful_call } => ("diagnostic", None, None, in_successful_call),
    };
    let Topics { xdr, decoded, flat: [topic0_decoded, topic1_decoded, topic2_decoded, topic3_decoded] } = topics;
    Ok(row!(
        context,
        ContractEventRow {
            event_id: writer.text((transaction.id, "-", event_index)),
            transaction_id: transaction.id,
            transaction_hash: transaction.hash(writer),
            event_index,
            successful: transaction.successful,
            event_stream,
            event_type: event.kind.label(),
            operation_index,
            operation_id: operation_index.map(|index| transaction.operation_id(index)),
            stage,
            contract_id: writer.optional(event.contract.map(|id| Address::Contract(*id))),
            in_successful_contract_call: in_successful_call && transaction.successful,
            topic_count: event.topics.len() as u32,
            topics_json: xdr,
            topics_decoded: decoded,
            topic0_decoded,
            topic1_decoded,
            topic2_decoded,
            topic3_decoded,
            data_xdr: writer.text(Base64(event.data.bytes())),
            data_decoded: writer.try_write(|out| out.value(event.data))?,
            contract_event_xdr: writer.text(Base64(event.raw.bytes())),
        }
    ))
}
