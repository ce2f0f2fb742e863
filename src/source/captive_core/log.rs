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

/// Core's words, and the system's, for failures that say nothing about the state of its storage.
const OUTSIDE_CAUSES: [&str; 13] = [
    "Failed to parse",
    "unable to flock",
    "got signal",
    "Address already in use",
    "stale archive",
    "Could not download",
    "history archives may be corrupted",
    "Upgrade this stellar-core",
    "No space left",
    "disk is full",
    "Permission denied",
    "Too many open files",
    "Unable to allocate memory",
];

/// Shorter words of a command, such as `-sf`, are no secrets, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 6;

pub(super) struct Log {
    lowest: Level,
    secrets: Vec<String>,
    tail: Mutex<Tail>,
}

struct Tail {
    lines: VecDeque<String>,
    heard: Instant,
    names_outside_cause: bool,
}

impl Tail {
    fn new() -> Self {
        Self { lines: VecDeque::new(), heard: Instant::now(), names_outside_cause: false }
    }
}

impl Log {
    /// `archives` are the commands that fetch from them, which core repeats when one fails.
    pub(super) fn new(lowest: Level, archives: &[String]) -> Self {
        let secrets = archives.iter().flat_map(|command| secret_words(command)).collect();
        Self { lowest, secrets, tail: Mutex::new(Tail::new()) }
    }

    /// Reads one command's stderr to its end. Core stalls if nobody does.
    pub(super) fn follow(&self, stderr: impl Read) {
        *self.tail() = Tail::new();
        let (mut stderr, mut bytes) = (BufReader::new(stderr), Vec::new());
        while stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            let line = without_secrets(String::from_utf8_lossy(&bytes).trim_end(), &self.secrets);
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

    /// Whether the latest command has met trouble that new storage would not cure.
    pub(super) fn names_outside_cause(&self) -> bool {
        self.tail().names_outside_cause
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
        tail.heard = Instant::now();
        tail.names_outside_cause |= OUTSIDE_CAUSES.iter().any(|words| text.contains(words));
        if is_backtrace(line) {
            return;
        }
        if tail.lines.len() == KEPT_LINES {
            tail.lines.pop_front();
        }
        tail.lines.push_back(text.to_owned());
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

/// `  13: stellar::runApp(...)`, or the `at FILE` after it. An abort prints dozens after its cause.
fn is_backtrace(line: &str) -> bool {
    let text = line.trim_start();
    text.starts_with("at ") || text.split_once(": ").is_some_and(|(number, _)| number.parse::<u16>().is_ok())
}

/// An archive's command or URL, fit for a message.
pub(super) fn shown(command: &str) -> String {
    without_secrets(command, &secret_words(command).collect::<Vec<_>>())
}

/// The arguments of an archive's command that may be keys, such as the last of `curl -u name:password`.
fn secret_words(command: &str) -> impl Iterator<Item = String> {
    let is_plain = |word: &str| word.contains("{0}") || word.contains("{1}") || word.len() < SHORTEST_SECRET;
    command.split_whitespace().skip(1).filter(move |word| !is_plain(word)).map(String::from)
}

/// Hides `secrets` where they stand as words, and cuts web URLs down to their host.
fn without_secrets(text: &str, secrets: &[String]) -> String {
    let hide = |word: &str| {
        if secrets.iter().any(|secret| word == secret) {
            return "***".to_owned();
        }
        let Some(start) = word.find("http://").or(word.find("https://")) else { return word.to_owned() };
        let origin = Url::parse(&word[start..]).map(|url| url.origin().ascii_serialization());
        format!("{}{}/...", &word[..start], origin.unwrap_or_default())
    };
    text.split(' ').map(hide).collect::<Vec<_>>().join(" ")
}
