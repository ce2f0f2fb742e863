//! A ledger as a Firehose block: the *payload* is an `sf.stellar.type.v1.Block`, which travels in a *FIRE line* or
//! inside a [`Block`]. The *cursor* remembers the last line written.

mod cursor;
mod fire;
mod origin;
mod payload;
pub mod proto;

pub use self::cursor::{Cursor, CursorError, CursorFile};
pub use self::fire::FireWriter;
pub(crate) use self::origin::NetworkProof;
pub use self::payload::encode_payload;
pub use self::proto::bstream::Block;
use crate::ledger::Ledger;

/// The Protobuf name of a block's payload.
pub const PAYLOAD_TYPE: &str = "sf.stellar.type.v1.Block";

/// [`PAYLOAD_TYPE`] as the type URL of an `Any`.
pub const PAYLOAD_TYPE_URL: &str = "type.googleapis.com/sf.stellar.type.v1.Block";

impl From<&Ledger<'_>> for Block {
    fn from(ledger: &Ledger<'_>) -> Self {
        let mut value = Vec::new();
        encode_payload(ledger, &mut value);
        Self {
            number: ledger.sequence().into(),
            id: const_hex::encode(ledger.hash()),
            parent_id: const_hex::encode(ledger.parent_hash()),
            timestamp: Some(close_time(ledger)),
            lib_num: parent_number(ledger),
            parent_num: parent_number(ledger),
            payload: Some(proto::Any { type_url: PAYLOAD_TYPE_URL.to_owned(), value: value.into() }),
        }
    }
}

/// Also the last irreversible block, as the Go tool has it.
fn parent_number(ledger: &Ledger<'_>) -> u64 {
    ledger.sequence().saturating_sub(1).into()
}

fn close_time(ledger: &Ledger<'_>) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: ledger.close_time().cast_signed(), nanos: 0 }
}
