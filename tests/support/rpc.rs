//! A Stellar RPC server on loopback, with the real one's replies and errors, and faults on request.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Response, Uri};
use axum::serve::ListenerExt;
use firestellar::ledger::{Checks, Ledger};
use firestellar::network::Network;
use futures::StreamExt;
use serde_json::{Value, json};

/// Stops when dropped.
pub struct RpcServer {
    pub url: String,
    node: Arc<Mutex<Node>>,
    runtime: Option<tokio::runtime::Runtime>,
}

/// What the server holds and how it behaves. Change it at any time.
#[derive(Default)]
pub struct Node {
    pub passphrase: String,
    pub oldest: u32,
    pub latest: u32,
    pub latency: Duration,
    /// The operator's limit on a page.
    pub max_limit: u32,
    /// Larger pages run into the server's deadline.
    pub times_out_above: Option<u32>,
    /// It serves ledgers below `oldest` from a data lake.
    pub has_datastore: bool,
    /// Range errors come as internal errors, as in version 22.1.
    pub is_version_22: bool,
    /// `getHealth` fails, as it does when the newest ledger is old.
    pub is_unhealthy: bool,
    /// Replies have fields of a later version, and close times of the other JSON type.
    pub is_from_the_future: bool,
    /// Replies are compressed for clients that accept it.
    pub gzip: bool,
    /// What happens to the next `getLedgers` calls.
    pub faults: VecDeque<Fault>,
    /// Bodies that replace the replies to a method, each with its content encoding.
    pub canned: HashMap<&'static str, (&'static str, Bytes)>,
    pub calls: Vec<Call>,
    first: u32,
    entries: Vec<Bytes>,
}

#[derive(Clone, Debug)]
pub enum Fault {
    None,
    Status(u16),
    /// 429, with this `Retry-After`.
    RetryAfter(u64),
    Error(i64, String),
    Hang,
    HalfReply,
    NotJson,
}

pub struct Call {
    pub method: String,
    pub params: Value,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub at: Instant,
}

impl RpcServer {
    pub fn start(ledgers: &[Vec<u8>], network: &Network) -> Self {
        let parse = |xdr| Ledger::parse_with(xdr, Some(network), Checks::Structure).unwrap();
        let first = parse(&ledgers[0]).sequence();
        let node = Arc::new(Mutex::new(Node {
            passphrase: network.passphrase().into(),
            oldest: first,
            latest: first + ledgers.len() as u32 - 1,
            max_limit: 200,
            first,
            entries: ledgers.iter().map(|xdr| entry(&parse(xdr))).collect(),
            ..Node::default()
        }));

        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(answer).with_state(node.clone());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router).await
        });
        Self { url, node, runtime: Some(runtime) }
    }

    pub fn node(&self) -> MutexGuard<'_, Node> {
        self.node.lock().unwrap()
    }
}

impl Drop for RpcServer {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

impl Node {
    /// Serves these bytes as the ledger's meta.
    pub fn replace(&mut self, sequence: u32, xdr: &[u8]) {
        let slot = &mut self.entries[(sequence - self.first) as usize];
        let mut entry: Value = serde_json::from_slice(slot).unwrap();
        entry["metadataXdr"] = base64_simd::STANDARD.encode_to_string(xdr).into();
        *slot = entry.to_string().into();
    }

    pub fn calls_of(&self, method: &str) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.method == method).collect()
    }

    /// The parts of the reply's body.
    fn reply(&self, method: &str, params: &Value) -> Result<Vec<Bytes>, (i64, String)> {
        let (oldest, latest) = (self.oldest, self.latest);
        let mut ledgers = None;
        let mut result = match method {
            "getLedgers" => {
                let page = self.page(params)?;
                ledgers = Some(&self.entries[(page.start - self.first) as usize..(page.end - self.first) as usize]);
                let time = if self.is_from_the_future { json!("1") } else { json!(1) };
                json!({"latestLedger": latest, "oldestLedger": oldest, "latestLedgerCloseTime": time,
                       "oldestLedgerCloseTime": time, "cursor": (page.end - 1).to_string()})
            }
            _ if self.is_version_22 && !params.is_null() => return Err((-32602, "no parameters accepted".into())),
            "getNetwork" => json!({"passphrase": self.passphrase, "protocolVersion": 28}),
            "getHealth" if self.is_unhealthy => {
                return Err((-32603, "latency (1m0s) since last known ledger closed is too high (>30s)".into()));
            }
            "getHealth" => json!({"status": "healthy", "latestLedger": latest, "oldestLedger": oldest}),
            "getLatestLedger" => json!({"id": "00", "protocolVersion": 28, "sequence": latest}),
            _ => return Err((-32601, "method not found".into())),
        };
        if self.is_from_the_future {
            result["closeTime"] = 1.into();
            result["novelty"] = json!({"nested": [1, "two"]});
        }
        let Some(ledgers) = ledgers else {
            return Ok(vec![json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string().into()]);
        };
        let mut parts = vec![Bytes::from(r#"{"jsonrpc":"2.0","id":1,"result":{"ledgers":["#)];
        parts.extend(ledgers.iter().flat_map(|entry| [",".into(), entry.clone()]).skip(1));
        parts.push(format!("],{}}}", &result.to_string()[1..]).into());
        Ok(parts)
    }

    fn page(&self, params: &Value) -> Result<std::ops::Range<u32>, (i64, String)> {
        let start = params["startLedger"].as_u64().unwrap() as u32;
        let limit = params["pagination"]["limit"].as_u64().unwrap_or(50) as u32;
        let (oldest, latest) = (if self.has_datastore { self.first } else { self.oldest }, self.latest);
        if limit > self.max_limit {
            return Err((-32600, format!("limit must not exceed {}", self.max_limit)));
        }
        if !(oldest..=latest).contains(&start) {
            let range = format!("between the oldest ledger: {oldest} and the latest ledger: {latest}");
            return Err(match self.is_version_22 {
                true => (-32003, "request failed to process due to internal issue".into()),
                false => (-32600, format!("start ledger ({start}) must be {range} for this rpc instance")),
            });
        }
        let end = (start + limit).min(latest + 1);
        if self.times_out_above.is_some_and(|most| end - start > most) {
            return Err((-32001, "request exceeded processing limit threshold".into()));
        }
        Ok(start..end)
    }
}

fn entry(ledger: &Ledger<'_>) -> Bytes {
    let base64 = |bytes: &[u8]| base64_simd::STANDARD.encode_to_string(bytes);
    let header = base64(&[ledger.hash(), ledger.raw_header().bytes(), &[0; 4]].concat());
    let (hash, sequence, time) = (const_hex::encode(ledger.hash()), ledger.sequence(), ledger.close_time());
    let meta = base64(ledger.bytes());
    format!(
        r#"{{"hash":"{hash}","sequence":{sequence},"ledgerCloseTime":"{time}","headerXdr":"{header}","metadataXdr":"{meta}"}}"#
    )
    .into()
}

async fn answer(State(node): State<Arc<Mutex<Node>>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response<Body> {
    let call: Value = serde_json::from_slice(&body).unwrap();
    let (method, params) = (call["method"].as_str().unwrap().to_owned(), call["params"].clone());
    let accepts_gzip = headers.get("accept-encoding").is_some_and(|value| value.to_str().unwrap().contains("gzip"));
    let (fault, reply, latency, gzip) = {
        let mut node = node.lock().unwrap();
        if let Some((encoding, body)) = node.canned.get(method.as_str()).cloned() {
            return Response::builder().header("content-encoding", encoding).body(body.into()).unwrap();
        }
        let fault = if method == "getLedgers" { node.faults.pop_front() } else { None };
        let reply = if let Some(Fault::Error(code, text)) = fault.clone() {
            Err((code, text))
        } else {
            node.reply(&method, &params)
        };
        node.calls.push(Call { method, params, uri, headers, at: Instant::now() });
        (fault.unwrap_or(Fault::None), reply, node.latency, node.gzip && accepts_gzip)
    };
    tokio::time::sleep(latency).await;

    let mut parts = reply.unwrap_or_else(|(code, message)| {
        vec![json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}}).to_string().into()]
    });
    let mut response = Response::builder().header("content-type", "application/json");
    if gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&parts.concat()).unwrap();
        parts = vec![encoder.finish().unwrap().into()];
        response = response.header("content-encoding", "gzip");
    }
    let response = match fault {
        Fault::None | Fault::Error(..) => {
            response.body(Body::from_stream(futures::stream::iter(parts).map(Ok::<_, std::io::Error>)))
        }
        Fault::Status(status) => Response::builder().status(status).body(Body::empty()),
        Fault::RetryAfter(seconds) => {
            Response::builder().status(429).header("retry-after", seconds).body(Body::empty())
        }
        Fault::Hang => std::future::pending().await,
        Fault::HalfReply => {
            let whole = Bytes::from(parts.concat());
            let reset = async {
                tokio::task::yield_now().await;
                Err(std::io::Error::other("cut"))
            };
            let half = futures::stream::iter([Ok(whole.slice(..whole.len() / 2))]).chain(futures::stream::once(reset));
            response.body(Body::from_stream(half))
        }
        Fault::NotJson => Response::builder().body("<html>maintenance</html>".into()),
    };
    response.unwrap()
}
