//! The Markdown table. Each row is printed as soon as it is known, so a run that is cut short leaves its figures.

use std::collections::HashMap;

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
    notes: Vec<String>,
}

impl Table {
    pub fn begin() -> Self {
        println!("| case | median | least to most | CPU per record (ns) | target |\n|---|--:|--:|--:|---|");
        Self { has_failed: false, notes: Vec::new() }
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
            Target::AtLeast(limit) => format!("at least {limit}: {}", self.judge(median >= limit)),
            Target::AtMost(limit) => format!("at most {limit}: {}", self.judge(median <= limit)),
        };
        println!("| {case} | {} | {range} | {cpu} | {verdict} |", number(median));
    }

    fn judge(&mut self, is_met: bool) -> &'static str {
        self.has_failed |= !is_met;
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

    /// Gives whether every part has run and met its targets.
    pub fn end(self) -> bool {
        println!();
        self.notes.iter().for_each(|note| println!("- {note}"));
        !self.has_failed
    }
}

fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.3}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let digits = format!("{value:.0}");
            Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
        }
    }
}
