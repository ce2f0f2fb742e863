//! Chains of any length, which `../shared/tools/long-chain` relinks from real ledgers. They are kept between runs.

use std::path::{Path, PathBuf};

use super::process::{python, run};
use super::shared;

/// The mainnet ledgers that the headline figures are measured on: about 1 MB each.
pub const MAINNET: &str = "mainnet/63092982-63093001";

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
        command.arg(shared("tools/long-chain")).arg(shared(&format!("ledgers/{input}.xdr.zst")));
        command.args([format!("--count={count}"), format!("--first={FIRST}")]).args(flags);
        run(command.arg(format!("--{kind}")).arg(draft.path().join("chain"))).succeeded();
        // Another test may have been faster.
        _ = std::fs::rename(draft.path().join("chain"), &path);
    }
    path
}
