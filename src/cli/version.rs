//! What `--version` says.

use firestellar::ledger::MAX_PROTOCOL;

const SHOWN_DIGITS: usize = 12;

pub(super) fn text() -> String {
    let commit = COMMIT.map_or("unknown".into(), |digits| String::from_utf8_lossy(&digits).into_owned());
    format!("{} (commit {commit}, protocols up to {MAX_PROTOCOL})", env!("CARGO_PKG_VERSION"))
}

#[cfg(not(in_checkout))]
const COMMIT: Option<[u8; SHOWN_DIGITS]> = env!("FIRESTELLAR_COMMIT").as_bytes().first_chunk().copied();

/// Cargo watches included files, so this follows `HEAD`. Only the digits reach the binary.
#[cfg(in_checkout)]
const COMMIT: Option<[u8; SHOWN_DIGITS]> = {
    // Each line is a move of `HEAD`: the old commit, a space, the new commit, and more.
    let log: &[u8] = include_bytes!("../../.git/logs/HEAD");
    let mut at = log.len().saturating_sub(1);
    while at > 0 && log[at - 1] != b'\n' {
        at -= 1;
    }
    while at < log.len() && !(at > 0 && log[at - 1] == b' ') {
        at += 1;
    }
    log.split_at(at).1.first_chunk().copied()
};
