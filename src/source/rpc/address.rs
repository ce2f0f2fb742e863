//! An endpoint's URL and headers. Providers put API keys in either, so only the host is ever shown.

use std::fmt;
use std::str::FromStr;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

/// Shorter parts of a URL, such as `v1` or `rpc`, are no secrets, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 6;

/// Where a Stellar RPC server is, and the headers to send it. It displays without path, query or credentials.
#[derive(Clone)]
pub struct RpcEndpoint {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
}

/// A URL or header that cannot be used. The message does not repeat it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum InvalidEndpoint {
    #[error("it is not an http:// or https:// URL")]
    Url,
    #[error("it is not a header of the form `Name: value`")]
    Header,
}

impl FromStr for RpcEndpoint {
    type Err = InvalidEndpoint;

    fn from_str(url: &str) -> Result<Self, InvalidEndpoint> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self { url: url.ok_or(InvalidEndpoint::Url)?, headers: HeaderMap::new() })
    }
}

impl RpcEndpoint {
    /// Adds a header, written as `Name: value`.
    pub fn add_header(&mut self, header: &str) -> Result<(), InvalidEndpoint> {
        let (name, value) = header.split_once(':').ok_or(InvalidEndpoint::Header)?;
        let name = HeaderName::from_str(name.trim()).map_err(|_| InvalidEndpoint::Header)?;
        let mut value = HeaderValue::from_str(value.trim()).map_err(|_| InvalidEndpoint::Header)?;
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(())
    }

    /// Makes text from the server fit for a log: short, on one line, and without any key that it echoes.
    pub(super) fn scrub(&self, text: &str) -> String {
        let url = &self.url;
        let decoded_query: Vec<_> = url.query_pairs().map(|(_, value)| value).collect();
        let in_url = [url.username(), url.password().unwrap_or(""), url.path(), url.query().unwrap_or("")];
        let in_headers = self.headers.values().filter_map(|value| value.to_str().ok());
        let secrets = (in_url.into_iter().chain(in_headers).flat_map(|part| part.split(['/', '&', '=', ' '])))
            .chain(decoded_query.iter().map(AsRef::as_ref))
            .filter(|secret| secret.len() >= SHORTEST_SECRET);
        let hidden = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        hidden.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(300).collect()
    }
}

impl fmt::Display for RpcEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl fmt::Debug for RpcEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
