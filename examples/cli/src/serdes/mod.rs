//! Keys and values that are not text: `-s` and `-r`.

mod avro;
mod decoder;
mod encoder;
mod json_schema;
mod lookup;
mod pack;

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use batchling_std::Properties;

pub use self::decoder::{Decoded, Decoder};
pub use self::encoder::Encoder;
use self::lookup::{Kind, Lookup};
use self::pack::Pack;
use crate::exit::misuse;

/// The names of the fields that can have a serde. Each pair in this module is in this order.
const FIELDS: [&str; 2] = ["key", "value"];

/// A library's message can quote a whole record or schema.
const MAX_PROBLEM_CHARS: usize = 400;

/// The flags that say how keys and values are encoded.
#[derive(clap::Args)]
pub struct Serdes {
    /// How keys and values, or only those named, are encoded: avro or json, through a schema registry. Sending uses the
    /// newest schema of TOPIC-key or TOPIC-value, or else avro:SUBJECT or avro:ID. Reading also takes a pack string
    /// of < > b B h H i I q Q c s $
    #[arg(short = 's', long = "serde", value_name = "[key=|value=]SERDE", value_parser = Choice::parse)]
    choices: Vec<Choice>,

    /// The schema registry; optional if -F or -X sets schema.registry.url
    #[arg(short = 'r', long, value_name = "URL")]
    registry: Option<String>,
}

/// One `-s`.
#[derive(Clone)]
struct Choice {
    /// `None` stands for both.
    field: Option<&'static str>,
    serde: Serde,
}

#[derive(Clone)]
enum Serde {
    Pack(Pack),
    /// `source` is the subject or the id to send with.
    Registry {
        kind: Kind,
        source: Option<String>,
    },
}

impl Choice {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let named = FIELDS.into_iter().find_map(|field| Some((field, text.strip_prefix(field)?.strip_prefix('=')?)));
        let (field, text) = named.map_or((None, text), |(field, rest)| (Some(field), rest));
        let (name, source) = text.split_once(':').map_or((text, None), |(name, source)| (name, Some(source.into())));
        let serde = match (Kind::named(name), Pack::parse(text)) {
            (Some(kind), _) => Serde::Registry { kind, source },
            (None, Some(pack)) => Serde::Pack(pack),
            (None, None) => {
                return Err("expected avro, json, or a pack string of < > b B h H i I q Q c s $ and spaces");
            }
        };
        Ok(Self { field, serde })
    }
}

impl Serdes {
    /// The last `-s` that covers each field.
    fn chosen(&self) -> [Option<&Serde>; 2] {
        let covers = |choice: &Choice, field| choice.field.is_none_or(|only| only == field);
        FIELDS.map(|field| self.choices.iter().rfind(|choice| covers(choice, field)).map(|choice| &choice.serde))
    }

    /// Whether `-r` is given, and nothing would use it.
    pub fn has_idle_registry(&self) -> bool {
        self.registry.is_some() && self.choices.is_empty()
    }

    fn lookup(&self, properties: &Properties, limit: Duration) -> Result<Lookup> {
        let mut properties = properties.clone();
        if let Some(url) = &self.registry {
            properties.set("schema.registry.url", url)?;
        }
        let registry = properties.registry().map_err(misuse)?;
        let registry = registry.ok_or_else(|| misuse("-s avro and -s json need -r URL, or schema.registry.url"))?;
        Ok(Lookup::new(registry, limit))
    }
}

/// A message that quotes a record or a schema, made short and safe for a terminal.
fn printable(problem: impl Display) -> String {
    let text = problem.to_string();
    let mut shown = String::new();
    for letter in text.chars().take(MAX_PROBLEM_CHARS) {
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown + if text.chars().nth(MAX_PROBLEM_CHARS).is_some() { ".." } else { "" }
}
