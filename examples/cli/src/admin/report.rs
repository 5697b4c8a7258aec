//! Results, tables, and the question before a change.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Result, bail};
use tabwriter::TabWriter;

use crate::exit::misuse;

/// Writes to standard output. A reader that has left must neither end a chore nor hide its failure.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Lines up the rows under their headings. Names come from other clients, so their control characters are escaped.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "{}", headings.join("\t"))?;
    for row in rows {
        writeln!(table, "{}", row.map(|cell| cell.escape_debug().to_string()).join("\t"))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

/// A cell whose value may be unknown.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

#[derive(clap::Args)]
pub struct Consent {
    /// Go ahead without asking; needed where there is no terminal
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    /// Fails unless the user has given `--yes`, or can be asked.
    pub fn check(&self) -> Result<()> {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if !self.yes && !can_ask {
            return Err(misuse("nothing was changed: there is no terminal to ask on; give --yes to go ahead"));
        }
        Ok(())
    }

    /// Fails unless the user agrees.
    pub fn ask(&self, question: impl Display) -> Result<()> {
        self.check()?;
        if !self.yes {
            write!(io::stderr(), "{question} [y/N] ")?;
            let mut answer = String::new();
            io::stdin().read_line(&mut answer)?;
            if !matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
                bail!("nothing was changed");
            }
        }
        Ok(())
    }
}

/// The flags of a chore that has a plan.
#[derive(clap::Args)]
pub struct Approval {
    #[command(flatten)]
    consent: Consent,

    /// Show the plan, and change nothing
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
}

impl Approval {
    /// Shows the plan and, unless this is a dry run, fails unless the user agrees to it.
    pub fn ask(&self, plan: &str, is_json: bool, question: impl Display) -> Result<()> {
        if !is_json {
            print(plan)?;
        }
        if self.dry_run {
            return Ok(());
        }
        self.consent.check()?;
        // Whoever answers must see the plan, wherever standard output leads.
        let is_on_screen = !is_json && io::stdout().is_terminal();
        self.consent.ask(format_args!("{}{question}", if is_on_screen { "" } else { plan }))
    }
}
