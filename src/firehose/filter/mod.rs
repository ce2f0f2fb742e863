//! A request's transforms as one [`Filter`], which takes transactions out of a block and leaves the rest as it is.

mod addresses;
mod events;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::{Buf, Bytes};
use prost::encoding::{DecodeContext, bytes as bytes_field, decode_key, skip_field};
use prost::{DecodeError, Message};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tonic::Status;

use self::addresses::Addresses;
use self::events::EventPatterns;
use super::message::{Payload, SharedBlock, compute};
use crate::block::PAYLOAD_TYPE_URL;
use crate::block::proto::Any;
use crate::block::proto::stellar::TransactionStatus;
use crate::block::proto::transform::{AccountFilter, ContractFilter, EventFilter};

const MAX_TRANSFORMS: usize = 16;

/// Streams at the head are never further apart than this, and so share each filtered block.
const SHARED_BLOCKS: usize = 2;

/// The field of a payload that holds a transaction.
const TRANSACTIONS: u32 = 6;

/// The filters in use. Requests with the same transforms get the same one.
#[derive(Default)]
pub(super) struct Filters(Mutex<HashMap<[u8; 32], Weak<Filter>>>);

pub(super) struct Filter {
    conditions: Vec<Condition>,
    recent: Mutex<VecDeque<(String, Filtered)>>,
}

type Filtered = Arc<OnceCell<Arc<Payload>>>;

enum Condition {
    Never,
    Successful,
    Names(Addresses),
    Emits(EventPatterns),
}

/// What conditions read of a transaction. Diagnostic events are most of its bytes, and differ from node to node.
#[derive(Message)]
struct Transaction {
    #[prost(enumeration = "TransactionStatus", tag = "2")]
    status: i32,
    #[prost(bytes = "bytes", tag = "6")]
    envelope: Bytes,
    #[prost(bytes = "bytes", tag = "8")]
    result: Bytes,
    #[prost(message, required, tag = "9")]
    events: Events,
}

#[derive(Message)]
struct Events {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    of_transaction: Vec<Bytes>,
    /// The groups of all operations, merged by decoding them as one.
    #[prost(message, required, tag = "3")]
    of_operations: crate::block::proto::stellar::ContractEvent,
}

impl Filters {
    /// The filter that `transforms` describe, if there are any.
    pub(super) fn get(&self, transforms: &[Any]) -> Result<Option<Arc<Filter>>, Status> {
        if transforms.is_empty() {
            return Ok(None);
        }
        check_count("transforms", transforms.len(), MAX_TRANSFORMS)?;
        let conditions = transforms.iter().map(Condition::parse).collect::<Result<_, _>>()?;
        let digest = |digest: Sha256, any: &Any| digest.chain_update(any.encode_length_delimited_to_vec());
        let key = transforms.iter().fold(Sha256::new(), digest).finalize().into();

        let mut filters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        filters.retain(|_, filter| filter.strong_count() > 0);
        let shared = filters.get(&key).and_then(Weak::upgrade);
        let filter = shared.unwrap_or_else(|| Arc::new(Filter { conditions, recent: Mutex::default() }));
        filters.insert(key, Arc::downgrade(&filter));
        Ok(Some(filter))
    }
}

impl Filter {
    /// The payload of `block` with only the transactions that pass.
    pub(super) async fn apply(self: Arc<Self>, block: &SharedBlock) -> Result<Arc<Payload>, Status> {
        let (number, Any { type_url, value }) = (block.number, block.payload().any().clone());
        let unfit = move |cause: String| Status::internal(format!("cannot filter block {number}: {cause}"));
        if type_url != PAYLOAD_TYPE_URL {
            return Err(unfit(format!("it is a {type_url}")));
        }
        let (filtered, size) = (self.slot(&block.id), if self.reads_content() { value.len() } else { 0 });
        let work = move || {
            let value = self.retain(&value).map_err(|error| unfit(error.to_string()))?;
            Ok(Payload::new(Any { type_url, value }))
        };
        filtered.get_or_try_init(|| compute(size, work)).await.cloned()
    }

    fn reads_content(&self) -> bool {
        !self.conditions.iter().any(|condition| matches!(condition, Condition::Never))
    }

    fn slot(&self, id: &str) -> Filtered {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, slot)) = recent.iter().find(|(held, _)| held == id) {
            return slot.clone();
        }
        let slot = Filtered::default();
        recent.truncate(SHARED_BLOCKS - 1);
        recent.push_front((id.to_owned(), slot.clone()));
        slot
    }

    /// Copies the fields that stay, byte for byte.
    fn retain(&self, payload: &Bytes) -> Result<Bytes, DecodeError> {
        let reads_content = self.reads_content();
        let (mut rest, mut kept) = (payload.clone(), Vec::new());
        while rest.has_remaining() {
            let start = payload.len() - rest.len();
            let (field, wire_type) = decode_key(&mut rest)?;
            let stays = if field == TRANSACTIONS && reads_content {
                let mut encoded = Bytes::new();
                bytes_field::merge(wire_type, &mut encoded, &mut rest, DecodeContext::default())?;
                let transaction = Transaction::decode(encoded)?;
                self.conditions.iter().all(|condition| condition.holds_for(&transaction))
            } else {
                skip_field(wire_type, field, &mut rest, DecodeContext::default())?;
                field != TRANSACTIONS
            };
            if stays {
                kept.push(&payload[start..payload.len() - rest.len()]);
            }
        }
        Ok(kept.concat().into())
    }
}

impl Condition {
    fn parse(transform: &Any) -> Result<Self, Status> {
        fn decode<M: Message + Default>(transform: &Any) -> Result<M, Status> {
            M::decode(transform.value.clone()).map_err(|error| Status::invalid_argument(error.to_string()))
        }
        let name = transform.type_url.rsplit('/').next().unwrap_or_default();
        Ok(match name.strip_prefix("firestellar.transform.v1.") {
            Some("AccountFilter") => {
                Self::Names(Addresses::of_accounts(&decode::<AccountFilter>(transform)?.accounts)?)
            }
            Some("ContractFilter") => {
                Self::Names(Addresses::of_contracts(&decode::<ContractFilter>(transform)?.contracts)?)
            }
            Some("EventFilter") => Self::Emits(EventPatterns::new(&decode::<EventFilter>(transform)?.patterns)?),
            Some("SuccessfulOnly") => Self::Successful,
            Some("HeaderOnly") => Self::Never,
            // The code is firecore's.
            _ => {
                return Err(Status::unknown(format!(
                    "unknown transform {}: those of firestellar.transform.v1 are AccountFilter, ContractFilter, \
                     EventFilter, SuccessfulOnly and HeaderOnly",
                    super::quoted(name)
                )));
            }
        })
    }

    fn holds_for(&self, transaction: &Transaction) -> bool {
        match self {
            Self::Never => false,
            Self::Successful => transaction.status() == TransactionStatus::Success,
            Self::Names(addresses) => {
                let parts = [&transaction.envelope[..], &transaction.result[..]];
                parts.into_iter().chain(transaction.events()).any(|xdr| addresses.occur_in(xdr))
            }
            Self::Emits(patterns) => transaction.events().any(|event| patterns.fit(event)),
        }
    }
}

impl Transaction {
    /// The XDR of each `ContractEvent`. A `TransactionEvent` is one behind its four-byte stage.
    fn events(&self) -> impl Iterator<Item = &[u8]> {
        let of_transaction = self.events.of_transaction.iter().filter_map(|event| event.get(4..));
        of_transaction.chain(self.events.of_operations.events.iter().map(|event| &event[..]))
    }
}

/// An empty list would pass nothing, which is more likely a mistake than a wish.
fn check_count(what: &str, count: usize, limit: usize) -> Result<(), Status> {
    if (1..=limit).contains(&count) {
        return Ok(());
    }
    Err(Status::invalid_argument(format!("{count} {what} were given, and there must be 1 to {limit}")))
}
