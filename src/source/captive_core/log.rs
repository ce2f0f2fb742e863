//! Core's log: passed on at its levels, with the last lines kept for when core dies.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tracing::Level;
use url::Url;

const KEPT_LINES: usize = 15;

/// A longer line is passed on in parts.
const MAX_LINE_BYTES: u64 = 16 << 10;

pub(super) struct Log {
    lowest: Level,
    tail: Mutex<Tail>,
}

struct Tail {
    lines: VecDeque<String>,
    heard: Instant,
}

impl Log {
    pub(super) fn new(lowest: Level) -> Self {
        Self { lowest, tail: Mutex::new(Tail { lines: VecDeque::new(), heard: Instant::now() }) }
    }

    /// Reads one command's stderr to its end. Core stalls if nobody does.
    pub(super) fn follow(&self, stderr: impl Read) {
        self.tail().lines.clear();
        let (mut stderr, mut bytes) = (BufReader::new(stderr), Vec::new());
        while stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            let line = without_secrets(String::from_utf8_lossy(&bytes).trim_end());
            bytes.clear();
            if !line.is_empty() {
                self.record(&line);
            }
        }
    }

    /// When the last line came.
    pub(super) fn heard(&self) -> Instant {
        self.tail().heard
    }

    /// The last lines of the latest command, each after a line break.
    pub(super) fn last_lines(&self) -> String {
        self.tail().lines.iter().flat_map(|line| ["\n", line]).collect()
    }

    fn record(&self, line: &str) {
        let (level, text) = parse(line).unwrap_or((Level::INFO, line));
        match level {
            _ if level > self.lowest => {}
            Level::ERROR => tracing::error!(target: "stellar_core", "core: {text}"),
            Level::WARN => tracing::warn!(target: "stellar_core", "core: {text}"),
            Level::INFO => tracing::info!(target: "stellar_core", "core: {text}"),
            _ => tracing::debug!(target: "stellar_core", "core: {text}"),
        }
        let mut tail = self.tail();
        if tail.lines.len() == KEPT_LINES {
            tail.lines.pop_front();
        }
        tail.lines.push_back(text.to_owned());
        tail.heard = Instant::now();
    }

    fn tail(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `2027-01-02T19:06:43.404 GCKLZ [Ledger INFO] text` gives its level, and the line from the bracket on.
fn parse(line: &str) -> Option<(Level, &str)> {
    let text = &line[line.find('[')?..];
    let level = match text.split_once(']')?.0.split_once(' ')?.1 {
        "FATAL" | "ERROR" => Level::ERROR,
        "WARNING" => Level::WARN,
        "INFO" => Level::INFO,
        "DEBUG" | "TRACE" => Level::DEBUG,
        _ => return None,
    };
    Some((level, text))
}

/// Cuts web URLs down to their host, since core logs the commands that fetch from archives.
pub(super) fn without_secrets(text: &str) -> String {
    let hide = |word: &str| {
        let Some(start) = word.find("http://").or(word.find("https://")) else { return word.to_owned() };
        let origin = Url::parse(&word[start..]).map(|url| url.origin().ascii_serialization());
        format!("{}{}/...", &word[..start], origin.unwrap_or_default())
    };
    text.split(' ').map(hide).collect::<Vec<_>>().join(" ")
}
