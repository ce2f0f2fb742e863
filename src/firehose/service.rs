//! The methods of the API, the same for every protocol: an encoded request in, encoded messages out.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::HeaderMap;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use prost::Message as _;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::call::{Call, Gate};
use super::chain::Chain;
use super::cursor::{BlockRef, Cursor, StepKind};
use super::filter::{Filter, Filters};
use super::message::{Encoding, Message, SharedBlock};
use super::quoted;
use super::settings::Settings;
use super::steps::{Start, Step, check_order, steps};
use crate::block::proto::bstream::BlockRequest;
use crate::block::proto::firehose::info_response::BlockIdEncoding;
use crate::block::proto::firehose::single_block_request::Reference;
use crate::block::proto::firehose::{
    BlockMetadata, ForkStep, InfoResponse, Request, Response, SingleBlockRequest, SingleBlockResponse,
};
use crate::block::proto::headinfo::HeadInfoResponse;

/// How many blocks of one stream are filtered and compressed at once, and so held for a client that stalls.
const BLOCKS_IN_WORK: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Blocks,
    Block,
    Info,
    Feed,
    HeadInfo,
}

/// The replies to a call. An error is the last of them.
pub(super) type Replies = BoxStream<'static, Result<Message, Status>>;

pub(super) struct Service {
    chain: Arc<Chain>,
    gate: Gate,
    filters: Filters,
    info: Mutex<InfoResponse>,
    /// Ends the streams that have no end of their own.
    draining: CancellationToken,
    /// Ends the rest.
    closing: CancellationToken,
}

struct Answer {
    replies: Replies,
    is_endless: bool,
}

impl Method {
    pub(super) const ALL: [Self; 5] = [Self::Blocks, Self::Block, Self::Info, Self::Feed, Self::HeadInfo];

    /// `service/method`, which is also its path.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Blocks => "sf.firehose.v2.Stream/Blocks",
            Self::Block => "sf.firehose.v2.Fetch/Block",
            Self::Info => "sf.firehose.v2.EndpointInfo/Info",
            Self::Feed => "sf.bstream.v1.BlockStream/Blocks",
            Self::HeadInfo => "sf.headinfo.v1.HeadInfo/GetHeadInfo",
        }
    }

    pub(super) fn service(self) -> &'static str {
        self.name().split('/').next().unwrap_or_default()
    }

    pub(super) fn is_streaming(self) -> bool {
        matches!(self, Self::Blocks | Self::Feed)
    }
}

impl Service {
    pub(super) fn new(
        chain: Arc<Chain>,
        settings: &Settings,
        draining: CancellationToken,
        closing: CancellationToken,
    ) -> Self {
        let (chain_name, chain_name_aliases) = settings.chain_names();
        let info = Mutex::new(InfoResponse {
            chain_name,
            chain_name_aliases,
            block_id_encoding: BlockIdEncoding::Hex.into(),
            block_features: settings.block_features.clone(),
            ..InfoResponse::default()
        });
        Self { chain, gate: Gate::new(settings), filters: Filters::default(), info, draining, closing }
    }

    /// Answers a call. `request` is read only once the call is admitted.
    pub(super) async fn call(
        &self,
        method: Method,
        peer: SocketAddr,
        headers: &HeaderMap,
        request: impl Future<Output = Result<Bytes, Status>>,
        encoding: Option<Encoding>,
    ) -> Result<Replies, Status> {
        let mut call = Call::start(method, peer);
        let answer = async {
            self.gate.admit(&mut call, headers)?;
            self.answer(&mut call, request.await?, encoding).await
        };
        let Answer { replies, is_endless } = match answer.await {
            Ok(answer) => answer,
            Err(status) => {
                call.end(&status);
                return Err(status);
            }
        };
        let shutdown = if is_endless { self.draining.clone() } else { self.closing.clone() };
        Ok(Box::pin(async_stream::stream! {
            let mut replies = replies.take_until(Box::pin(shutdown.cancelled()));
            let failure = loop {
                match replies.next().await {
                    Some(Ok(message)) => {
                        call.sent(message.len());
                        yield Ok(message);
                        // Blocks may be ready without end, and other streams share this thread.
                        tokio::task::consume_budget().await;
                    }
                    Some(Err(status)) => break status,
                    None if replies.take_result().is_some() => {
                        break Status::unavailable("the server is shutting down; resume from the last cursor");
                    }
                    None => return call.end(&Status::ok("")),
                }
            };
            call.end(&failure);
            yield Err(failure);
        }))
    }

    async fn answer(&self, call: &mut Call, request: Bytes, encoding: Option<Encoding>) -> Result<Answer, Status> {
        let message = match call.method {
            Method::Blocks => return self.blocks(call, decode(request)?, encoding),
            Method::Feed => return self.feed(call, decode(request)?),
            Method::Block => self.block(call, decode(request)?, encoding).await?,
            Method::Info => Message::small(&self.info().await?),
            Method::HeadInfo => Message::small(&self.head_info()?),
        };
        Ok(Answer { replies: stream::once(future::ok(message)).boxed(), is_endless: false })
    }

    fn blocks(&self, call: &mut Call, request: Request, encoding: Option<Encoding>) -> Result<Answer, Status> {
        let Request { start_block_num, cursor, stop_block_num, final_blocks_only, transforms } = request;
        let filter = self.filters.get(&transforms)?;
        let cursor = (!cursor.is_empty()).then(|| parse_cursor(&cursor)).transpose()?;
        let from =
            cursor.as_ref().map_or(format!("start={start_block_num}"), |at| format!("cursor={}", at.block.number));
        call.request =
            format!("{from} stop={stop_block_num} final={final_blocks_only} transforms={}", transforms.len());

        let stop = if stop_block_num == 0 { u64::MAX } else { stop_block_num };
        check_order(start_block_num.try_into().unwrap_or(0), stop)?;
        if final_blocks_only && cursor.as_ref().is_some_and(|cursor| !cursor.is_final()) {
            return Err(Status::invalid_argument("final_blocks_only cannot resume from a cursor that is not final"));
        }
        let start = cursor.map_or(Start::Block(start_block_num), Start::After);
        let reply = move |step: Result<Step, Status>| {
            let filter = filter.clone();
            async move {
                let Step { block, cursor } = step?;
                let step = match cursor.step {
                    StepKind::Undo => ForkStep::StepUndo,
                    _ if final_blocks_only => ForkStep::StepFinal,
                    _ => ForkStep::StepNew,
                };
                let rest =
                    Response { block: None, step: step.into(), cursor: cursor.to_opaque(), metadata: metadata(&block) };
                respond(&block, filter, rest.encode_to_vec(), encoding).await
            }
        };
        let replies = steps(self.chain.clone(), start, stop, final_blocks_only).map(reply);
        Ok(Answer { replies: replies.buffered(BLOCKS_IN_WORK).boxed(), is_endless: stop == u64::MAX })
    }

    async fn block(
        &self,
        call: &mut Call,
        request: SingleBlockRequest,
        encoding: Option<Encoding>,
    ) -> Result<Message, Status> {
        let filter = self.filters.get(&request.transforms)?;
        let (number, id) = match request.reference {
            None => (0, String::new()),
            Some(Reference::BlockNumber(block)) => (block.num, String::new()),
            Some(Reference::BlockHashAndNumber(block)) => {
                (block.num, block.hash.trim().trim_start_matches("0x").to_ascii_lowercase())
            }
            Some(Reference::Cursor(at)) => parse_cursor(&at.cursor).map(|at| (at.block.number, at.block.id))?,
        };
        call.request = format!("block={number} transforms={}", request.transforms.len());

        let head = self.require_head()?.number;
        let (found, with_id) = match id.is_empty() {
            true => (self.chain.canonical(number).await?, String::new()),
            false => (self.chain.find(number, &id).await?, format!(" with id {}", quoted(&id))),
        };
        let block = found.ok_or_else(|| match number > head {
            true => Status::not_found(format!("block {number} is above this server's head, {head}")),
            false => Status::not_found(format!("block {number}{with_id} was not found")),
        })?;
        let rest = SingleBlockResponse { block: None, metadata: metadata(&block) };
        respond(&block, filter, rest.encode_to_vec(), encoding).await
    }

    async fn info(&self) -> Result<InfoResponse, Status> {
        self.require_head()?;
        let first = self.chain.raise_to_first(0).await?;
        let known = self.info.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if known.first_streamable_block_num == first && !known.first_streamable_block_id.is_empty() {
            return Ok(known);
        }
        let missing = || Status::unavailable(format!("the first streamable block, {first}, was not found"));
        let id = self.chain.canonical(first).await?.ok_or_else(missing)?.id.clone();
        let info = InfoResponse { first_streamable_block_num: first, first_streamable_block_id: id, ..known };
        self.info.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&info);
        Ok(info)
    }

    /// The blocks that join the chain, uncompressed as from firecore's relayer. The reader works out the steps.
    fn feed(&self, call: &mut Call, request: BlockRequest) -> Result<Answer, Status> {
        call.request = format!("burst={} requester={}", request.burst, quoted(&request.requester));
        let chain = self.chain.clone();
        let steps = stream::once(async move {
            chain.hub.until(|blocks| blocks.head().is_some()).await;
            let start = chain.hub.read(|blocks| {
                let wanted = match request.burst {
                    0.. => blocks.head().map(|head| head.number.saturating_sub(request.burst.unsigned_abs())),
                    -1 => blocks.lib().map(|lib| lib.number),
                    ..-1 => Some(request.burst.unsigned_abs()),
                };
                wanted.max(blocks.lowest()).unwrap_or_default()
            });
            steps(chain, Start::Block(start.try_into().unwrap_or(i64::MAX)), u64::MAX, false)
        });
        let reply = |step: Step| future::ok((step.cursor.step != StepKind::Undo).then(|| Message::block(&step.block)));
        Ok(Answer { replies: steps.flatten().try_filter_map(reply).boxed(), is_endless: true })
    }

    fn head_info(&self) -> Result<HeadInfoResponse, Status> {
        let head = self.require_head()?;
        let BlockRef { number: lib_num, id: lib_id } =
            self.chain.hub.read(|blocks| blocks.lib().cloned()).unwrap_or_else(|| BlockRef::parent_of(&head));
        Ok(HeadInfoResponse {
            lib_num,
            lib_id,
            head_num: head.number,
            head_id: head.id.clone(),
            head_time: head.timestamp,
        })
    }

    fn require_head(&self) -> Result<SharedBlock, Status> {
        self.chain
            .hub
            .read(|blocks| blocks.head().cloned())
            .ok_or_else(|| Status::unavailable("the server has no block yet"))
    }
}

async fn respond(
    block: &SharedBlock,
    filter: Option<Arc<Filter>>,
    rest: Vec<u8>,
    encoding: Option<Encoding>,
) -> Result<Message, Status> {
    match filter {
        Some(filter) => Message::response(&filter.apply(block).await?, rest, encoding).await,
        None => Message::response(block.payload(), rest, encoding).await,
    }
}

fn metadata(block: &SharedBlock) -> Option<BlockMetadata> {
    Some(BlockMetadata {
        num: block.number,
        id: block.id.clone(),
        parent_num: block.parent_num,
        parent_id: block.parent_id.clone(),
        lib_num: block.lib_num,
        time: block.timestamp,
    })
}

fn decode<M: prost::Message + Default>(request: Bytes) -> Result<M, Status> {
    M::decode(request).map_err(|error| Status::invalid_argument(error.to_string()))
}

fn parse_cursor(opaque: &str) -> Result<Cursor, Status> {
    Cursor::from_opaque(opaque).map_err(|error| Status::invalid_argument(error.to_string()))
}
