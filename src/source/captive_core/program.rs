//! The stellar-core binary, and what its `version` says.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::source::SourceError;

/// Older cores lack the config keys for unified events.
const OLDEST_PROTOCOL: u32 = 23;

const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Program {
    pub(super) path: PathBuf,
    /// The newest protocol that it can apply.
    pub(super) protocol: u32,
    build: String,
}

impl Program {
    pub(super) async fn inspect(given: &Path) -> Result<Self, SourceError> {
        let failed = |cause: String| SourceError::failed(given.display(), cause);
        let cannot_run =
            |cause: std::io::Error| failed(format!("cannot run it: {cause}; --stellar-core-bin names stellar-core"));
        // Core runs in its storage folder. A bare name is looked up in PATH.
        let path = if given.components().count() > 1 { std::path::absolute(given) } else { Ok(given.into()) };
        let path = path.map_err(cannot_run)?;

        let mut command = tokio::process::Command::new(&path);
        command.arg("version").stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(VERSION_TIMEOUT, command.output()).await;
        let output = output.map_err(std::io::Error::from).flatten().map_err(cannot_run)?;
        let text = String::from_utf8_lossy(&output.stdout);
        // Later lines of this form are those of its Soroban hosts.
        let protocol = text.lines().find_map(|line| line.strip_prefix("ledger protocol version:")?.trim().parse().ok());
        let Some(protocol) = protocol else {
            let (status, said) = (output.status, String::from_utf8_lossy(&output.stderr));
            let said = said.lines().last().unwrap_or_default();
            return Err(failed(format!("its `version` names no protocol ({status}): is it stellar-core? {said}")));
        };
        if protocol < OLDEST_PROTOCOL {
            return Err(failed(format!("it knows protocol {protocol}, and {OLDEST_PROTOCOL} is needed: upgrade it")));
        }
        let build = text.split_whitespace().find(|word| *word != "stellar-core").unwrap_or_default().to_owned();
        Ok(Self { path, protocol, build })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stellar-core {}", self.build)
    }
}
