//! Writes an `sf.stellar.type.v1.Block` straight from a ledger's bytes.
//!
//! The generated messages would need a heap object per event, so the nested ones are laid out here.
//! A test holds the result equal to their encoding.

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, message, uint64};
use prost_types::Timestamp;

use super::close_time;
use super::proto::stellar::{self, TransactionStatus};
use crate::ledger::{Ledger, List, Transaction};

/// Appends the block payload of `ledger` to `out`.
pub fn encode_payload(ledger: &Ledger<'_>, out: &mut Vec<u8>) {
    let header = ledger.header();
    let created_at = close_time(ledger);
    let leading_fields = stellar::Block {
        number: ledger.sequence().into(),
        hash: Bytes::copy_from_slice(ledger.hash()),
        header: Some(stellar::Header {
            ledger_version: header.ledger_version,
            previous_ledger_hash: Bytes::copy_from_slice(ledger.parent_hash()),
            total_coins: header.total_coins,
            base_fee: header.base_fee,
            base_reserve: header.base_reserve,
        }),
        version: 1,
        ..stellar::Block::default()
    };
    let transactions: Vec<_> = ledger.transactions().map(|view| Measured::new(view, &created_at)).collect();
    let size: usize = transactions.iter().map(|transaction| field_size(transaction.size)).sum();

    out.reserve(leading_fields.encoded_len() + size + message::encoded_len(9, &created_at));
    leading_fields.encode_raw(out);
    transactions.iter().for_each(|transaction| transaction.encode(&created_at, out));
    message::encode(9, &created_at, out);
}

/// A transaction with the sizes that precede it and its events on the wire.
struct Measured<'a> {
    view: Transaction<'a>,
    status: u64,
    events_size: usize,
    size: usize,
}

impl<'a> Measured<'a> {
    fn new(view: Transaction<'a>, created_at: &Timestamp) -> Self {
        let status = if view.successful() { TransactionStatus::Success } else { TransactionStatus::Failed } as u64;
        let events_size = repeated_size(view.diagnostic_events())
            + repeated_size(view.events())
            + event_groups(view).map(|group| field_size(repeated_size(group))).sum::<usize>();
        let size = field_size(view.hash().len())
            + uint64::encoded_len(2, &status)
            + message::encoded_len(3, created_at)
            + uint64::encoded_len(5, &view.application_order().into())
            + field_size(view.envelope().bytes().len())
            + field_size(view.result().bytes().len())
            + field_size(events_size);
        Self { view, status, events_size, size }
    }

    fn encode(&self, created_at: &Timestamp, out: &mut Vec<u8>) {
        let view = self.view;
        open_field(6, self.size, out);
        put_bytes(1, view.hash(), out);
        uint64::encode(2, &self.status, out);
        message::encode(3, created_at, out);
        uint64::encode(5, &view.application_order().into(), out);
        put_bytes(6, view.envelope().bytes(), out);
        put_bytes(8, view.result().bytes(), out);

        open_field(9, self.events_size, out);
        put_repeated(1, view.diagnostic_events(), out);
        put_repeated(2, view.events(), out);
        for group in event_groups(view) {
            open_field(3, repeated_size(group), out);
            put_repeated(1, group, out);
        }
    }
}

/// The Go tool drops the group of an operation without events, and its consumers expect that.
fn event_groups(view: Transaction<'_>) -> impl Iterator<Item = List<'_, stellar_xdr::ContractEvent>> {
    view.operations().map(|operation| operation.events).filter(|events| !events.is_empty())
}

/// The size of a length-delimited field. Every field number here fits a one-byte key.
#[inline]
fn field_size(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn repeated_size<T>(list: List<'_, T>) -> usize {
    list.iter().map(|item| field_size(item.bytes().len())).sum()
}

#[inline]
fn open_field(number: u32, content: usize, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(content as u64, out);
}

#[inline]
fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    open_field(number, bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn put_repeated<T>(number: u32, list: List<'_, T>, out: &mut Vec<u8>) {
    list.iter().for_each(|item| put_bytes(number, item.bytes(), out));
}
