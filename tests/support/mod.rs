//! Ledgers for tests: the built-in sample, and the real ones in `../shared`.
#![allow(dead_code, unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod core;
pub mod firecore;
pub mod generated;
pub mod lake;
pub mod long_chain;
pub mod process;
pub mod proxy;
pub mod rpc;
pub mod s3;

use std::path::{Path, PathBuf};
use std::thread;

use firestellar::network::{KnownNetwork, Network};
use firestellar::stellar_xdr::{LedgerCloseMeta, LedgerCloseMetaV2, Limits, ReadXdr, WriteXdr};
use proptest::test_runner::{Config, RngSeed};
use sha2::{Digest, Sha256};

/// A path under `../shared`, which must exist.
pub fn shared(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(relative);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The file of the built-in sample: standalone ledgers 2 to 330.
pub fn sample_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/sample.xdr.zst")
}

pub fn sample() -> Vec<Vec<u8>> {
    read_ledgers(&sample_path())
}

pub fn standalone() -> Network {
    KnownNetwork::Standalone.into()
}

/// In order of name, at any depth.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The ledgers of a record-framed stream, zstd-compressed if its name says so.
pub fn read_ledgers(path: &Path) -> Vec<Vec<u8>> {
    let mut stream = std::fs::read(path).unwrap();
    if path.extension().is_some_and(|extension| extension == "zst") {
        stream = zstd::decode_all(&stream[..]).unwrap();
    }
    let mut rest = &stream[..];
    let mut ledgers = Vec::new();
    while let Some((mark, body)) = rest.split_first_chunk() {
        let (ledger, after) = body.split_at((u32::from_be_bytes(*mark) & 0x7fff_ffff) as usize);
        ledgers.push(ledger.to_vec());
        rest = after;
    }
    ledgers
}

/// A record-framed stream of `ledgers`.
pub fn framed(ledgers: &[Vec<u8>]) -> Vec<u8> {
    let frame = |ledger: &Vec<u8>| [&(ledger.len() as u32 | 1 << 31).to_be_bytes()[..], ledger].concat();
    ledgers.iter().map(frame).collect::<Vec<_>>().concat()
}

/// `xdr` changed by `edit`, with a header hash that matches again.
pub fn edited(xdr: &[u8], edit: impl FnOnce(&mut LedgerCloseMetaV2)) -> Vec<u8> {
    let Ok(LedgerCloseMeta::V2(mut meta)) = LedgerCloseMeta::from_xdr(xdr, Limits::none()) else {
        panic!("the ledger has an older meta");
    };
    edit(&mut meta);
    meta.ledger_header.hash.0 = Sha256::digest(meta.ledger_header.header.to_xdr(Limits::none()).unwrap()).into();
    LedgerCloseMeta::V2(meta).to_xdr(Limits::none()).unwrap()
}

/// Every ledger file in `../shared/ledgers`, with its network.
pub fn shared_ledger_files() -> Vec<(PathBuf, Network)> {
    let mut files = Vec::new();
    let mut folders = vec![shared("ledgers")];
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.to_str().unwrap().ends_with(".xdr.zst") {
                files.push(path);
            }
        }
    }
    files.sort();
    files.into_iter().map(|path| (path.clone(), network_of(&path))).collect()
}

/// The network of a file in `../shared/ledgers`, by its folder.
pub fn network_of(path: &Path) -> Network {
    let within = |folder: &str| path.components().any(|part| part.as_os_str() == folder);
    match KnownNetwork::ALL.into_iter().find(|known| within(known.name())) {
        Some(known) => known.into(),
        None => Network::new("(V) (;,,;) (V)"),
    }
}

/// Checks each case on a thread that is named after it.
pub fn each_at_once<T: Send + std::fmt::Debug>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        for case in cases {
            let name = format!("{} {case:?}", thread::current().name().unwrap_or_default());
            thread::Builder::new().name(name).spawn_scoped(scope, || check(case)).unwrap();
        }
    });
}

/// Property tests run the same `cases` every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2015), failure_persistence: None, ..Config::default() }
}
