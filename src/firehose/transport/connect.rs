//! The Connect protocol, in Protobuf and in JSON. Its streams carry the same envelopes as gRPC.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{self, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message as _;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use serde_json::json;
use tonic::{Code, Status};

use super::envelope::{
    MAX_REQUEST_BYTES, chunks, envelope, in_time, read_message, request_encoding, response_encoding, too_large,
};
use crate::firehose::message::{Encoding, Message, compute};
use crate::firehose::service::{Method, Replies, Service};

const END_OF_STREAM: u8 = 2;

/// The names that differ between a stream and a single reply.
struct Names {
    protobuf: &'static str,
    json: &'static str,
    encoding: &'static str,
    accepted: &'static str,
}

const UNARY: Names = Names {
    protobuf: "application/proto",
    json: "application/json",
    encoding: "content-encoding",
    accepted: "accept-encoding",
};

const STREAMING: Names = Names {
    protobuf: "application/connect+proto",
    json: "application/connect+json",
    encoding: "connect-content-encoding",
    accepted: "connect-accept-encoding",
};

pub(super) async fn call(
    service: &Service,
    descriptors: &DescriptorPool,
    method: Method,
    peer: SocketAddr,
    request: Request,
) -> Response {
    let (request, body) = request.into_parts();
    let headers = &request.headers;
    let names = if method.is_streaming() { STREAMING } else { UNARY };
    if request.method != http::Method::POST {
        let hint = format!("call this method by POST, with the content type {}\n", names.json);
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")], hint).into_response();
    }
    let stated = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    let is_stated = |name: &&str| stated.is_some_and(|stated| stated.trim().eq_ignore_ascii_case(name));
    let Some(content_type) = [names.protobuf, names.json].into_iter().find(is_stated) else {
        let hint = format!("the content type must be {} or {}, or that of gRPC\n", names.protobuf, names.json);
        return (StatusCode::UNSUPPORTED_MEDIA_TYPE, hint).into_response();
    };
    // Each of our services has one method.
    let as_json = descriptors.get_service_by_name(method.service()).filter(|_| content_type == names.json);
    let as_json = as_json.and_then(|service| service.methods().next());

    let message = in_time(async {
        let encoding = request_encoding(headers, names.encoding)?;
        let body = if method.is_streaming() { body } else { enveloped(body, encoding).await? };
        let message = read_message(body, encoding).await?;
        as_json.as_ref().map_or(Ok(message.clone()), |method| from_json(method.input(), &message))
    });
    let encoding = response_encoding(headers, names.encoding, names.accepted).filter(|_| as_json.is_none());
    let replies = service.call(method, peer, headers, message, encoding).await;
    let mut replies = replies.unwrap_or_else(|status| futures::stream::iter([Err(status)]).boxed());
    if let Some(output) = as_json.map(|method| method.output()) {
        replies = replies.and_then(move |message| to_json(output.clone(), message)).boxed();
    }

    let (body, encoding) = if method.is_streaming() {
        (Body::from_stream(stream_body(replies)), encoding)
    } else {
        match replies.try_collect::<Vec<_>>().await.map(|mut messages| messages.pop()) {
            Ok(Some(message)) => (message.pieces.concat().into(), message.encoding),
            Ok(None) => (Body::empty(), None),
            Err(status) => {
                let json = [(header::CONTENT_TYPE, UNARY.json)];
                return (name_and_status(status.code()).1, json, error_json(&status).to_string()).into_response();
            }
        }
    };
    let mut response = ([(header::CONTENT_TYPE, content_type)], body).into_response();
    if let Some(encoding) = encoding {
        response.headers_mut().insert(names.encoding, HeaderValue::from_static(encoding.name()));
    }
    response
}

/// A bare message, as a stream of one.
async fn enveloped(body: Body, encoding: Option<Encoding>) -> Result<Body, Status> {
    let message = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|error| {
        let error = error.into_inner();
        if error.is::<http_body_util::LengthLimitError>() { too_large() } else { Status::cancelled(error.to_string()) }
    })?;
    Ok([&envelope(encoding.is_some().into(), message.len())[..], &message].concat().into())
}

fn stream_body(mut replies: Replies) -> impl Stream<Item = Result<Bytes, Infallible>> {
    async_stream::stream! {
        let end = loop {
            match replies.next().await {
                Some(Ok(message)) => {
                    for chunk in chunks(message) {
                        yield Ok(chunk);
                    }
                }
                Some(Err(status)) => break json!({ "error": error_json(&status) }).to_string(),
                None => break "{}".to_owned(),
            }
        };
        yield Ok([&envelope(END_OF_STREAM, end.len())[..], end.as_bytes()].concat().into());
    }
}

fn from_json(descriptor: MessageDescriptor, json: &[u8]) -> Result<Bytes, Status> {
    let mut json = serde_json::Deserializer::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json));
    let message = DynamicMessage::deserialize(descriptor.clone(), &mut json);
    let message = message.and_then(|message| json.end().map(|()| message));
    let invalid = |error: serde_json::Error| {
        let name = descriptor.full_name();
        Status::invalid_argument(format!("the request is not a JSON object of {name}: {:.300}", error.to_string()))
    };
    Ok(message.map_err(invalid)?.encode_to_vec().into())
}

async fn to_json(descriptor: MessageDescriptor, message: Message) -> Result<Message, Status> {
    compute(message.len(), move || {
        let unfit = |error: &dyn std::error::Error| Status::internal(format!("cannot write JSON: {error}"));
        let message = DynamicMessage::decode(descriptor, Bytes::from(message.pieces.concat()));
        let json = serde_json::to_vec(&message.map_err(|error| unfit(&error))?).map_err(|error| unfit(&error))?;
        Ok(Message { encoding: None, pieces: vec![json.into()] })
    })
    .await
}

fn error_json(status: &Status) -> serde_json::Value {
    json!({ "code": name_and_status(status.code()).0, "message": status.message() })
}

/// Of the codes that the service gives.
fn name_and_status(code: Code) -> (&'static str, StatusCode) {
    match code {
        Code::InvalidArgument => ("invalid_argument", StatusCode::BAD_REQUEST),
        Code::DeadlineExceeded => ("deadline_exceeded", StatusCode::GATEWAY_TIMEOUT),
        Code::NotFound => ("not_found", StatusCode::NOT_FOUND),
        Code::ResourceExhausted => ("resource_exhausted", StatusCode::TOO_MANY_REQUESTS),
        Code::Unimplemented => ("unimplemented", StatusCode::NOT_IMPLEMENTED),
        Code::Internal => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
        Code::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        Code::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
        _ => ("unknown", StatusCode::INTERNAL_SERVER_ERROR),
    }
}
