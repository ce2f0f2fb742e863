//! The five bytes that stand before a message in gRPC and in a Connect stream, and the choice of compression.

use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use bytes::{Buf, Bytes};
use tonic::codec::{CompressionEncoding, DecodeBuf, Decoder, Streaming};
use tonic::{Code, Status};

use crate::firehose::message::{Encoding, Message};
use crate::firehose::quoted;

/// Before and after decompression. A filter of 10,000 addresses takes 580 KB.
pub(super) const MAX_REQUEST_BYTES: usize = 1 << 20;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A shorter piece is cheaper to copy than to send in a frame of its own.
const MIN_SHARED_BYTES: usize = 8 << 10;

pub(super) fn envelope(flags: u8, length: usize) -> [u8; 5] {
    let [a, b, c, d] = (length as u32).to_be_bytes();
    [flags, a, b, c, d]
}

/// The message behind its envelope, as chunks of a body.
pub(super) fn chunks(message: Message) -> Vec<Bytes> {
    let mut copied = envelope(message.encoding.is_some().into(), message.len()).to_vec();
    let mut chunks = Vec::with_capacity(3);
    for piece in message.pieces {
        if piece.len() < MIN_SHARED_BYTES {
            copied.extend_from_slice(&piece);
        } else {
            chunks.extend([std::mem::take(&mut copied).into(), piece]);
        }
    }
    chunks.push(copied.into());
    chunks.retain(|chunk: &Bytes| !chunk.is_empty());
    chunks
}

/// The encoding of a request, named by the header `name`.
pub(super) fn request_encoding(headers: &HeaderMap, name: &str) -> Result<Option<Encoding>, Status> {
    match headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes())).as_deref() {
        None | Some("identity") => Ok(None),
        Some(other) => match Encoding::ALL.into_iter().find(|encoding| encoding.name() == other) {
            None => Err(Status::unimplemented(format!("the encoding {} is neither gzip nor zstd", quoted(other)))),
            known => Ok(known),
        },
    }
}

/// The request's own encoding, or else the best that the header `accepted` lists.
pub(super) fn response_encoding(headers: &HeaderMap, used: &str, accepted: &str) -> Option<Encoding> {
    let listed = || headers.get_all(accepted).into_iter().flat_map(|list| list.to_str().unwrap_or_default().split(','));
    let is_listed = |encoding: &Encoding| listed().any(|name| name.trim() == encoding.name());
    request_encoding(headers, used).ok().flatten().or_else(|| Encoding::ALL.into_iter().find(is_listed))
}

/// The first message of a body of envelopes.
pub(super) async fn read_message(body: Body, encoding: Option<Encoding>) -> Result<Bytes, Status> {
    let encoding = encoding.map(|encoding| match encoding {
        Encoding::Gzip => CompressionEncoding::Gzip,
        Encoding::Zstd => CompressionEncoding::Zstd,
    });
    match Streaming::new_request(Undecoded, body, encoding, Some(MAX_REQUEST_BYTES)).message().await {
        Ok(message) => message.ok_or_else(|| Status::invalid_argument("the request has no message")),
        Err(status) if matches!(status.code(), Code::OutOfRange | Code::ResourceExhausted) => Err(too_large()),
        Err(status) => Err(status),
    }
}

pub(super) fn too_large() -> Status {
    Status::resource_exhausted(format!("the request is over the limit of {MAX_REQUEST_BYTES} bytes"))
}

/// A client that never finishes its request must not keep a stream's place.
pub(super) async fn in_time(request: impl Future<Output = Result<Bytes, Status>>) -> Result<Bytes, Status> {
    let late = |_| Status::deadline_exceeded(format!("the request did not arrive within {REQUEST_TIMEOUT:?}"));
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.map_err(late)?
}

struct Undecoded;

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
