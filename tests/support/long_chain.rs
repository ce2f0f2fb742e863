//! Chains of any length, which `../shared/tools/long-chain` relinks from real ledgers. They are kept between runs.

use std::path::{Path, PathBuf};

use firestellar::stellar_xdr::{
    GeneralizedTransactionSet, LedgerCloseMeta, Limits, ReadXdr, TransactionPhase, TransactionResultSet,
    TxSetComponent, VecM, WriteXdr,
};
use sha2::{Digest, Sha256};

use super::process::{python, run};
use super::{framed, read_ledgers, shared};

/// The mainnet ledgers that the headline figures are measured on: about 1 MB each.
pub const MAINNET: &str = "mainnet/63092982-63093001";

/// Other kinds of ledger, which nothing is tuned to: a name, the input, and a length that takes seconds.
pub const OTHER_KINDS: [(&str, &str, u32); 4] = [
    ("tiny", "mainnet/7320888", 100_000),
    ("classic-heavy", "mainnet/36154623", 1000),
    ("contract-heavy", "mainnet/60661500-60661501", 500),
    ("tenfold", TENFOLD, 100),
];

/// No file, but the first [`MAINNET`] ledger with each transaction ten times.
pub const TENFOLD: &str = "tenfold";

/// The first ledger of every chain. It starts a checkpoint and a bundle.
pub const FIRST: u32 = 63_100_800;

/// `count` ledgers as one record-framed file. `input` names a file in `../shared/ledgers`, without its suffix.
pub fn stream(input: &str, count: u32, flags: &[&str]) -> PathBuf {
    build("stream", input, count, flags)
}

/// The same as the folder of a data lake.
pub fn lake(input: &str, count: u32, flags: &[&str]) -> PathBuf {
    build("lake", input, count, flags)
}

fn build(kind: &str, input: &str, count: u32, flags: &[&str]) -> PathBuf {
    let name =
        format!("{kind}-{input}-{count}{}", flags.concat()).replace(|letter: char| !letter.is_alphanumeric(), "-");
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = cache.join(name);
    if !path.exists() {
        let draft = tempfile::tempdir_in(cache).unwrap();
        let mut command = python();
        command.arg(shared("tools/long-chain")).arg(match input {
            TENFOLD => write_tenfold(draft.path()),
            _ => shared(&format!("ledgers/{input}.xdr.zst")),
        });
        command.args([format!("--count={count}"), format!("--first={FIRST}")]).args(flags);
        run(command.arg(format!("--{kind}")).arg(draft.path().join("chain"))).succeeded();
        // Another test may have been faster.
        _ = std::fs::rename(draft.path().join("chain"), &path);
    }
    path
}

/// Relinking mends the other hashes.
fn write_tenfold(folder: &Path) -> PathBuf {
    fn repeat<T: Clone>(list: &mut VecM<T>) {
        *list = list.iter().cycle().take(list.len() * 10).cloned().collect::<Vec<_>>().try_into().unwrap();
    }
    let xdr = read_ledgers(&shared(&format!("ledgers/{MAINNET}.xdr.zst"))).remove(0);
    let Ok(LedgerCloseMeta::V2(mut meta)) = LedgerCloseMeta::from_xdr(xdr, Limits::none()) else { panic!("not V2") };
    let GeneralizedTransactionSet::V1(set) = &mut meta.tx_set;
    for phase in set.phases.iter_mut() {
        match phase {
            TransactionPhase::V0(components) => repeat::<TxSetComponent>(components),
            TransactionPhase::V1(parallel) => repeat(&mut parallel.execution_stages),
        }
    }
    repeat(&mut meta.tx_processing);
    let results: Vec<_> = meta.tx_processing.iter().map(|processing| processing.result.clone()).collect();
    let results = TransactionResultSet { results: results.try_into().unwrap() }.to_xdr(Limits::none()).unwrap();
    meta.ledger_header.header.tx_set_result_hash.0 = Sha256::digest(results).into();

    let (path, stream) =
        (folder.join("input.xdr.zst"), framed(&[LedgerCloseMeta::V2(meta).to_xdr(Limits::none()).unwrap()]));
    std::fs::write(&path, zstd::encode_all(&stream[..], 1).unwrap()).unwrap();
    path
}
