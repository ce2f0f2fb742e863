//! The command line: one file per verb, the sources that every verb shares, and the process around them.

mod arguments;
mod completions;
mod extract;
mod fetch;
mod logging;
mod progress;
mod serve;
mod source;
mod store;
mod stores;
mod tables;
mod tools;
mod version;

use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Turns Stellar ledgers into Firehose blocks, a Firehose gRPC stream and typed tables.
#[derive(Parser)]
#[command(name = "firestellar", version = version::text())]
#[command(args_override_self = true, after_help = arguments::ENVIRONMENT_HELP)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,

    #[command(flatten)]
    logging: logging::LogArgs,

    /// Serve Prometheus metrics on this address, such as 127.0.0.1:9102
    #[arg(long, global = true, value_name = "ADDR", help_heading = "Monitoring", display_order = 1000)]
    metrics_listen: Option<SocketAddr>,
}

#[derive(Subcommand)]
enum Verb {
    /// Print Firehose blocks as FIRE lines, for `firecore reader-node`
    Fetch(fetch::FetchArgs),
    /// Write typed tables as Parquet, JSON Lines or CSV
    Extract(extract::ExtractArgs),
    /// List the tables, or show their columns
    Tables(tables::TablesArgs),
    /// Write Firehose block stores, as firecore's reader and merger do
    Store(store::StoreArgs),
    /// Serve the Firehose gRPC API, from a source or as a replica
    Serve(Box<serve::ServeArgs>),
    /// Print the script with which a shell completes commands and flags
    Completions(completions::CompletionsArgs),
    #[command(flatten)]
    Tool(tools::Tool),
}

/// A mistake on the command line that clap cannot see. It exits with 2, as clap's own do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

fn usage(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}

/// Writes to stdout. A reader that has seen enough, as `head` does, is no failure.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to stdout"),
    }
}

/// A write that is cut off leaves its draft behind. The wait has an end, as a disk or a resolver may hang.
const LAST_WRITES_WITHIN: Duration = Duration::from_secs(3);

pub(crate) fn main() -> ExitCode {
    let cli = arguments::parse();
    cli.logging.install();
    let outcome = tokio::runtime::Runtime::new().context("cannot start the async runtime").and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        runtime.shutdown_timeout(LAST_WRITES_WITHIN);
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Indented, since firecore reads stderr too and would parse a line that starts with FIRE.
    _ = writeln!(std::io::stderr(), "error: {}", format!("{error:#}").replace('\n', "\n  "));
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    let stop = stop_on_signal().context("cannot listen for signals")?;
    if let Some(address) = cli.metrics_listen {
        let exporter = metrics_exporter_prometheus::PrometheusBuilder::new().with_http_listener(address);
        exporter.install().with_context(|| format!("cannot serve metrics on {address}"))?;
    }
    let shard = match &cli.verb {
        Verb::Extract(args) => args.shard,
        Verb::Store(args) => args.shard,
        _ => None,
    };
    match cli.verb {
        Verb::Completions(args) => completions::run(&args),
        Verb::Extract(args) => extract::run(args, &stop).await,
        Verb::Tables(args) => tables::run(&args, &stop).await,
        Verb::Fetch(args) => fetch::run(args, &stop).await,
        Verb::Serve(args) => serve::run(*args, &stop).await,
        Verb::Store(args) => store::run(args, &stop).await,
        Verb::Tool(tool) => tools::run(tool, &stop).await,
    }?;
    match shard {
        // A scheduler that evicts a shard would take success for a finished share, and leave a hole.
        Some(shard) if stop.is_cancelled() => anyhow::bail!("shard {shard} was stopped: run it again to finish it"),
        _ => Ok(()),
    }
}

/// `timeout` signals its child and then its whole group, so one request can arrive twice.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(500);

/// The first SIGINT or SIGTERM asks the verb to finish what it is writing. A second one ends the process at once.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    let requested = stop.clone();
    tokio::spawn(async move {
        let mut first: Option<Instant> = None;
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            match first {
                Some(first) if first.elapsed() < SAME_SIGNAL_WITHIN => {}
                Some(_) => std::process::exit(1),
                None => {
                    first = Some(Instant::now());
                    requested.cancel();
                    tracing::info!("stopping; signal again to exit at once");
                }
            }
        }
    });
    Ok(stop)
}
