//! Between Avro's binary encoding and its JSON encoding, which apache-avro does not have.

mod print;
mod types;
mod write;

use anyhow::{Result, anyhow, ensure};
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::{Schema, util};
use batchling_std::registry;
use serde_json::Value as Json;

use self::types::{MAX_BYTES, MAX_DEPTH, Types};
use crate::console::counted;

pub struct Avro(Box<Parsed>);

#[ouroboros::self_referencing]
struct Parsed {
    bundle: Schema,
    #[borrows(bundle)]
    #[covariant]
    types: Types<'this>,
    #[borrows(bundle)]
    #[covariant]
    reader: GenericDatumReader<'this>,
}

impl Avro {
    pub fn parse(schema: &registry::Schema) -> Result<Self> {
        util::max_allocation_bytes(MAX_BYTES);
        util::max_decode_recursion_depth(MAX_DEPTH);
        let parsed = types::bundle(schema).and_then(|bundle| {
            Parsed::try_new(
                bundle,
                |bundle| Types::of(bundle),
                |bundle| {
                    let reader = GenericDatumReader::builder(Types::of(bundle)?.root);
                    Ok(reader.resolved_writer_schemata(ResolvedSchema::new(bundle)?).build()?)
                },
            )
        });
        parsed.map(Box::new).map(Self).map_err(|problem| anyhow!("schema {} cannot be used: {problem}", schema.id))
    }

    /// Appends the JSON of one datum.
    pub fn print(&self, mut datum: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let value = self.0.borrow_reader().read_value(&mut datum);
        let value = value.map_err(|problem| anyhow!("it does not match its schema: {problem}"))?;
        ensure!(datum.is_empty(), "it does not match its schema: {} left over", counted(datum.len() as u64, "byte"));
        let types = self.0.borrow_types();
        print::print(types, types.root, &value, out)
    }

    /// Appends the datum that `json` stands for. `len` is the length of its text.
    pub fn write(&self, json: &Json, len: usize, out: &mut Vec<u8>) -> Result<()> {
        write::write(self.0.borrow_types(), json, len, out)
    }
}
