//! Data lakes for tests: written to a folder, and served over HTTP on loopback with latency and faults on request.

use std::collections::VecDeque;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{Method, Response, Uri};
use axum::serve::ListenerExt;
use firestellar::ledger::{Checks, Ledger};
use firestellar::network::Network;
use firestellar::storage::Storage;
use futures::StreamExt;
use tempfile::TempDir;

/// A lake in a temporary folder.
pub struct Lake {
    folder: TempDir,
    per_batch: u32,
    per_partition: u32,
    /// Of the objects written from now on.
    pub suffix: &'static str,
}

impl Lake {
    /// A lake that has only its manifest.
    pub fn new(network: &Network, per_batch: u32, per_partition: u32) -> Self {
        let lake = Self { folder: tempfile::tempdir().unwrap(), per_batch, per_partition, suffix: "zst" };
        let manifest = serde_json::json!({
            "networkPassphrase": network.passphrase(), "version": "1.0", "compression": "zstd",
            "ledgersPerBatch": per_batch, "batchesPerPartition": per_partition,
        });
        fs::write(lake.manifest(), format!("{manifest:#}\n")).unwrap();
        lake
    }

    /// The built-in sample, as far as it fills batches.
    pub fn of_sample(per_batch: u32, per_partition: u32) -> Self {
        let lake = Self::new(&super::standalone(), per_batch, per_partition);
        lake.add(&super::sample());
        lake
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> String {
        self.path().display().to_string()
    }

    pub fn manifest(&self) -> PathBuf {
        self.path().join(".config.json")
    }

    /// The file that holds ledger `sequence`.
    pub fn object(&self, sequence: u32) -> PathBuf {
        let name = |size: u32| {
            let first = sequence / size * size;
            let end = if size > 1 { format!("-{}", first + size - 1) } else { String::new() };
            format!("{:08X}--{first}{end}", u32::MAX - first)
        };
        let partition = if self.per_partition > 1 { name(self.per_batch * self.per_partition) } else { String::new() };
        self.path().join(partition).join(format!("{}.xdr.{}", name(self.per_batch), self.suffix))
    }

    /// Writes consecutive `ledgers`. A last batch that is not full is left out, as Galexie leaves it.
    pub fn add(&self, ledgers: &[Vec<u8>]) {
        let mut first = Ledger::parse_with(&ledgers[0], None, Checks::Structure).unwrap().sequence();
        let mut rest = ledgers;
        while let Some((batch, after)) = rest.split_at_checked((self.per_batch - first % self.per_batch) as usize) {
            self.put(first, &compress(&batch_of(first, batch)));
            (first, rest) = (first + batch.len() as u32, after);
        }
    }

    /// Makes `content` the object of ledger `sequence`, at one stroke.
    pub fn put(&self, sequence: u32, content: &[u8]) {
        let (path, draft) = (self.object(sequence), self.path().join("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    pub async fn copy_to(&self, location: &str) {
        let (from, to) = (Storage::local(self.path()).unwrap(), Storage::open(location).unwrap());
        let copy = async |object: Result<object_store::ObjectMeta, _>| {
            let name = object.unwrap().location.to_string();
            to.write(&name, from.read(&name, u64::MAX).await.unwrap().unwrap()).await.unwrap();
        };
        from.objects().list(None).for_each_concurrent(8, copy).await;
    }
}

/// The XDR of a `LedgerCloseMetaBatch`.
pub fn batch_of(first: u32, ledgers: &[Vec<u8>]) -> Vec<u8> {
    let count = ledgers.len() as u32;
    [[first, first + count - 1, count].map(u32::to_be_bytes).concat(), ledgers.concat()].concat()
}

/// As Galexie does: with a checksum, and without the content's size.
pub fn compress(xdr: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(xdr).unwrap();
    encoder.finish().unwrap()
}

/// A web server for a folder. It cannot list, sends no ETag, and stops when dropped.
pub struct LakeServer {
    pub url: String,
    site: Arc<Mutex<Site>>,
    runtime: Option<tokio::runtime::Runtime>,
}

/// How the server behaves, and what it has sent. Change it at any time.
#[derive(Default)]
pub struct Site {
    pub latency: Duration,
    /// What happens to the next downloads of batches.
    pub faults: VecDeque<Fault>,
    /// Downloads of files whose names have this text always meet this fault.
    pub broken: Option<(String, Fault)>,
    pub requests: usize,
    /// Of the replies, as far as the client's socket has taken them.
    pub sent_bytes: usize,
    folder: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    Status(u16),
    Hang,
    Reset,
    HalfReply,
    HalfReplyThenHang,
}

impl LakeServer {
    pub fn start(folder: &Path) -> Self {
        let site = Arc::new(Mutex::new(Site { folder: folder.into(), ..Site::default() }));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(answer).with_state(site.clone());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router).await
        });
        Self { url, site, runtime: Some(runtime) }
    }

    pub fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock().unwrap()
    }
}

impl Drop for LakeServer {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn answer(State(shared): State<Arc<Mutex<Site>>>, method: Method, uri: Uri) -> Response<Body> {
    let (path, fault, latency) = {
        let mut site = shared.lock().unwrap();
        site.requests += 1;
        let fault = match &site.broken {
            Some((name, fault)) if uri.path().contains(name) => Some(*fault),
            _ if method == Method::GET && uri.path().contains(".xdr.") => site.faults.pop_front(),
            _ => None,
        };
        (site.folder.join(&uri.path()[1..]), fault.unwrap_or(Fault::None), site.latency)
    };
    tokio::time::sleep(latency).await;

    let status = |status: u16| Response::builder().status(status).body(Body::empty()).unwrap();
    let Ok(content) = fs::read(path).map(Bytes::from) else { return status(404) };
    let response = Response::builder().header("content-length", content.len());
    let length = match fault {
        Fault::None => content.len(),
        Fault::Status(code) => return status(code),
        Fault::Hang => std::future::pending().await,
        Fault::Reset => 0,
        Fault::HalfReply | Fault::HalfReplyThenHang => content.len() / 2,
    };
    let body = async_stream::stream! {
        for start in (0..length).step_by(1 << 16) {
            let piece = content.slice(start..length.min(start + (1 << 16)));
            shared.lock().unwrap().sent_bytes += piece.len();
            yield Ok(piece);
        }
        match fault {
            Fault::None => return,
            Fault::HalfReplyThenHang => std::future::pending().await,
            Fault::HalfReply => tokio::task::yield_now().await,
            _ => {}
        }
        yield Err(std::io::Error::other("cut"));
    };
    response.body(Body::from_stream(body)).unwrap()
}
