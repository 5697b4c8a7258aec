//! The Markdown table. Each row is printed as soon as it is known, so a run that is cut short leaves its figures.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use batchling_bench::{conclude, number};
use workload::spool::Report;

/// Each case's reports, one from each round.
#[derive(Default)]
pub struct Samples(HashMap<&'static str, Vec<Report>>);

impl Samples {
    pub fn add(&mut self, case: &'static str, report: Report) {
        self.0.entry(case).or_default().push(report);
    }

    pub fn figure(&self, case: &str, of: impl Fn(&Report) -> f64) -> Figure {
        let mut values = Vec::from_iter(self.0[case].iter().map(of));
        values.sort_by(f64::total_cmp);
        Figure { median: values[values.len() / 2], least: values[0], most: values[values.len() - 1] }
    }

    fn rate(&self, case: &str) -> Figure {
        self.figure(case, |report| report.records as f64 / report.seconds)
    }
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub median: f64,
    least: f64,
    most: f64,
}

impl From<f64> for Figure {
    fn from(value: f64) -> Self {
        Self { median: value, least: value, most: value }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

pub struct Table {
    has_failed: bool,
    targets: usize,
    /// The row and the median of each target that is missed.
    misses: Vec<String>,
    notes: Vec<String>,
}

impl Table {
    pub fn begin() -> Self {
        println!("| case | median | least to most | CPU per record (ns) | target |\n|---|--:|--:|--:|---|");
        Self { has_failed: false, targets: 0, misses: Vec::new(), notes: Vec::new() }
    }

    /// Adds the rate and the cost of each of the `cases`.
    pub fn rates(&mut self, title: &str, samples: &Samples, cases: &[&str]) {
        for case in cases {
            let cpu = samples.figure(case, |report| report.cpu_seconds * 1e9 / report.records as f64);
            self.row(&format!("{title}: {case} (records/s)"), samples.rate(case), &number(cpu.median), Target::None);
        }
    }

    /// Adds the median rate of `ours`, divided by that of `theirs`.
    pub fn ratio(&mut self, title: &str, samples: &Samples, [ours, theirs]: [&str; 2], target: Target) {
        let ratio = samples.rate(ours).median / samples.rate(theirs).median;
        self.figure(&format!("**{title}: {ours} / {theirs}**"), ratio.into(), target);
    }

    pub fn figure(&mut self, case: &str, figure: Figure, target: Target) {
        self.row(case, figure, "", target);
    }

    fn row(&mut self, case: &str, Figure { median, least, most }: Figure, cpu: &str, target: Target) {
        let range = if least < most { format!("{} to {}", number(least), number(most)) } else { String::new() };
        let verdict = match target {
            Target::None => String::new(),
            Target::AtLeast(limit) => format!("at least {limit}: {}", self.judge(case, median, median >= limit)),
            Target::AtMost(limit) => format!("at most {limit}: {}", self.judge(case, median, median <= limit)),
        };
        println!("| {case} | {} | {range} | {cpu} | {verdict} |", number(median));
    }

    fn judge(&mut self, case: &str, median: f64, is_met: bool) -> &'static str {
        self.targets += 1;
        self.misses.extend((!is_met).then(|| format!("; not {} ({})", case.trim_matches('*'), number(median))));
        if is_met { "met" } else { "**missed**" }
    }

    pub fn fail(&mut self, part: &str, error: &anyhow::Error) {
        self.has_failed = true;
        self.note(format!("**{part} has failed**: {error:#}"));
    }

    /// Adds a line below the table.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Gives a verdict, if every part has run.
    pub fn end(self) -> Result<ExitCode> {
        println!();
        self.notes.iter().for_each(|note| println!("- {note}"));
        ensure!(!self.has_failed, "a part has failed");
        let held = self.targets - self.misses.len();
        Ok(conclude(self.misses.is_empty(), &format!("{held} of {} hold{}", self.targets, self.misses.concat())))
    }
}
