//! `batchling completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

const EXAMPLES: &str = "Examples:
  batchling completions bash > ~/.local/share/bash-completion/completions/batchling
  batchling completions fish > ~/.config/fish/completions/batchling.fish";

/// Print the script with which a shell completes this command's words
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        // The generator panics if its output closes early.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "batchling", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
