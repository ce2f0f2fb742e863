//! Makes `object_store` retry every request whose connection fails. Left to itself it gives up on conditional writes
//! and deletions, which are safe to repeat here, and on any listing or receipt that is cut short.
//! Each failure is logged, so that a run which is retrying does not look hung.

use std::error::Error;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use reqwest::{Method, StatusCode};

/// The query parameters that make a `GET` a listing, in S3's and Google's API and in Azure's.
const LISTING_MARKS: [&str; 2] = ["list-type=2", "comp=list"];

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        ReqwestConnector::default().connect(options).map(|client| HttpClient::new(Repeatable(client)))
    }
}

#[derive(Debug)]
struct Repeatable(HttpClient);

#[async_trait]
impl HttpService for Repeatable {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The rest of a URL may hold a key.
        let host = request.uri().host().unwrap_or_default().to_owned();
        let outcome = self.exchange(request).await;
        let trouble = match &outcome {
            Err(error) => Some(crate::source::with_causes(error.source().unwrap_or(error))),
            Ok(response) => {
                let status = response.status();
                (status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS).then(|| status.to_string())
            }
        };
        if let Some(trouble) = trouble {
            metrics::counter!("firestellar_retries_total").increment(1);
            tracing::warn!("a request to {host} failed: {trouble}");
        }
        outcome.map_err(worth_repeating)
    }
}

impl Repeatable {
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        // A download is streamed, and resumes where it broke.
        let is_download = request.method() == Method::GET && !query.any(|pair| LISTING_MARKS.contains(&pair));
        let response = self.0.execute(request).await?;
        if is_download {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
    }
}

fn worth_repeating(error: HttpError) -> HttpError {
    match error.kind() {
        HttpErrorKind::InvalidRequest | HttpErrorKind::Connect | HttpErrorKind::Request => error,
        _ => HttpError::new(HttpErrorKind::Request, error),
    }
}
