//! The discarding broker, which counts the records that it is sent.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};

use anyhow::{Context, Result};

use crate::process::{KilledOnDrop, Program};

pub struct DiscardingBroker {
    pub address: String,
    process: KilledOnDrop,
    answers: Lines<BufReader<ChildStdout>>,
}

impl DiscardingBroker {
    pub fn start(program: &Program) -> Result<Self> {
        let mut process = KilledOnDrop(program.command(&[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let mut answers = BufReader::new(process.0.stdout.take().context("no pipe")?).lines();
        Ok(Self { address: answers.next().context("the broker has ended")??, process, answers })
    }

    pub fn records(&mut self) -> Result<u64> {
        writeln!(self.process.0.stdin.as_ref().context("no pipe")?)?;
        Ok(self.answers.next().context("the broker has ended")??.parse()?)
    }
}
