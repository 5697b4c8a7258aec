//! One start of `mortal-producer`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use batchling_kafka::PATIENCE;

/// What a start has printed, in records.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    pub synced: usize,
    pub delivered: usize,
    /// Delivered with `may_repeat`.
    pub flagged: usize,
    /// It has delivered a record of its own.
    pub has_caught_up: bool,
}

pub struct Mortal {
    child: Child,
    start: String,
    lines: Receiver<String>,
    report: Report,
}

impl Mortal {
    pub fn start(brokers: &str, topic: &str, spool: &Path, start: usize) -> Self {
        let (mut command, start) = (Command::new(env!("CARGO_BIN_EXE_mortal-producer")), start.to_string());
        command.args([brokers, topic]).arg(spool).arg(&start).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (output, (printed, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().try_for_each(|line| printed.send(line.unwrap())));
        Self { child, start, lines, report: Report::default() }
    }

    pub fn wait_until(&mut self, holds: impl Fn(&Report) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(&self.report) {
            let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            self.note(&line.unwrap_or_else(|error| panic!("start {}: {error}: {:?}", self.start, self.report)));
        }
    }

    /// Sends SIGKILL, and reads all that was printed before it.
    pub fn kill(mut self) -> Report {
        self.child.kill().unwrap();
        assert_eq!(self.child.wait().unwrap().signal(), Some(9), "start {} ended by itself", self.start);
        while let Ok(line) = self.lines.recv() {
            self.note(&line);
        }
        self.report
    }

    fn note(&mut self, line: &str) {
        match Vec::from_iter(line.split(' '))[..] {
            ["synced", count] => self.report.synced = count.parse().unwrap(),
            ["delivered", count, start, may_repeat] => {
                let count: usize = count.parse().unwrap();
                self.report.delivered += count;
                self.report.flagged += if may_repeat.parse().unwrap() { count } else { 0 };
                self.report.has_caught_up |= start == self.start;
            }
            _ => panic!("start {} printed {line:?}", self.start),
        }
    }
}
