//! The results, as Markdown.

use std::collections::BTreeSet;
use std::path::Path;

use batchling_bench::number;

use crate::cases::{BASE, Case, DRAWN};
use crate::client::Client;
use crate::judge::{self, Finding, Verdict};
use crate::results::Figure::{Compression, CpuNs, MibBeyondPool, P50Us, P99Us, Rate, ResidentMib};
use crate::results::{Results, Spread};
use crate::suites;
use crate::targets::{self, Against, Bound, Clause, MIB_BEYOND_POOL};

/// The cases that the manual shows every client for.
const HEADLINES: [&str; 3] = [BASE, "repeated", "kafka"];

/// Every client's medians in one case.
pub fn case(results: &Results, case: &Case) -> String {
    let standing = results.of(case.name);
    let row = |&client: &Client| {
        let cpu = standing.spread(client, CpuNs)?;
        let median = |figure| standing.median(client, figure).map(number).unwrap_or_default();
        let [rate, resident, p50, p99] = [Rate, ResidentMib, P50Us, P99Us].map(median);
        let compression = compression(results, case, client).unwrap_or_default();
        Some([client.to_string(), cpu.count.to_string(), spread(cpu), rate, resident, p50, p99, compression])
    };
    let head = ["client", "rounds", "CPU ns/record", "records/s", "peak MiB", "p50 µs", "p99 µs", "compression"];
    format!("`{}`: {}.\n\n{}", case.name, about(results, case), table(head, case.clients.iter().filter_map(row)))
}

/// batchling against the best peer, a case to a row.
pub fn summary(results: &Results, cases: &[Case]) -> String {
    let row = |case: &Case| {
        let standing = results.of(case.name);
        let (cpu_ns, rate) = (standing.ours(CpuNs)?, standing.ours(Rate)?);
        let against = |ours: f64, figure| {
            standing.best_peer(figure).map(|(peer, best)| format!("{:.2}x {peer}", ours / best)).unwrap_or_default()
        };
        let floors = standing.median(Client::Floor, CpuNs).map(|floor| format!("{:.2}x", cpu_ns / floor));
        let (name, floors) = (format!("`{}`", case.name), floors.unwrap_or_default());
        Some([
            name,
            about(results, case),
            number(cpu_ns),
            against(cpu_ns, CpuNs),
            floors,
            number(rate),
            against(rate, Rate),
        ])
    };
    let head =
        ["case", "what differs", "CPU ns/record", "of the best peer's", "of the floor", "records/s", "of the best"];
    table(head, cases.iter().filter_map(row))
}

/// A row for each case that has a target, one for memory, and one for each suite. `file` holds the results.
pub fn targets(results: &Results, cases: &[Case], file: &Path) -> String {
    let of_cases = cases.iter().filter(|case| !targets::of(case.name).is_empty()).map(|case| {
        let clauses = targets::of(case.name);
        let target = Vec::from_iter(clauses.iter().map(describe)).join("; ");
        let findings = Vec::from_iter(clauses.iter().map(|&clause| judge::clause(results, case, clause)));
        row(&format!("`{}`", case.name), &target, judged(&findings))
    });
    let memory = row("every case", &format!("MiB beyond the pool ≤ {MIB_BEYOND_POOL}"), memory(results, cases));
    let of_suites =
        suites::ALL.iter().map(|suite| row(&format!("`{}`", suite.name), suite.target, suite.verdict(file)));
    let head = ["case", "target", "median (range), and rounds that held", "verdict"];
    table(head, of_cases.chain([memory]).chain(of_suites))
}

fn row(name: &str, target: &str, judged: Option<(Verdict, String)>) -> [String; 4] {
    let (verdict, measured) = judged.unzip();
    let verdict = match verdict {
        None => "not run",
        Some(Verdict::Missed) => "**missed**",
        Some(Verdict::Incomplete) => "incomplete",
        Some(Verdict::Met) => "met",
    };
    [name, target, &measured.unwrap_or_default(), verdict].map(String::from)
}

/// The worst verdict among the findings, and their figures.
fn judged(findings: &[Option<Finding>]) -> Option<(Verdict, String)> {
    findings.iter().flatten().next()?;
    let verdict = findings.iter().map(|it| it.as_ref().map_or(Verdict::Incomplete, |it| it.verdict)).min()?;
    let figures = |finding: &Option<Finding>| match finding {
        None => "not run".into(),
        Some(it) if it.at_floor == 0 => format!("{} {}/{}", spread(it.spread), it.held, it.rounds),
        Some(it) => format!("{} {}/{}, {} at the floor", spread(it.spread), it.held, it.rounds, it.at_floor),
    };
    Some((verdict, Vec::from_iter(findings.iter().map(figures)).join("; ")))
}

fn memory(results: &Results, cases: &[Case]) -> Option<(Verdict, String)> {
    let (verdict, figures) = judged(&[judge::memory(results, cases)])?;
    let most = |case: &Case| Some((case.name, results.of(case.name).spread(Client::Batchling, MibBeyondPool)?.most));
    let all = Vec::from_iter(cases.iter().filter_map(most));
    let (worst, _) = all.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let over = all.iter().filter(|(_, most)| *most > MIB_BEYOND_POOL).count();
    Some((verdict, format!("{figures}; most in `{worst}`, and over in {over} of {} cases", all.len())))
}

fn describe(&Clause(figure, bound, against): &Clause) -> String {
    let figure = match figure {
        CpuNs => "CPU",
        Rate => "rate",
        P50Us => "p50",
        P99Us => "p99",
        Compression => "ratio",
        ResidentMib | MibBeyondPool => "memory",
    };
    let (sign, limit) = match bound {
        Bound::AtMost(limit) => ('≤', limit),
        Bound::Below(limit) => ('<', limit),
        Bound::AtLeast(limit) => ('≥', limit),
        Bound::Above(limit) => ('>', limit),
    };
    let against = match against {
        Against::BestPeer | Against::BestPeerOrFloor | Against::FastestPeer => "peer",
        Against::Floor => "floor",
        Against::Base => "`base`",
    };
    format!("{figure} {sign} {}x {against}", (limit * 100.0).round() / 100.0)
}

/// Who could not run what, and who failed.
pub fn absences(results: &Results, cases: &[Case]) -> String {
    let mut lines = BTreeSet::new();
    for case in cases {
        let excuses = case.clients.iter().filter_map(|client| Some((client, client.excuse(case)?)));
        lines.extend(excuses.map(|(client, why)| format!("- {client} cannot run `{}`: {why}.\n", case.name)));
        let standing = results.of(case.name);
        let failures = standing.runs().filter_map(|run| Some((run.client, run.outcome.as_ref().err()?)));
        lines.extend(failures.map(|(client, why)| format!("- {client} failed a run of `{}`: {why}.\n", case.name)));
    }
    lines.into_iter().collect()
}

/// All that `docs/performance.md` shows.
pub fn document(results: &Results, cases: &[Case], file: &Path) -> String {
    let machines = BTreeSet::from_iter(results.runs().iter().map(|run| run.machine.as_str()));
    let has_run = |it: &&Case| results.of(it.name).ours(CpuNs).is_some();
    let headlines = cases.iter().filter(|it| HEADLINES.contains(&it.name)).filter(has_run).map(|it| case(results, it));
    format!(
        "Measured by `tests/run bench` on {}.\n\n![CPU per record in the base case](performance.svg)\n\n\
         ### Targets\n\n{}\n### Every case\n\n{}\n{}{}\n### Every client\n\n{}",
        Vec::from_iter(machines).join(" and on "),
        targets(results, cases, file),
        summary(results, cases),
        codecs(results, cases),
        absences(results, cases),
        Vec::from_iter(headlines).join("\n"),
    )
}

/// A line for each codec, with every client's compression ratio.
fn codecs(results: &Results, cases: &[Case]) -> String {
    let line = |case: &Case| {
        let ratio = |&client: &Client| Some(format!("{client} {}", compression(results, case, client)?));
        let ratios = Vec::from_iter(case.clients.iter().filter_map(ratio));
        (!ratios.is_empty()).then(|| format!("- Compression ratios in `{}`: {}.\n", case.name, ratios.join(", ")))
    };
    cases.iter().filter_map(line).collect()
}

fn compression(results: &Results, case: &Case, client: Client) -> Option<String> {
    let standing = results.of(case.name);
    let level = standing.runs_of(client).find_map(|run| run.level).map(|level| format!(" at level {level}"));
    Some(number(standing.median(client, Compression)?) + &level.unwrap_or_default())
}

fn about(results: &Results, case: &Case) -> String {
    match results.of(case.name).runs().next() {
        Some(run) if case.name == DRAWN => format!("{}: {} B", case.about, number(run.value_bytes as f64)),
        _ => case.about.into(),
    }
}

fn spread(Spread { count, least, median, most }: Spread) -> String {
    if count == 1 { number(median) } else { format!("{} ({} to {})", number(median), number(least), number(most)) }
}

/// Pads the cells, so that it reads well in a terminal too, and leaves out empty columns.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let (head, rows) = (head.map(String::from), Vec::from_iter(rows));
    if rows.is_empty() {
        return String::new();
    }
    let width = |column: usize| {
        let widest = rows.iter().map(|row| row[column].chars().count()).max().filter(|&widest| widest > 0)?;
        Some((column, widest.max(head[column].chars().count())))
    };
    let widths = Vec::from_iter((0..N).filter_map(width));
    let line = |row: &[String; N]| {
        String::from_iter(widths.iter().map(|&(column, width)| format!("| {:width$} ", row[column]))) + "|\n"
    };
    let rule = String::from_iter(widths.iter().map(|(_, width)| format!("|{}", "-".repeat(width + 2)))) + "|\n";
    line(&head) + &rule + &String::from_iter(rows.iter().map(line))
}
