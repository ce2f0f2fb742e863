//! Each filter against what decoding the sample's XDR in full finds.

use std::collections::BTreeSet;

use firestellar::block::Block;
use firestellar::block::proto::firehose::{Request, SingleBlockRequest};
use firestellar::block::proto::stellar::{self, Transaction, TransactionStatus};
use firestellar::block::proto::transform::{
    AccountFilter, ContractFilter, EventFilter, EventPattern, HeaderOnly, SuccessfulOnly, Topic, topic,
};
use firestellar::block::proto::{self, Any};
use firestellar::stellar_xdr::{
    ContractEvent, ContractEventBody, Limits, ReadXdr, ScAddress, ScVal, TransactionEnvelope, TransactionEvent,
    TransactionResult, WriteXdr,
};
use prost::Message;
use tonic::Code;

use crate::client::{by_number, range, transform};
use crate::library::{Memory, Server, sample_blocks};

struct Sample {
    server: Server,
    whole: Vec<proto::firehose::Response>,
    blocks: Vec<stellar::Block>,
}

impl Sample {
    async fn start() -> Self {
        let server = Server::start(20, Memory::of(sample_blocks())).await;
        let whole = server.client.all(range(2, 330)).await;
        let decode = |block: Block| stellar::Block::decode(block.payload.unwrap().value).unwrap();
        Self { server, whole, blocks: sample_blocks().into_iter().map(decode).collect() }
    }

    fn transactions(&self) -> impl Iterator<Item = &Transaction> {
        self.blocks.iter().flat_map(|block| &block.transactions)
    }

    /// Checks that `transforms` leave just the transactions that `passes`, and all else as it was. Returns how many.
    async fn check(&self, transforms: Vec<Any>, passes: impl Fn(&Transaction) -> bool) -> usize {
        let responses = self.server.client.all(Request { transforms: transforms.clone(), ..range(2, 330) }).await;
        assert_eq!(responses.len(), self.whole.len());
        let mut passed = 0;
        for ((response, whole), block) in responses.into_iter().zip(&self.whole).zip(&self.blocks) {
            let mut expected = block.clone();
            expected.transactions.retain(&passes);
            passed += expected.transactions.len();
            assert!(response.block.as_ref().unwrap().value == expected.encode_to_vec(), "block {}", block.number);
            assert_eq!((&response.cursor, &response.metadata), (&whole.cursor, &whole.metadata));
            if block.number % 50 == 0 {
                let request = SingleBlockRequest { transforms: transforms.clone(), ..by_number(block.number) };
                assert_eq!(self.server.client.fetch(request).await.unwrap().block, response.block);
            }
        }
        assert!(passed < self.transactions().count());
        passed
    }
}

fn events(transaction: &Transaction) -> Vec<ContractEvent> {
    let events = transaction.events.as_ref().unwrap();
    let own = events.transaction_events_xdr.iter().map(|xdr| TransactionEvent::from_xdr(xdr, Limits::none()).unwrap());
    let of_operations = events.contract_events_xdr.iter().flat_map(|group| &group.events);
    let of_operations = of_operations.map(|xdr| ContractEvent::from_xdr(xdr, Limits::none()).unwrap());
    own.map(|own| own.event).chain(of_operations).collect()
}

fn topics(event: &ContractEvent) -> &[ScVal] {
    let ContractEventBody::V0(body) = &event.body;
    &body.topics
}

/// Whether some 32-byte field of the decoded transaction is `key`, which `Debug` writes in hex.
fn names(transaction: &Transaction, key: &[u8; 32]) -> bool {
    let envelope = TransactionEnvelope::from_xdr(&transaction.envelope_xdr, Limits::none()).unwrap();
    let result = TransactionResult::from_xdr(&transaction.result_xdr, Limits::none()).unwrap();
    format!("{envelope:?}{result:?}{:?}", events(transaction)).contains(&const_hex::encode(key))
}

fn addresses_in_topics(sample: &Sample) -> BTreeSet<ScAddress> {
    let values = sample.transactions().flat_map(events).flat_map(|event| topics(&event).to_vec());
    values.filter_map(|value| if let ScVal::Address(address) = value { Some(address) } else { None }).collect()
}

fn symbol(name: &str) -> ScVal {
    ScVal::Symbol(name.try_into().unwrap())
}

fn pattern(contract: &str, topics: impl IntoIterator<Item = Option<topic::Value>>) -> EventPattern {
    EventPattern { contract: contract.into(), topics: topics.into_iter().map(|value| Topic { value }).collect() }
}

fn by_events(patterns: impl Into<Vec<EventPattern>>) -> Vec<Any> {
    vec![transform("EventFilter", EventFilter { patterns: patterns.into() })]
}

fn by_accounts(accounts: Vec<String>) -> Any {
    transform("AccountFilter", AccountFilter { accounts })
}

#[tokio::test]
async fn successful_only_and_header_only() {
    let sample = Sample::start().await;
    let succeeded = |transaction: &Transaction| transaction.status() == TransactionStatus::Success;
    assert!(sample.check(vec![transform("SuccessfulOnly", SuccessfulOnly {})], succeeded).await > 0);
    assert_eq!(sample.check(vec![transform("HeaderOnly", HeaderOnly {})], |_| false).await, 0);
}

#[tokio::test]
async fn by_account_in_any_role_and_however_it_is_typed() {
    let sample = Sample::start().await;
    let accounts: Vec<_> = addresses_in_topics(&sample).iter().filter_map(|it| it.to_string().parse().ok()).collect();
    let [stellar_strkey::ed25519::PublicKey(first), .., stellar_strkey::ed25519::PublicKey(last)] = accounts[..] else {
        panic!("the sample has few accounts")
    };
    let muxed = stellar_strkey::ed25519::MuxedAccount { ed25519: last, id: 7 };
    let filter = by_accounts(vec![format!(" {}\r\n", accounts[0]).to_lowercase(), format!("{muxed}")]);
    let involved = |transaction: &Transaction| names(transaction, &first) || names(transaction, &last);
    assert!(sample.check(vec![filter.clone()], involved).await > 0);

    let both = vec![filter, transform("SuccessfulOnly", SuccessfulOnly {})];
    assert!(sample.check(both, |it| involved(it) && it.status() == TransactionStatus::Success).await > 0);
}

#[tokio::test]
async fn by_contract() {
    let sample = Sample::start().await;
    let emitters: BTreeSet<_> = sample.transactions().flat_map(events).filter_map(|event| event.contract_id).collect();
    // That of the native asset, which emits every fee, would pass nearly everything.
    let fees = sample.transactions().flat_map(events).find(|event| topics(event).first() == Some(&symbol("fee")));
    let others: Vec<_> =
        emitters.into_iter().filter(|id| Some(id) != fees.as_ref().unwrap().contract_id.as_ref()).collect();
    let filter = ContractFilter { contracts: others.iter().take(3).map(ToString::to_string).collect() };
    let involved = |transaction: &Transaction| others.iter().take(3).any(|id| names(transaction, &id.0.0));
    assert!(sample.check(vec![transform("ContractFilter", filter)], involved).await > 0);
}

#[tokio::test]
async fn by_event_topic() {
    let sample = Sample::start().await;
    let is_transfer = |event: &ContractEvent| topics(event).first() == Some(&symbol("transfer"));
    let transfer = sample.transactions().flat_map(events).filter(is_transfer).nth(5).unwrap();
    let (contract, to) = (transfer.contract_id.clone().unwrap(), topics(&transfer)[2].clone());
    let ScVal::Address(receiver) = &to else { panic!("{to:?}") };
    let named = |name: &str| Some(topic::Value::Symbol(name.into()));
    let emits = |transaction: &Transaction, fits: &dyn Fn(&ContractEvent) -> bool| events(transaction).iter().any(fits);

    let either = by_events([pattern("", [named("transfer")]), pattern("", [named("mint")])]);
    let fits = |event: &ContractEvent| is_transfer(event) || topics(event).first() == Some(&symbol("mint"));
    assert!(sample.check(either, |it| emits(it, &fits)).await > 0);

    let fits = |event: &ContractEvent| {
        is_transfer(event) && event.contract_id.as_ref() == Some(&contract) && topics(event).get(2) == Some(&to)
    };
    for last in
        [topic::Value::Address(receiver.to_string()), topic::Value::Xdr(to.to_xdr(Limits::none()).unwrap().into())]
    {
        let exact = by_events([pattern(&contract.to_string(), [named("transfer"), None, Some(last)])]);
        assert!(sample.check(exact, |it| emits(it, &fits)).await > 0);
    }

    let of_contract = |event: &ContractEvent| event.contract_id.as_ref() == Some(&contract);
    let among_others = (0..50).map(|index| pattern("", [named(&format!("other{index}"))]));
    let among_others: Vec<_> = among_others.chain([pattern(&contract.to_string(), [None, None, None])]).collect();
    let fits = |event: &ContractEvent| of_contract(event) && topics(event).len() >= 3;
    assert!(sample.check(by_events(among_others), |it| emits(it, &fits)).await > 0);
    let any_four = by_events([pattern("", [None, None, None, None])]);
    assert!(sample.check(any_four, |it| emits(it, &|event| topics(event).len() >= 4)).await > 0);

    let longer_than_any = by_events([pattern("", [named("fee"), None, None, None, None, None])]);
    assert_eq!(sample.check(longer_than_any, |_| false).await, 0);
}

#[tokio::test]
async fn unknown_malformed_and_oversized_filters_are_refused() {
    let server = Server::start(20, Memory::of(sample_blocks())).await;
    let account = format!("{}", stellar_strkey::ed25519::PublicKey([7; 32]));
    let seed = "SBU2RRGLXH3E5CQHTD3ODLDF2BWDCYUSSBLLZ5GNW7JXHDIYKXZWHOKR";
    let topic = |value| by_events([pattern("", [Some(value)])]);
    for (transforms, code, cause) in [
        (vec![transform("Nothing", HeaderOnly {})], Code::Unknown, "unknown transform"),
        (vec![by_accounts(vec![])], Code::InvalidArgument, "0 accounts"),
        (vec![by_accounts(vec!["GABC".into()])], Code::InvalidArgument, "\"GABC\" is not an account"),
        (vec![by_accounts(vec![seed.into()])], Code::InvalidArgument, "a value that begins with S is not"),
        (vec![by_accounts(vec![account.clone(); 10_001])], Code::InvalidArgument, "1 to 10000"),
        (
            vec![transform("ContractFilter", ContractFilter { contracts: vec![account.clone()] })],
            Code::InvalidArgument,
            "C…",
        ),
        (vec![transform("HeaderOnly", HeaderOnly {}); 17], Code::InvalidArgument, "1 to 16"),
        (by_events(vec![pattern("", []); 1001]), Code::InvalidArgument, "1 to 1000"),
        (by_events([pattern("", vec![None; 17])]), Code::InvalidArgument, "17 topics"),
        (topic(topic::Value::Symbol("x".repeat(33))), Code::InvalidArgument, "over 32 bytes"),
        (topic(topic::Value::Xdr(vec![0, 0, 0, 99].into())), Code::InvalidArgument, "no ScVal"),
        (vec![by_accounts(vec![account.clone(); 20_000])], Code::ResourceExhausted, "1048576 bytes"),
    ] {
        let single = SingleBlockRequest { transforms: transforms.clone(), ..by_number(2) };
        let refusals = [
            server.client.refusal(Request { transforms, ..range(2, 3) }).await,
            server.client.fetch(single).await.unwrap_err(),
        ];
        for refusal in refusals {
            assert!(refusal.code() == code && refusal.message().contains(cause), "{cause}: {refusal}");
        }
    }
    let at_the_limit = vec![by_accounts(vec![account; 10_000])];
    assert_eq!(server.client.all(Request { transforms: at_the_limit, ..range(2, 3) }).await.len(), 2);
}
