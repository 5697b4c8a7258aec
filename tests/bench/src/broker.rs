//! The discarding broker, which counts what it is sent.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};

use anyhow::{Context, Result};

use crate::process::{KilledOnDrop, Program};

/// A running broker, which ends when it is dropped.
pub struct DiscardingBroker {
    /// Its `host:port`.
    pub address: String,
    process: KilledOnDrop,
    answers: Lines<BufReader<ChildStdout>>,
}

impl DiscardingBroker {
    /// The name that `tests/bench/prepare` knows it by.
    pub const PROGRAM: &str = "discarding-broker";

    /// Starts a broker whose topics have this many partitions.
    pub fn start(program: &Program, partitions: usize) -> Result<Self> {
        let mut command = program.command(&[]);
        command.arg(partitions.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = KilledOnDrop(command.spawn()?);
        let mut answers = BufReader::new(process.0.stdout.take().context("no pipe")?).lines();
        Ok(Self { address: answers.next().context("the broker has ended")??, process, answers })
    }

    /// The records that it has taken so far.
    pub fn records(&mut self) -> Result<u64> {
        self.ask("records")
    }

    /// The bytes of their batches, as they were sent.
    pub fn bytes(&mut self) -> Result<u64> {
        self.ask("bytes")
    }

    fn ask(&mut self, question: &str) -> Result<u64> {
        writeln!(self.process.0.stdin.as_ref().context("no pipe")?, "{question}")?;
        Ok(self.answers.next().context("the broker has ended")??.parse()?)
    }
}
