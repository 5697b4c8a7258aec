//! The results, as Markdown.

use std::collections::BTreeSet;

use crate::cases::{self, Case};
use crate::client::Client;
use crate::results::Figure::{self, CpuNs, P50Us, P99Us, Rate, ResidentMib};
use crate::results::Results;
use crate::targets::TARGETS;

/// Every client's medians in one case.
pub fn case(results: &Results, case: &Case) -> String {
    let standing = results.of(case.name);
    let row = |&client: &Client| {
        let cpu = standing.figures(client, CpuNs);
        let range = format!("{} to {}", number(*cpu.first()?), number(*cpu.last()?));
        let median = |figure| standing.median(client, figure).map(number).unwrap_or_default();
        let [cpu_ns, rate, resident, p50, p99] = [CpuNs, Rate, ResidentMib, P50Us, P99Us].map(median);
        Some([client.to_string(), cpu.len().to_string(), cpu_ns, range, rate, resident, p50, p99])
    };
    let head = ["client", "runs", "CPU ns/record", "its range", "records/s", "peak MiB", "p50 µs", "p99 µs"];
    format!("`{}`: {}.\n\n{}", case.name, case.about, table(head, case.clients.iter().filter_map(row)))
}

/// batchling against the best peer, a case to a row.
pub fn summary(results: &Results, cases: &[Case]) -> String {
    let row = |case: &Case| {
        let standing = results.of(case.name);
        let against = |figure: Figure| {
            let ratio = standing.ratio(figure).zip(standing.best_peer(figure));
            ratio.map(|(ratio, (peer, _))| format!("{ratio:.2}x {peer}")).unwrap_or_default()
        };
        let floors = standing.floors().map(|floors| format!("{floors:.2}x")).unwrap_or_default();
        let (cpu_ns, rate) = (number(standing.ours(CpuNs)?), number(standing.ours(Rate)?));
        Some([format!("`{}`", case.name), case.about.into(), cpu_ns, against(CpuNs), floors, rate, against(Rate)])
    };
    let head =
        ["case", "what differs", "CPU ns/record", "of the best peer's", "of the floor", "records/s", "of the best"];
    table(head, cases.iter().filter_map(row))
}

pub fn targets(results: &Results) -> String {
    let rows = TARGETS.into_iter().map(|(what, target, judge)| match judge(results) {
        Some(verdict) => {
            [what, target, &verdict.measured, if verdict.is_met { "met" } else { "**missed**" }].map(String::from)
        }
        None => [what, target, "", "not run"].map(String::from),
    });
    table(["what", "target", "measured", "verdict"], rows)
}

/// Who could not run what, and who failed.
pub fn absences(results: &Results, cases: &[Case]) -> String {
    let mut lines = BTreeSet::new();
    for case in cases {
        let excuses = case.clients.iter().filter_map(|client| Some((client, client.excuse(case)?)));
        lines.extend(excuses.map(|(client, why)| format!("- {client} cannot run `{}`: {why}.\n", case.name)));
        let runs = results.runs().iter().filter(|run| run.case == case.name);
        let failures = runs.filter_map(|run| Some((run.client, run.outcome.as_ref().err()?)));
        lines.extend(failures.map(|(client, why)| format!("- {client} failed a run of `{}`: {why}.\n", case.name)));
    }
    lines.into_iter().collect()
}

/// All that `docs/performance.md` shows.
pub fn document(results: &Results, rabbitmq: &str) -> String {
    let cases = cases::all();
    let rabbitmq = String::from_iter(rabbitmq.split_inclusive('\n').filter(|line| !line.starts_with("== ")));
    let machines = BTreeSet::from_iter(results.runs().iter().map(|run| run.machine.as_str()));
    let headlines = cases.iter().filter(|it| !it.is_variation() && it.clients.len() > 1);
    let headlines = headlines.filter(|it| results.of(it.name).ours(CpuNs).is_some()).map(|it| case(results, it));
    format!(
        "Measured by `tests/run bench` on {}.\n\n![CPU per record in the base case](performance.svg)\n\n\
         ### Targets\n\n{}\n### Every case\n\n{}\n{}\n### Every client\n\n{}\n### RabbitMQ\n\n{}",
        Vec::from_iter(machines).join(" and on "),
        targets(results),
        summary(results, &cases),
        absences(results, &cases),
        Vec::from_iter(headlines).join("\n"),
        if rabbitmq.is_empty() { "Not run.\n" } else { &rabbitmq },
    )
}

/// Three significant digits, or more before the point, with commas.
pub fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        ..999.5 => format!("{value:.0}"),
        _ => {
            let digits = format!("{value:.0}");
            Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
        }
    }
}

/// Pads the cells, so that it reads well in a terminal too, and leaves out empty columns.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let (head, rows) = (head.map(String::from), Vec::from_iter(rows));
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
