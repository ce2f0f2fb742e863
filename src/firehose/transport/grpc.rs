//! gRPC, with a body of messages that are already encoded and compressed.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use futures::{Stream, StreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use tonic::Status;

use super::envelope::{chunks, in_time, read_message, request_encoding, response_encoding};
use crate::firehose::service::{Method, Replies, Service};

const ENCODING: &str = "grpc-encoding";
const ACCEPTED: &str = "grpc-accept-encoding";

pub(super) async fn call(service: &Service, method: Method, peer: SocketAddr, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let headers = &request.headers;
    let message = in_time(async { read_message(body, request_encoding(headers, ENCODING)?).await });
    let encoding = response_encoding(headers, ENCODING, ACCEPTED);
    let mut response = match service.call(method, peer, headers, message, encoding).await {
        Ok(replies) => Response::new(Body::new(StreamBody::new(frames(replies)))),
        Err(status) => status.into_http(),
    };
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    headers.insert(ACCEPTED, HeaderValue::from_static("zstd,gzip,identity"));
    if let Some(encoding) = encoding {
        headers.insert(ENCODING, HeaderValue::from_static(encoding.name()));
    }
    response
}

fn frames(mut replies: Replies) -> impl Stream<Item = Result<Frame<bytes::Bytes>, Infallible>> {
    async_stream::stream! {
        let status = loop {
            match replies.next().await {
                Some(Ok(message)) => {
                    for chunk in chunks(message) {
                        yield Ok(Frame::data(chunk));
                    }
                }
                Some(Err(status)) => break status,
                None => break Status::ok(""),
            }
        };
        let mut trailers = HeaderMap::new();
        // Only binary details can fail, and there are none.
        _ = status.add_header(&mut trailers);
        yield Ok(Frame::trailers(trailers));
    }
}
