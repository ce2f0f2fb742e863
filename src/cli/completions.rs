//! `completions`: the script for a shell.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, print};

#[derive(Args)]
pub(super) struct CompletionsArgs {
    /// The shell, as in `source <(firestellar completions bash)`
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn run(args: &CompletionsArgs) -> anyhow::Result<()> {
    // Not straight to stdout, where the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "firestellar", &mut script);
    print(&String::from_utf8(script)?)
}
