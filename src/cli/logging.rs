//! Logs, which go to stderr and share it with the progress bar.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::progress::BARS;

#[derive(Args)]
#[command(next_help_heading = "Monitoring", next_display_order = 1001)]
pub(super) struct LogArgs {
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<Level>,

    /// How log lines are written [default: json in a container without a terminal, else text]
    #[arg(long, global = true, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogArgs {
    pub(super) fn install(&self) {
        let level = self.log_level.or_else(level_from_go_variables).unwrap_or(Level::INFO);
        // Libraries log whole URLs at lower levels, and URLs hold API keys. Core has its own level flag.
        let filter = Targets::new()
            .with_target("firestellar", level)
            .with_target("stellar_core", Level::DEBUG)
            .with_default(level.min(Level::WARN));

        let on_terminal = io::stderr().is_terminal();
        let in_container = Path::new("/.dockerenv").exists() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let default = if in_container && !on_terminal { LogFormat::Json } else { LogFormat::Text };
        let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveBar).log_internal_errors(false);
        let lines = match self.log_format.unwrap_or(default) {
            LogFormat::Text => lines.with_target(false).with_ansi(on_terminal).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

/// The Go tool takes `DLOG=debug`, `DLOG='.*=debug'`, or a variable named after the level, such as `DEBUG=true`.
fn level_from_go_variables() -> Option<Level> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !["", "0", "false"].contains(&value.as_str()));
    let from_dlog =
        variable("DLOG").and_then(|rules| rules.split([',', '=']).filter_map(|word| word.parse().ok()).max());
    let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
    from_dlog.or_else(|| levels.into_iter().find(|level| variable(level.as_str()).is_some()))
}

struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // Further lines are indented, since firecore would parse one that starts with FIRE.
        let text = String::from_utf8_lossy(line).trim_end().replace('\n', "\n  ") + "\n";
        BARS.suspend(|| io::stderr().write_all(text.as_bytes())).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
