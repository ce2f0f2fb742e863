//! Makes `object_store` retry every request whose connection fails. Left to itself it gives up on conditional writes
//! and deletions, which are safe to repeat here, and on any listing or receipt that is cut short.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use reqwest::Method;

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
        let mut query = request.uri().query().unwrap_or_default().split('&');
        // A download is streamed, and resumes where it broke.
        let is_download = request.method() == Method::GET && !query.any(|pair| LISTING_MARKS.contains(&pair));
        let response = self.0.execute(request).await.map_err(worth_repeating)?;
        if is_download {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Ok(HttpResponse::from_parts(head, body.bytes().await.map_err(worth_repeating)?.into()))
    }
}

fn worth_repeating(error: HttpError) -> HttpError {
    match error.kind() {
        HttpErrorKind::InvalidRequest | HttpErrorKind::Connect | HttpErrorKind::Request => error,
        _ => HttpError::new(HttpErrorKind::Request, error),
    }
}
