//! One JSON-RPC call over HTTP, and what each way of failing means.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::RpcEndpoint;
use super::failure::Failure;
use crate::source::SourceFault;
use crate::source::retry::with_causes;

/// The longest pause that a `Retry-After` header can ask for.
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

/// The server's code for a call that took too long.
const TIMED_OUT: i64 = -32001;

pub(super) struct Transport {
    pub(super) endpoint: RpcEndpoint,
    client: reqwest::Client,
    /// Set by `Retry-After`, for all calls in flight or to come.
    paused_until: Mutex<Instant>,
    /// The URL has proved right.
    has_answered: AtomicBool,
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<ReplyError>,
}

#[derive(Deserialize)]
struct ReplyError {
    code: i64,
    message: String,
}

impl Transport {
    /// Redirects are not followed, since they would carry API keys to another host.
    pub(super) fn client() -> reqwest::Result<reqwest::Client> {
        reqwest::Client::builder()
            .user_agent(concat!("firestellar/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .http2_adaptive_window(true)
            .build()
    }

    pub(super) fn new(endpoint: RpcEndpoint, client: reqwest::Client) -> Self {
        Self { endpoint, client, paused_until: Mutex::new(Instant::now()), has_answered: false.into() }
    }

    /// The body of the reply, of at most `max_bytes` once decompressed.
    pub(super) async fn post(
        &self,
        method: &str,
        params: Option<Value>,
        timeout: Duration,
        max_bytes: usize,
    ) -> Result<Vec<u8>, Failure> {
        let wait = self.pause(Duration::ZERO);
        if !wait.is_zero() {
            return Err(Failure::Passing { cause: "it asked for a pause".into(), wait });
        }
        // Servers before version 25 refuse an empty `params`.
        let mut call = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        if let Some(params) = params {
            call["params"] = params;
        }
        let request = self.client.post(self.endpoint.url.clone()).headers(self.endpoint.headers.clone());
        let mut response = request.json(&call).timeout(timeout).send().await.map_err(|error| self.broken(error))?;
        let status = response.status();
        if !status.is_success() && status != StatusCode::BAD_REQUEST {
            return Err(self.refusal(&response));
        }

        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if body.len() + chunk.len() > max_bytes {
                return Err(Failure::TooLarge { max_bytes });
            }
            body.reserve_exact((body.len() + chunk.len()).next_power_of_two().min(max_bytes) - body.len());
            body.extend_from_slice(&chunk);
        }
        // Some proxies give JSON-RPC errors this status.
        if status == StatusCode::BAD_REQUEST
            && !matches!(serde_json::from_slice::<Reply<IgnoredAny>>(&body), Ok(Reply { error: Some(_), .. }))
        {
            return Err(self.refusal(&response));
        }
        self.has_answered.store(true, Relaxed);
        Ok(body)
    }

    /// The result inside a reply's body. Fields that `T` does not have are ignored.
    pub(super) fn result<'a, T: Deserialize<'a>>(&self, body: &'a [u8]) -> Result<T, Failure> {
        let reply = serde_json::from_slice(body).map_err(|error| {
            Failure::passing(format!("unreadable reply: {}", self.endpoint.scrub(&error.to_string())))
        })?;
        match reply {
            Reply { error: Some(ReplyError { code, message }), .. } => {
                let message = self.endpoint.scrub(&message);
                Err(if code == TIMED_OUT { Failure::Overwhelmed(message) } else { Failure::Rejected { code, message } })
            }
            Reply { result: Some(result), .. } => Ok(result),
            Reply { .. } => Err(Failure::passing("its reply has neither a result nor an error".into())),
        }
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
        let too_slow = error.is_timeout() && !error.is_connect();
        let cause = self.endpoint.scrub(&with_causes(&error.without_url()));
        if too_slow { Failure::Overwhelmed(cause) } else { Failure::passing(cause) }
    }

    fn refusal(&self, response: &reqwest::Response) -> Failure {
        let status = response.status();
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        let wait = self.pause(asked.unwrap_or_default());
        let pause = asked.map(|asked| format!(", and it asks for a pause of {} seconds", asked.as_secs()));
        let cause = format!("HTTP status {status}{}", pause.unwrap_or_default());
        match status {
            StatusCode::GATEWAY_TIMEOUT | StatusCode::PAYLOAD_TOO_LARGE => Failure::Overwhelmed(cause),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => Failure::Passing { cause, wait },
            // A proxy says so while the server behind it is replaced.
            StatusCode::NOT_FOUND if self.has_answered.load(Relaxed) => Failure::Passing { cause, wait },
            _ if status.is_server_error() => Failure::Passing { cause, wait },
            _ => Failure::Lasting(SourceFault::Failed(format!("{cause}: check the URL and its API key"))),
        }
    }

    /// Pauses calls for at least `wait`, and returns how long they are paused.
    fn pause(&self, wait: Duration) -> Duration {
        let now = Instant::now();
        let mut until = self.paused_until.lock().unwrap_or_else(PoisonError::into_inner);
        *until = (now + wait.min(LONGEST_PAUSE)).max(*until);
        *until - now
    }
}

/// The header holds seconds or an HTTP date.
fn retry_after(value: &str) -> Option<Duration> {
    value.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}
