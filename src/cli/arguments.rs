//! What makes the Go tool's command lines run unchanged: its environment variables, booleans, durations and flag order.

use std::ffi::OsString;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Command, CommandFactory, FromArgMatches};

use super::Cli;

pub(super) const ENVIRONMENT_HELP: &str = "\
Every flag is also an environment variable: FIRESTELLAR_, the command, then the flag, as in \
FIRESTELLAR_FETCH_RPC_ENDPOINTS.\nTry `firestellar fetch sample`.";

/// Parses the process's arguments, or exits with help or a usage error.
pub(super) fn parse() -> Cli {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let command = with_environment(Cli::command(), "FIRESTELLAR");
    let matches = command.clone().try_get_matches_from(&arguments).or_else(|error| {
        let mut retries = with_source_first(&command, &arguments);
        let retry = (error.kind() == ErrorKind::UnknownArgument)
            .then(|| retries.find_map(|moved| command.clone().try_get_matches_from(moved).ok()));
        retry.flatten().ok_or(error)
    });
    matches
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .unwrap_or_else(|error| without_secrets(error, &arguments).exit())
}

/// clap repeats a stray word. That may be a second URL after one `--endpoints`, or a header's value without quotes.
fn without_secrets(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let has_header = arguments.iter().any(|word| word.as_encoded_bytes().starts_with(b"--rpc-header"));
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        let Some(ContextValue::String(word)) = error.get(kind) else { continue };
        let is_secret = word.contains("://") || has_header && !word.starts_with('-');
        if let Some(position) = arguments.iter().position(|argument| argument == word.as_str()).filter(|_| is_secret) {
            error.insert(kind, ContextValue::String(format!("<word {position}, not shown>")));
        }
    }
    error
}

/// A source's flags may stand before its name. Yields the arguments with each word that could be that name moved up.
fn with_source_first(command: &Command, arguments: &[OsString]) -> impl Iterator<Item = Vec<OsString>> {
    let verb = arguments.iter().enumerate().skip(1).find_map(|(at, word)| Some((at, command.find_subcommand(word)?)));
    verb.into_iter().flat_map(move |(verb_at, verb)| {
        (verb_at + 2..arguments.len()).filter(move |&at| verb.find_subcommand(&arguments[at]).is_some()).map(
            move |at| {
                let mut moved = arguments.to_vec();
                moved[verb_at + 1..=at].rotate_right(1);
                moved
            },
        )
    })
}

/// Gives every flag of `command` and its subcommands a variable named after its place.
fn with_environment(command: Command, prefix: &str) -> Command {
    let shouted = |name: &str| format!("{prefix}_{}", name.to_uppercase().replace('-', "_"));
    let globals: Vec<Arg> = command.get_arguments().filter(|arg| arg.is_global_set()).cloned().collect();
    let from_go = ["FIRESTELLAR_FETCH", "FIRESTELLAR_TOOL", "FIRESTELLAR_FIX"].iter().any(|go| prefix.starts_with(go));
    command
        .mut_args(|mut arg| {
            let Some(variable) = arg.get_long().map(shouted) else { return arg };
            if variable.ends_with("_IS_MAINNET") {
                // The Go tool ignores this one.
                return arg;
            }
            if matches!(arg.get_action(), ArgAction::SetTrue) {
                arg = arg.value_parser(BoolishValueParser::new());
                if from_go {
                    arg = arg.num_args(0..=1).require_equals(true).value_name("BOOL").hide_possible_values(true);
                }
            }
            // To the Go tool an empty variable is an unset one. Values can be secrets, so help shows none.
            let is_set = std::env::var_os(&variable).is_some_and(|value| !value.is_empty());
            if is_set { arg.env(variable).hide_env(true) } else { arg }
        })
        .mut_subcommands(|subcommand| {
            let prefix = shouted(subcommand.get_name());
            with_environment(subcommand.args(&globals), &prefix)
        })
}

/// A duration such as `500ms` or `1m30s`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let parsed = text.parse::<jiff::SignedDuration>().and_then(Duration::try_from);
    parsed.map_err(|_| "expected a duration such as 500ms, 10s or 1m30s".to_owned())
}
