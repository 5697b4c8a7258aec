//! Building and running the benchmark's other programs.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

/// The words of a command line.
pub struct Program(Vec<String>);

impl Program {
    /// Builds or installs the program that `tests/bench/prepare` knows by this name.
    pub fn prepare(name: &str) -> Result<Self> {
        let words = output(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/prepare")).arg(name))?;
        Ok(Self(words.lines().map(String::from).collect()))
    }

    /// The command that runs the program, through the command line `wrapper` unless that is empty.
    pub fn command(&self, wrapper: &[&str]) -> Command {
        let words = Vec::from_iter(wrapper.iter().copied().chain(self.0.iter().map(String::as_str)));
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command
    }
}

/// Runs a command that must succeed, and gives what it has printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(anyhow!("it ended with {}", output.status)).with_context(|| format!("running {command:?}"));
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Asks `is_done` every millisecond, for up to a minute.
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        ensure!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// A process that ends with its owner.
pub struct KilledOnDrop(pub Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
