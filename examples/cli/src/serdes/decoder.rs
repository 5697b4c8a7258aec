//! Turning a record's key and value into the text that is printed.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use batchling_std::consumer::Received;
use batchling_std::registry::Schema;
use batchling_std::{Properties, schema};
use serde::de::IgnoredAny;

use super::avro::Avro;
use super::lookup::{Kind, Lookup};
use super::pack::Pack;
use super::{FIELDS, Serde, Serdes, printable};
use crate::console::{counted, say};
use crate::exit::misuse;

/// Records can name any number of ids, so no more than these are remembered.
const MAX_SCHEMAS: usize = 256;

/// Where Confluent's newer framing names the schema of each field.
const GUID_HEADERS: [&str; 2] = ["__key_schema_id", "__value_schema_id"];

/// A record, with its key and value as they are printed.
#[derive(Clone, Copy)]
pub struct Decoded<'a> {
    pub record: Received<'a>,
    pub fields: [Option<&'a [u8]>; 2],
    /// A field that has a schema is JSON.
    pub schema_ids: [Option<u32>; 2],
}

pub struct Decoder {
    readers: [Option<Reader>; 2],
    texts: [Vec<u8>; 2],
    bad_records: u64,
}

enum Reader {
    Pack(Pack),
    Registry(Box<Schemas>),
}

impl Decoder {
    /// Decodes the fields that are `printed`. As in kcat, the others may hold anything. Gives `None` if that is all.
    pub fn new(
        serdes: &Serdes,
        printed: [bool; 2],
        unpacks: bool,
        properties: &Properties,
        limit: Duration,
    ) -> Result<Option<Self>> {
        let [key, value] = [0, 1].map(|field| {
            Ok(match serdes.chosen()[field].filter(|_| printed[field]) {
                None => None,
                Some(Serde::Pack(pack)) => unpacks.then(|| Reader::Pack(pack.clone())),
                Some(Serde::Registry { source: Some(_), .. }) => {
                    return Err(misuse("each record names its own schema, so -s takes no subject or id here"));
                }
                Some(&Serde::Registry { kind, source: None }) => {
                    let lookup = serdes.lookup(properties, limit)?;
                    Some(Reader::Registry(Box::new(Schemas { kind, lookup, known: BTreeMap::new() })))
                }
            })
        });
        let decoder = Self { readers: [key?, value?], texts: Default::default(), bad_records: 0 };
        Ok(decoder.readers.iter().any(Option::is_some).then_some(decoder))
    }

    /// Names a record that cannot be decoded, and gives `None`. An error is the registry's, and no fault of the record.
    pub fn decode<'a>(&'a mut self, record: Received<'a>) -> Result<Option<Decoded<'a>>> {
        let mut decoded = Decoded { record, fields: [record.key(), record.value()], schema_ids: [None; 2] };
        let place =
            || format!("topic {}, partition {}, offset {}", record.topic(), record.partition(), record.offset());
        for (field, (reader, text)) in self.readers.iter_mut().zip(&mut self.texts).enumerate() {
            let (Some(reader), Some(bytes @ [_, ..])) = (reader, decoded.fields[field]) else { continue };
            text.clear();
            let schema_id = match reader {
                Reader::Pack(pack) => pack.print(bytes, text).map(|()| None),
                Reader::Registry(_) if record.header(GUID_HEADERS[field]).is_some() => {
                    Err(anyhow!("a schema that is named in the header {} is not supported", GUID_HEADERS[field]))
                }
                Reader::Registry(schemas) => schemas.print(bytes, text).with_context(place)?.map(Some),
            };
            match schema_id {
                Ok(id) => (decoded.fields[field], decoded.schema_ids[field]) = (Some(&text[..]), id),
                Err(problem) => {
                    say(format_args!("{}: {}: {}", place(), FIELDS[field], printable(problem)));
                    self.bad_records += 1;
                    return Ok(None);
                }
            }
        }
        Ok(Some(decoded))
    }

    /// Fails if any record could not be decoded.
    pub fn check(&self) -> Result<()> {
        match self.bad_records {
            0 => Ok(()),
            count => bail!("{} could not be decoded", counted(count, "record")),
        }
    }
}

/// The schemas that one field's records have named.
struct Schemas {
    kind: Kind,
    lookup: Lookup,
    known: BTreeMap<u32, Result<Body, String>>,
}

/// What follows the id.
enum Body {
    Avro(Avro),
    Json,
}

impl Schemas {
    /// Gives the schema's id, or what is wrong with the bytes. The outer error is the registry's.
    fn print(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<Result<u32>> {
        let (id, body) = match schema::read(bytes) {
            Ok(parts) => parts,
            Err(error) => return Ok(Err(error.into())),
        };
        if !self.known.contains_key(&id) {
            let found = self.lookup.ask(|registry| registry.schema(id))?;
            if self.known.len() >= MAX_SCHEMAS {
                self.known.clear();
            }
            self.known.insert(id, found.and_then(|schema| Body::of(self.kind, &schema)).map_err(printable));
        }
        let printed = match &self.known[&id] {
            Ok(Body::Avro(avro)) => avro.print(body, out),
            Ok(Body::Json) => print_json(body, out),
            Err(problem) => Err(anyhow!("{problem}")),
        };
        Ok(printed.map(|()| id))
    }
}

impl Body {
    fn of(kind: Kind, schema: &Schema) -> Result<Self> {
        kind.check(schema)?;
        Ok(match kind {
            Kind::Avro => Self::Avro(Avro::parse(schema)?),
            Kind::Json => Self::Json,
        })
    }
}

/// Copies the text, so that numbers keep their digits. Line ends can only be white space in JSON, so they are dropped.
fn print_json(body: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let text = str::from_utf8(body).context("it is not UTF-8")?;
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| anyhow!("it is not JSON: {error}"))?;
    out.extend(body.iter().filter(|byte| !matches!(byte, b'\r' | b'\n')));
    Ok(())
}
