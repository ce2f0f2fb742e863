//! History archives: how core fetches from one, and how far they have been published.

use std::fmt;
use std::process::Stdio;
use std::str::FromStr;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use tokio::process::Command;
use url::Url;

use super::config::Config;
use super::log::shown;
use crate::network::Network;
use crate::source::{SourceError, SourceFault};

const STATE_FILE: &str = ".well-known/stellar-history.json";
const STATE_TIMEOUT: Duration = Duration::from_secs(15);

/// Enough that one stale archive does not matter.
const ASKED_AT_ONCE: usize = 3;

/// The root of a history archive: an `http`, `https` or `file` URL, or a path.
#[derive(Clone)]
pub struct ArchiveUrl(Url);

/// Text that is no [`ArchiveUrl`]. The message does not repeat it.
#[derive(Debug, thiserror::Error)]
#[error("it is not a path, or an http://, https:// or file:// URL without a query")]
pub struct InvalidArchiveUrl;

impl FromStr for ArchiveUrl {
    type Err = InvalidArchiveUrl;

    fn from_str(text: &str) -> Result<Self, InvalidArchiveUrl> {
        let from_path = || Url::from_file_path(std::path::absolute(text).ok()?).ok();
        let is_usable =
            |url: &Url| matches!(url.scheme(), "http" | "https" | "file") && url.query().or(url.fragment()).is_none();
        Url::parse(text).ok().or_else(from_path).filter(is_usable).map(Self).ok_or(InvalidArchiveUrl)
    }
}

impl ArchiveUrl {
    /// Core splits this at spaces and fills in the braces, with no shell. A parsed URL has neither.
    pub(super) fn get_command(&self) -> String {
        format!("curl -sfg {}/{{0}} -o {{1}}", self.0.as_str().trim_end_matches('/'))
    }
}

impl fmt::Debug for ArchiveUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(self.0.as_str()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    current_ledger: u32,
    network_passphrase: Option<String>,
}

/// The newest checkpoint in the archives. If none answers, core is left to try them itself.
pub(super) async fn newest_published(config: &Config) -> Result<Option<u32>, SourceError> {
    for commands in config.archives.chunks(ASKED_AT_ONCE) {
        let mut newest = None;
        for (command, state) in commands.iter().zip(join_all(commands.iter().map(|get| read_state(get))).await) {
            let origin = format!("the history archive of `{}`", shown(command));
            match state {
                Ok(State { current_ledger, network_passphrase }) => {
                    let found = network_passphrase.as_deref().map(Network::new);
                    if let Some(found) = found.filter(|found| *found != config.network) {
                        let fault = SourceFault::OtherNetwork { stated: config.network.clone(), found };
                        return Err(SourceError::new(origin, fault));
                    }
                    newest = newest.max(Some(current_ledger));
                }
                Err(cause) => tracing::warn!("{origin}: cannot read {STATE_FILE}: {cause}"),
            }
        }
        if newest.is_some() {
            return Ok(newest);
        }
    }
    Ok(None)
}

/// Runs the command as core would, so that any archive that core can read works.
async fn read_state(get: &str) -> std::io::Result<State> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("state.json");
    let mut words =
        get.split_whitespace().map(|word| word.replace("{0}", STATE_FILE).replace("{1}", &file.to_string_lossy()));
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let status = tokio::time::timeout(STATE_TIMEOUT, command.status()).await??;
    if !status.success() {
        return Err(std::io::Error::other(format!("the command ended with {status}")));
    }
    Ok(serde_json::from_slice(&std::fs::read(file)?)?)
}
