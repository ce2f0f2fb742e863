//! A real S3 server, SeaweedFS, on loopback. The binary is `FIRESTELLAR_TEST_WEED`, or `weed` on the path.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use firestellar::storage::Storage;
use tempfile::TempDir;

use super::process::free_port;

pub const ACCESS_KEY: &str = "test-access-key";
pub const SECRET_KEY: &str = "test-secret-key";
/// Needs the keys.
pub const BUCKET: &str = "private";
/// Anyone may read and list it.
pub const PUBLIC_BUCKET: &str = "public";

/// Stops when dropped. It takes a few seconds to start, so let one test do several things with it.
pub struct S3Server {
    pub port: u16,
    child: Child,
    folder: TempDir,
}

impl S3Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let identities = serde_json::json!({"identities": [
            {"name": "test", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
             "actions": ["Admin", "Read", "Write", "List"]},
            {"name": "anonymous", "actions": [format!("Read:{PUBLIC_BUCKET}"), format!("List:{PUBLIC_BUCKET}")]},
        ]});
        fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();

        let ports = ["s3", "master", "volume", "filer"].map(|part| (part, [free_port(), free_port()]));
        let program = std::env::var_os("FIRESTELLAR_TEST_WEED").unwrap_or("weed".into());
        let mut command = Command::new(&program);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        command.args(["-filer.localSocket=filer.sock", "-master.raftHashicorp", "-master.electionTimeout=1s"]);
        command.args(["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0"]);
        for (part, [http, grpc]) in ports {
            command.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
        }
        let log = File::create(folder.path().join("log")).unwrap();
        command.current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
        let mut server = Self { port: ports[0].1[0], child, folder };
        server.wait_until_writable();
        server
    }

    /// The first write to a bucket creates it.
    fn wait_until_writable(&mut self) {
        let started = Instant::now();
        for bucket in [BUCKET, PUBLIC_BUCKET] {
            let url = format!("{}&retry_for=0s", Self::url_at(self.port, bucket, ""));
            while let Err(error) = probe(&url) {
                let gave_up = self.child.try_wait().unwrap().is_some() || started.elapsed() > Duration::from_secs(90);
                assert!(!gave_up, "{error}\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap());
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// `prefix` in [`BUCKET`], in firecore's form, with the keys in the URL.
    pub fn url(&self, prefix: &str) -> String {
        Self::url_at(self.port, BUCKET, prefix)
    }

    /// The same for any bucket, and for any port, such as that of a proxy.
    pub fn url_at(port: u16, bucket: &str, prefix: &str) -> String {
        format!(
            "s3://127.0.0.1:{port}/{bucket}/{prefix}?region=us-east-1&insecure=true\
             &access_key_id={ACCESS_KEY}&secret_access_key={SECRET_KEY}"
        )
    }

    /// The variables with which a plain `s3://bucket/prefix` reaches this server.
    pub fn environment(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ENDPOINT_URL_S3", self.endpoint()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
        ]
    }
}

/// On a thread of its own, so that async tests can start a server too.
fn probe(url: &str) -> Result<(), firestellar::storage::StorageError> {
    let storage = Storage::open(url)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let write_and_remove = async move {
        storage.write("probe", vec![0; 4096].into()).await?;
        storage.remove(["probe"]).await
    };
    std::thread::spawn(move || runtime.block_on(write_and_remove)).join().unwrap()
}

impl Drop for S3Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
