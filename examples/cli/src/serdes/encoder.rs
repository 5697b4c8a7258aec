//! Turning a line's key and value, which are JSON, into a schema's bytes.

use std::time::Duration;

use anyhow::{Result, anyhow};
use batchling_std::registry::Schema;
use batchling_std::{Properties, schema};
use serde_json::Value;

use super::avro::Avro;
use super::json_schema::JsonSchema;
use super::lookup::Kind;
use super::{FIELDS, Serde, Serdes, printable};
use crate::exit::misuse;

pub struct Encoder([Option<Writer>; 2]);

struct Writer {
    id: u32,
    body: Body,
    bytes: Vec<u8>,
}

enum Body {
    Avro(Avro),
    Json(JsonSchema),
}

impl Encoder {
    /// Fetches the schemas. Gives `None` if no field needs one.
    pub fn new(
        serdes: &Serdes,
        topic: &str,
        has_keys: bool,
        properties: &Properties,
        limit: Duration,
    ) -> Result<Option<Self>> {
        let mut writers = [None, None];
        for (field, serde) in serdes.chosen().into_iter().enumerate() {
            let (kind, source) = match serde {
                Some(Serde::Pack(_)) => return Err(misuse("a pack string only reads; send with -s avro or -s json")),
                Some(Serde::Registry { kind, source }) if has_keys || FIELDS[field] != "key" => (*kind, source.clone()),
                _ => continue,
            };
            let source = source.unwrap_or_else(|| format!("{topic}-{}", FIELDS[field]));
            let found = serdes.lookup(properties, limit)?.ask(|registry| match source.parse() {
                Ok(id) => registry.schema(id),
                Err(_) => registry.latest(&source),
            })?;
            let writer = found.and_then(|schema| Writer::new(kind, &schema));
            let cannot = |problem| misuse(format_args!("cannot encode {}s: {}", FIELDS[field], printable(problem)));
            writers[field] = Some(writer.map_err(cannot)?);
        }
        Ok(writers.iter().any(Option::is_some).then_some(Self(writers)))
    }

    /// Gives the key and the value to send, or what is wrong with them. Null stays null.
    pub fn encode<'a>(&'a mut self, mut fields: [Option<&'a [u8]>; 2]) -> Result<[Option<&'a [u8]>; 2], String> {
        for ((writer, field), name) in self.0.iter_mut().zip(&mut fields).zip(FIELDS) {
            if let (Some(writer), Some(text)) = (writer, *field) {
                *field = Some(writer.write(text).map_err(|problem| format!("{name}: {}", printable(problem)))?);
            }
        }
        Ok(fields)
    }
}

impl Writer {
    fn new(kind: Kind, schema: &Schema) -> Result<Self> {
        kind.check(schema)?;
        let body = match kind {
            Kind::Avro => Body::Avro(Avro::parse(schema)?),
            Kind::Json => Body::Json(JsonSchema::parse(schema)?),
        };
        Ok(Self { id: schema.id, body, bytes: Vec::new() })
    }

    fn write(&mut self, text: &[u8]) -> Result<&[u8]> {
        // kcat's modes leave a BOM and a CR in.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        let json = serde_json::from_slice::<Value>(text);
        let json = json.map_err(|error| anyhow!("it is not JSON: {}", error.to_string().replace("line 1 ", "")))?;
        self.bytes.clear();
        self.bytes.extend(schema::prefix(self.id));
        match &self.body {
            Body::Avro(avro) => avro.write(&json, text.len(), &mut self.bytes)?,
            Body::Json(schema) => {
                schema.check(&json)?;
                self.bytes.extend_from_slice(text);
            }
        }
        Ok(&self.bytes)
    }
}
