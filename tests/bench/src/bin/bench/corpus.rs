//! What is sent: lines of JSON such as a fleet of sensors writes. They are the same on every run.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use workload::Event;

use crate::scratch;

/// About 8 MiB.
pub const LINES: u64 = 86_000;

const SITES: [&str; 8] = ["ams", "blr", "fra", "gru", "iad", "nrt", "sfo", "syd"];
/// Each with its range.
const METRICS: [(&str, f64); 8] = [
    ("temperature", 40.0),
    ("humidity", 100.0),
    ("pressure", 1100.0),
    ("battery_voltage", 4.2),
    ("signal_strength", -110.0),
    ("flow_rate", 350.0),
    ("vibration_rms", 12.0),
    ("power_watts", 9000.0),
];

/// The path of a file of this many lines, which is written when it is first asked for.
pub fn lines(count: u64) -> Result<String> {
    let path = scratch(&format!("{count}.jsonl"));
    if Path::new(&path).exists() {
        return Ok(path);
    }
    let mut file = BufWriter::new(File::create(&path)?);
    if count > LINES {
        let corpus = fs::read_to_string(lines(LINES)?)?;
        let all = Vec::from_iter(corpus.split_inclusive('\n'));
        (0..count / LINES).try_for_each(|_| file.write_all(corpus.as_bytes()))?;
        file.write_all(all[..(count % LINES) as usize].concat().as_bytes())?;
    } else {
        write_events(&mut file, count)?;
    }
    // Otherwise the disk would be written to during a run.
    file.into_inner()?.sync_all()?;
    Ok(path)
}

fn write_events(file: &mut impl Write, count: u64) -> Result<()> {
    let mut random = Rng::with_seed(1);
    let mut device = || format!("{}-{:08x}", SITES[random.usize(..SITES.len())], random.u32(..));
    let devices: [String; 2000] = std::array::from_fn(|_| device());
    let mut time = 1_790_000_000_000;
    for _ in 0..count {
        time += random.u64(..40);
        let (metric, range) = METRICS[random.usize(..METRICS.len())];
        let (device, value) = (&devices[random.usize(..devices.len())], (random.f64() * range * 100.0).round() / 100.0);
        serde_json::to_writer(&mut *file, &Event { time, device, metric, value, ok: random.u8(..50) > 0 })?;
        writeln!(file)?;
    }
    Ok(())
}
