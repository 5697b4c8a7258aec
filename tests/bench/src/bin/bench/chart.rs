//! One bar for each client: its CPU per record in a case.

use batchling_bench::number;

use crate::cases::Case;
use crate::client::Client;
use crate::results::{Figure, Results};

const ROW: usize = 28;
const LONGEST_BAR: f64 = 480.0;

pub fn svg(results: &Results, case: &Case) -> String {
    let standing = results.of(case.name);
    let median = |&client| Some((client, standing.median(client, Figure::CpuNs)?));
    let mut bars = Vec::from_iter(case.clients.iter().filter_map(median));
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let most = bars.last().map_or(1.0, |(_, cpu_ns)| *cpu_ns);

    let (height, about) = (ROW * (bars.len() + 2), case.about);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">CPU per record: {about}</text>
"##
    );
    for (row, (client, cpu_ns)) in (2..).zip(bars) {
        let (y, width, label) = (row * ROW, cpu_ns / most * LONGEST_BAR, number(cpu_ns));
        let colour = if client == Client::Batchling { "#0969da" } else { "#afb8c1" };
        let (top, end) = (y - 15, width + 126.0);
        svg += &format!(
            r#"<text x="110" y="{y}" text-anchor="end">{client}</text>
<rect x="120" y="{top}" width="{width:.1}" height="20" fill="{colour}"/>
<text x="{end:.1}" y="{y}">{label} ns</text>
"#
        );
    }
    svg + "</svg>\n"
}
