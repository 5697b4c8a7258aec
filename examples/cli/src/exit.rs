//! Exit statuses, and the errors that choose them.

use std::process::ExitCode;
use std::{fmt, io};

use anyhow::{Error, Result};

use crate::console::say;

pub const HELP: &str = "\
Exit status:
  0         everything was done, and every record acknowledged or, with --no-wait, stored
  1         a record, a line or a request failed, the time ran out, or the spool was damaged
  2         a flag, a property or a file is wrong, and nothing was sent
  130, 143  Ctrl-C or SIGTERM ended the work early";

/// An error with an exit status other than 1.
#[derive(Debug)]
struct Exit {
    status: u8,
    message: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Exit {}

/// A mistake in the command, found before anything was sent.
pub fn misuse(message: impl fmt::Display) -> Error {
    Exit { status: 2, message: message.to_string() }.into()
}

/// Work that a signal ended early.
pub fn interrupted(signal: u8, message: impl fmt::Display) -> Error {
    Exit { status: 128 + signal, message: message.to_string() }.into()
}

/// Prints the error, if there is one, and gives the exit status.
pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    // Whoever closed standard output, as `head` does, has read all that they want.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    say(format_args!("{error:#}"));
    error.downcast_ref::<Exit>().map_or(ExitCode::FAILURE, |exit| exit.status.into())
}
