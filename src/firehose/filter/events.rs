//! Matches events by their contract and first topics. XDR has one encoding per value, so topics compare as bytes.

use stellar_xdr::{ContractEventType, ExtensionPoint, Limits, ScSymbol, ScVal, WriteXdr};
use tonic::Status;

use super::addresses::{contract_id, not_an_address, tidy};
use super::check_count;
use crate::block::proto::transform::{EventPattern, Topic, topic};
use crate::firehose::quoted;
use crate::ledger::xdr::{Raw, Reader, Walked};

const MAX_PATTERNS: usize = 1000;
const MAX_TOPICS: usize = 16;

pub(super) struct EventPatterns {
    /// In the order of their keys.
    patterns: Vec<Pattern>,
    most_topics: usize,
}

/// `None` fits anything.
struct Pattern {
    contract: Option<[u8; 32]>,
    topics: Vec<Option<Vec<u8>>>,
    /// Something that an event must have to fit: the longest part, so an address and not a common symbol.
    key: Vec<u8>,
}

impl EventPatterns {
    pub(super) fn new(patterns: &[EventPattern]) -> Result<Self, Status> {
        check_count("event patterns", patterns.len(), MAX_PATTERNS)?;
        let mut patterns: Vec<_> = patterns.iter().map(Pattern::new).collect::<Result<_, _>>()?;
        patterns.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(Self { most_topics: patterns.iter().map(|pattern| pattern.topics.len()).max().unwrap_or(0), patterns })
    }

    /// An event that this build cannot read fits, since leaving it out could lose what the client wants.
    pub(super) fn fit(&self, event: &[u8]) -> bool {
        self.read_and_fit(&mut Reader::new(event)).unwrap_or(true)
    }

    fn read_and_fit(&self, event: &mut Reader<'_>) -> Walked<bool> {
        event.take::<ExtensionPoint>()?;
        let contract = if event.present()? { Some(event.array::<32>()?) } else { None };
        event.take::<ContractEventType>()?;
        match event.tag()? {
            0 => {}
            version => return Err(event.unknown_arm("ContractEventBody", version)),
        }
        let mut topics = [&[][..]; MAX_TOPICS];
        let topics = &mut topics[..self.most_topics.min(event.length(u32::MAX)? as usize)];
        for topic in &mut *topics {
            *topic = event.take::<ScVal>()?.bytes();
        }
        let keys = topics.iter().copied().chain(contract.map(|id| &id[..])).chain([&[][..]]);
        Ok(keys.flat_map(|key| self.with_key(key)).any(|pattern| pattern.fits(contract, topics)))
    }

    fn with_key(&self, key: &[u8]) -> impl Iterator<Item = &Pattern> {
        let start = self.patterns.partition_point(|pattern| pattern.key[..] < *key);
        self.patterns[start..].iter().take_while(move |pattern| pattern.key == key)
    }
}

impl Pattern {
    fn new(pattern: &EventPattern) -> Result<Self, Status> {
        if !pattern.topics.is_empty() {
            check_count("topics", pattern.topics.len(), MAX_TOPICS)?;
        }
        let contract = (!pattern.contract.is_empty()).then(|| contract_id(&pattern.contract)).transpose()?;
        let topics: Vec<_> = pattern.topics.iter().map(topic_xdr).collect::<Result<_, _>>()?;
        let key = topics.iter().flatten().cloned().chain(contract.map(Vec::from)).max_by_key(Vec::len);
        Ok(Self { contract, topics, key: key.unwrap_or_default() })
    }

    fn fits(&self, contract: Option<&[u8; 32]>, topics: &[&[u8]]) -> bool {
        self.contract.as_ref().is_none_or(|wanted| contract == Some(wanted))
            && self.topics.len() <= topics.len()
            && self.topics.iter().zip(topics).all(|(wanted, topic)| wanted.as_ref().is_none_or(|xdr| xdr == topic))
    }
}

fn topic_xdr(topic: &Topic) -> Result<Option<Vec<u8>>, Status> {
    let value = match &topic.value {
        None => return Ok(None),
        Some(topic::Value::Xdr(xdr)) => {
            Raw::<ScVal>::new(xdr)
                .map_err(|error| Status::invalid_argument(format!("a topic is no ScVal: {error}")))?;
            return Ok(Some(xdr.to_vec()));
        }
        Some(topic::Value::Symbol(symbol)) => {
            let too_long = |_| Status::invalid_argument(format!("the symbol {} is over 32 bytes", quoted(symbol)));
            ScVal::Symbol(ScSymbol(symbol.as_bytes().try_into().map_err(too_long)?))
        }
        Some(topic::Value::Address(address)) => {
            ScVal::Address(tidy(address).parse().map_err(|_| not_an_address(address, "an address"))?)
        }
    };
    value.to_xdr(Limits::none()).map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
}
