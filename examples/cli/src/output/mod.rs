//! Printing records. A record costs no allocation, and many leave in one write.

mod escape;
mod format;
mod json;
mod shown;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use batchling_std::consumer::Received;
use batchling_std::{Producer, Properties};

use self::format::Format;
use self::shown::Shown;
use crate::input::escaped_bytes;
use crate::serdes::{Decoder, Serdes};

/// The capacity of a pipe on Linux.
const WRITE_BYTES: usize = 1 << 16;

/// The flags that say how a record is printed.
#[derive(clap::Args)]
pub struct Output {
    /// Print each record in this format: %t topic, %p partition, %o offset, %T timestamp, %k key, %s value,
    /// %h headers, %K and %S the lengths of key and value, %R the value's length as 4 bytes
    #[arg(short, long, value_parser = Format::parser(), allow_hyphen_values = true)]
    format: Option<Format>,

    /// Print each record as kcat's JSON
    #[arg(short = 'J', long, conflicts_with = "format")]
    json: bool,

    /// Print each whole record as a line of JSON, which `produce --jsonl` reads
    #[arg(long, conflicts_with_all = ["format", "json", "key_separator", "show_null"])]
    jsonl: bool,

    /// Print the key, and then this, before each value
    #[arg(short = 'K', long, value_name = "SEP", value_parser = escaped_bytes(), allow_hyphen_values = true)]
    key_separator: Option<Box<[u8]>>,

    /// Print this after each record, in place of a line feed
    #[arg(short = 'D', long, value_name = "SEP", value_parser = escaped_bytes(), allow_hyphen_values = true)]
    delimiter: Option<Box<[u8]>>,

    /// Print a null or empty key or value as NULL
    #[arg(short = 'Z', long)]
    show_null: bool,

    /// Write each record at once, even if more are waiting
    #[arg(short, long)]
    unbuffered: bool,

    #[command(flatten)]
    serdes: Serdes,
}

impl Output {
    /// What decodes the keys and values that are printed, if `-s` asks for that. The registry gets `limit` to answer.
    pub fn decoder(&self, properties: &Properties, limit: Duration) -> Result<Option<Decoder>> {
        let has_keys = self.json || self.jsonl || self.key_separator.is_some();
        let printed = self.format.as_ref().map_or([has_keys, true], Format::prints_key_and_value);
        // kcat's JSON takes no notice of a pack string.
        Decoder::new(&self.serdes, printed, !self.json, properties, limit)
    }
}

enum Style {
    Format(Format),
    KcatJson(Leaders),
    JsonLines,
}

/// Writes records to standard output.
pub struct Printer {
    style: Style,
    /// What follows a record in JSON.
    delimiter: Box<[u8]>,
    null: &'static [u8],
    is_terminal: bool,
    write_at: usize,
    buffer: Vec<u8>,
}

impl Printer {
    /// `producer` is asked for partitions' leaders, within `limit`, if the output names them.
    pub fn new(output: &Output, producer: &Producer, limit: Duration) -> Self {
        let delimiter = output.delimiter.clone().unwrap_or_else(|| Box::new(*b"\n"));
        let style = match &output.format {
            Some(format) => Style::Format(format.clone()),
            None if output.json => {
                Style::KcatJson(Leaders { producer: producer.clone(), limit, topics: BTreeMap::new() })
            }
            None if output.jsonl => Style::JsonLines,
            None => Style::Format(Format::delimited(output.key_separator.as_deref(), &delimiter)),
        };
        Self {
            style,
            delimiter,
            null: if output.show_null { b"NULL" } else { b"" },
            is_terminal: io::stdout().is_terminal(),
            write_at: if output.unbuffered { 0 } else { WRITE_BYTES },
            buffer: Vec::new(),
        }
    }

    #[inline]
    pub fn print<'a>(&mut self, record: impl Shown<'a>) -> Result<()> {
        let (start, out) = (self.buffer.len(), &mut self.buffer);
        match &mut self.style {
            Style::Format(format) => format.write(out, record, self.null, self.is_terminal),
            Style::KcatJson(leaders) => json::write_as_kcat(out, record, leaders.of(record.record())?),
            Style::JsonLines => json::write_whole(out, record),
        }
        if !matches!(self.style, Style::Format(_)) {
            if self.is_terminal {
                let json = out.split_off(start);
                escape::visible(out, &json, |out, control| write!(out, "\\u{control:04X}"));
            }
            out.extend_from_slice(&self.delimiter);
        }
        if out.len() >= self.write_at {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&self.buffer).and_then(|()| stdout.flush());
        self.buffer.clear();
        written
    }
}

/// Each partition's leader, as of the first record that needed it.
struct Leaders {
    producer: Producer,
    limit: Duration,
    topics: BTreeMap<String, Vec<Option<i32>>>,
}

impl Leaders {
    fn of(&mut self, record: Received<'_>) -> Result<i32> {
        let (topic, partition) = (record.topic(), record.partition() as usize);
        if let Some(leader) = self.topics.get(topic).and_then(|leaders| leaders.get(partition)) {
            return Ok(leader.unwrap_or(-1));
        }
        let listed = self.producer.metadata(Some(topic), self.limit).context("no metadata")?.topics.pop();
        let mut leaders = listed.map(|topic| topic.leaders).unwrap_or_default();
        leaders.resize(leaders.len().max(partition + 1), None);
        self.topics.insert(topic.into(), leaders);
        self.of(record)
    }
}

#[inline]
fn write_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
