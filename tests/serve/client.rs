//! A Firehose client with a deadline on every wait.

use std::net::SocketAddr;
use std::time::Duration;

use firestellar::block::proto::Any;
use firestellar::block::proto::firehose::endpoint_info_client::EndpointInfoClient;
use firestellar::block::proto::firehose::fetch_client::FetchClient;
use firestellar::block::proto::firehose::single_block_request::{self as reference, Reference};
use firestellar::block::proto::firehose::stream_client::StreamClient;
use firestellar::block::proto::firehose::{
    ForkStep, InfoRequest, InfoResponse, Request, Response, SingleBlockRequest, SingleBlockResponse,
};
use prost::Message;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

pub const DEADLINE: Duration = Duration::from_secs(90);

pub const BLOCKS: &str = "sf.firehose.v2.Stream/Blocks";
pub const BLOCK: &str = "sf.firehose.v2.Fetch/Block";

#[derive(Clone)]
pub struct Client(pub Channel);

pub struct Blocks(pub Streaming<Response>);

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("no outcome in time")
}

/// Polls until `holds`.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    })
    .await;
}

pub fn http() -> reqwest::Client {
    // With no roots to load it is made at once.
    reqwest::Client::builder().tls_certs_only([]).no_proxy().timeout(DEADLINE).build().unwrap()
}

pub fn post(
    address: SocketAddr,
    method: &str,
    content_type: &str,
    body: impl Into<reqwest::Body>,
) -> reqwest::RequestBuilder {
    http().post(format!("http://{address}/{method}")).header("content-type", content_type).body(body)
}

pub fn enveloped(message: &impl Message) -> Vec<u8> {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
}

pub async fn is_ready(address: SocketAddr) -> bool {
    http().get(format!("http://{address}/healthz")).send().await.is_ok_and(|reply| reply.status().is_success())
}

pub fn range(start: i64, stop: u64) -> Request {
    Request { start_block_num: start, stop_block_num: stop, ..Request::default() }
}

pub fn resume(cursor: &str, stop: u64) -> Request {
    Request { cursor: cursor.into(), ..range(0, stop) }
}

pub fn final_only(request: Request) -> Request {
    Request { final_blocks_only: true, ..request }
}

pub fn transform(name: &str, message: impl Message) -> Any {
    Any {
        type_url: format!("type.googleapis.com/firestellar.transform.v1.{name}"),
        value: message.encode_to_vec().into(),
    }
}

pub fn by_number(num: u64) -> SingleBlockRequest {
    single(Reference::BlockNumber(reference::BlockNumber { num }))
}

pub fn by_id(num: u64, id: &str) -> SingleBlockRequest {
    single(Reference::BlockHashAndNumber(reference::BlockHashAndNumber { num, hash: id.into() }))
}

pub fn by_cursor(cursor: &str) -> SingleBlockRequest {
    single(Reference::Cursor(reference::Cursor { cursor: cursor.into() }))
}

fn single(reference: Reference) -> SingleBlockRequest {
    SingleBlockRequest { reference: Some(reference), transforms: Vec::new() }
}

pub fn number(response: &Response) -> u64 {
    response.metadata.as_ref().unwrap().num
}

pub fn id(response: &Response) -> &str {
    &response.metadata.as_ref().unwrap().id
}

pub fn numbers(responses: &[Response]) -> Vec<u64> {
    responses.iter().map(number).collect()
}

pub fn steps(responses: &[Response]) -> Vec<(ForkStep, &str)> {
    responses.iter().map(|response| (response.step(), id(response))).collect()
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self(Self::endpoint(address).connect_lazy())
    }

    /// A client that takes in only 64 KiB more than it reads, so that it soon holds the server up.
    pub fn with_small_window(address: SocketAddr) -> Self {
        Self(Self::endpoint(address).initial_stream_window_size(65_535).connect_lazy())
    }

    pub fn endpoint(address: SocketAddr) -> Endpoint {
        Endpoint::from_shared(format!("http://{address}")).unwrap()
    }

    pub fn stream_client(&self) -> StreamClient<Channel> {
        StreamClient::new(self.0.clone()).max_decoding_message_size(1 << 30)
    }

    pub async fn open(&self, request: Request) -> Result<Blocks, Status> {
        Ok(Blocks(soon(self.stream_client().blocks(request)).await?.into_inner()))
    }

    /// Every response of a request, and how it ended.
    pub async fn run(&self, request: Request) -> (Vec<Response>, Result<(), Status>) {
        match self.open(request).await {
            Ok(blocks) => blocks.rest().await,
            Err(status) => (Vec::new(), Err(status)),
        }
    }

    pub async fn all(&self, request: Request) -> Vec<Response> {
        let (responses, outcome) = self.run(request).await;
        outcome.unwrap();
        responses
    }

    /// The status of a request that must fail before any block.
    pub async fn refusal(&self, request: Request) -> Status {
        let (responses, outcome) = self.run(request).await;
        assert_eq!(numbers(&responses), [0; 0]);
        outcome.unwrap_err()
    }

    pub async fn fetch(&self, request: SingleBlockRequest) -> Result<SingleBlockResponse, Status> {
        let mut client = FetchClient::new(self.0.clone()).max_decoding_message_size(1 << 30);
        Ok(soon(client.block(request)).await?.into_inner())
    }

    pub async fn info(&self) -> Result<InfoResponse, Status> {
        Ok(soon(EndpointInfoClient::new(self.0.clone()).info(InfoRequest {})).await?.into_inner())
    }

    pub async fn wait_for_block(&self, number: u64) {
        eventually(async || self.fetch(by_number(number)).await.is_ok()).await;
    }
}

impl Blocks {
    pub async fn try_next(&mut self) -> Result<Option<Response>, Status> {
        soon(self.0.message()).await
    }

    pub async fn next(&mut self) -> Response {
        self.try_next().await.unwrap().expect("the stream ended")
    }

    pub async fn take(&mut self, count: usize) -> Vec<Response> {
        let mut responses = Vec::new();
        while responses.len() < count {
            responses.push(self.next().await);
        }
        responses
    }

    pub async fn rest(mut self) -> (Vec<Response>, Result<(), Status>) {
        let mut responses = Vec::new();
        loop {
            match self.try_next().await {
                Ok(Some(response)) => responses.push(response),
                outcome => return (responses, outcome.map(|_| ())),
            }
        }
    }

    pub async fn assert_idle(&mut self) {
        let outcome = tokio::time::timeout(Duration::from_millis(150), self.0.message()).await;
        assert!(
            outcome.is_err(),
            "{:?}",
            outcome.map(|outcome| outcome.map(|response| response.map(|it| it.metadata)))
        );
    }
}
