//! `batchling spool`: what a spool holds.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use batchling_std::spool::{self, Failure, Inspection};
use serde_json::json;

use crate::console::counted;
use crate::exit::misuse;

const EXAMPLE: &str = "It never changes or makes the file, and does not disturb a program that has it.

Example:
  batchling spool readings.spool";

/// Say what a spool holds: records, topics, room and damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Spool {
    /// The file that --spool names
    file: PathBuf,

    /// Print one line of JSON
    #[arg(short = 'J', long)]
    json: bool,
}

impl Spool {
    pub fn run(self) -> Result<()> {
        let report = self.inspect().map_err(|error| match error.downcast() {
            Ok(Failure::NotASpool) => misuse(format_args!("{} is not a spool", self.file.display())),
            Ok(failure) => misuse(format_args!("{}: {failure}", self.file.display())),
            Err(error) => misuse(format_args!("cannot read {}: {error}", self.file.display())),
        })?;
        let mut out = BufWriter::new(io::stdout().lock());
        let write = if self.json { Report::write_json } else { Report::write_text };
        Ok(write(&report, &mut out).and_then(|()| out.flush())?)
    }

    fn inspect(&self) -> io::Result<Report> {
        let modified = || fs::metadata(&self.file)?.modified();
        let (was_in_use, before) = (spool::is_in_use(&self.file)?, modified()?);
        let found = spool::inspect(&self.file)?;
        Ok(Report { found, is_in_use: was_in_use || spool::is_in_use(&self.file)? || modified()? != before })
    }
}

struct Report {
    found: Inspection,
    /// Another program had the spool during the look. Its writes can look like damage, so none is reported.
    is_in_use: bool,
}

impl Report {
    fn oldest(&self) -> Option<SystemTime> {
        // RFC 3339 has no year after 9999, and a device's clock can say anything.
        let seconds = self.found.oldest?.as_unix_millis() / 1000;
        (seconds < 253_402_300_800).then(|| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let found = &self.found;
        let at_most = |is_exact| if is_exact { "" } else { "at most " };
        writeln!(out, "protocol  {}", found.protocol.unwrap_or("none yet"))?;
        writeln!(out, "version   {}", found.version)?;
        writeln!(out, "size      {}", counted(found.size, "byte"))?;
        writeln!(out, "room      {}", counted(found.room, "byte"))?;
        let records = counted(found.records, "record");
        let bound = at_most(found.is_exact || found.lost == 0);
        writeln!(out, "backlog   {bound}{records} in {}", counted(found.bytes, "byte"))?;
        if let Some(oldest) = self.oldest() {
            let age = humantime::format_duration(Duration::from_secs(oldest.elapsed().unwrap_or_default().as_secs()));
            writeln!(out, "oldest    {}, {age} ago", humantime::format_rfc3339_seconds(oldest))?;
        }
        for (name, &count) in &found.topics {
            let (name, bound) = (name.escape_debug(), at_most(found.is_exact));
            writeln!(out, "topic     {name}: {bound}{}", counted(count, "record"))?;
        }
        match (found.damage, found.lost) {
            _ if self.is_in_use => writeln!(out, "damage    unknown while another program has the spool"),
            (0, _) => writeln!(out, "damage    none"),
            (places, 0) => writeln!(out, "damage    in {}; records may be lost", counted(places.into(), "place")),
            (places, lost) => {
                writeln!(out, "damage    in {}; {} lost", counted(places.into(), "place"), counted(lost, "record"))
            }
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let found = &self.found;
        let topics = found.topics.iter().map(|(name, count)| json!({ "topic": name, "records": count }));
        let fields = json!({
            "protocol": found.protocol,
            "version": found.version,
            "size": found.size,
            "room": found.room,
            "records": found.records,
            "bytes": found.bytes,
            "oldest": self.oldest().map(|oldest| humantime::format_rfc3339_seconds(oldest).to_string()),
            "topics": Vec::from_iter(topics),
            "exact": found.is_exact,
            "in_use": self.is_in_use,
            "damage": (!self.is_in_use).then_some(found.damage),
            "lost": (!self.is_in_use).then_some(found.lost),
        });
        writeln!(out, "{fields}")
    }
}
