//! A schema and its references, as the JSON encoding sees them.

use std::borrow::Cow;

use anyhow::{Context, Result};
use apache_avro::Schema;
use apache_avro::schema::{RecordField, ResolvedSchema};
use batchling_std::registry;
use serde_json::{Value as Json, json};

/// The limits on one datum in memory, whatever lengths it states.
pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_DEPTH: usize = 128;

/// Where a field's default is kept. Under its own name the parser would check it, and registries hold schemas whose
/// defaults are wrong.
const DEFAULT: &str = "batchling.default";

/// Parses a schema as the last field of a record whose other fields are its references. Each may then use any name
/// that an earlier one defines.
pub fn bundle(schema: &registry::Schema) -> Result<Schema> {
    let texts = schema.references.iter().map(|(_, text)| text).chain([&schema.text]);
    let mut fields = Vec::new();
    for (index, text) in texts.enumerate() {
        // A registry can list one schema under several of the names that it defines.
        if index < schema.references.len() && schema.references[..index].iter().any(|(_, earlier)| earlier == text) {
            continue;
        }
        let mut json = serde_json::from_str(text)?;
        simplify(&mut json);
        fields.push(json!({"name": format!("_{index}"), "type": json}));
    }
    Ok(Schema::parse(json!({"type": "record", "name": "__bundle", "fields": fields}))?)
}

/// Moves the defaults, and drops logical types. The JSON encoding of a logical type is that of the type beneath it.
fn simplify(schema: &mut Json) {
    match schema {
        Json::Array(schemas) => schemas.iter_mut().for_each(simplify),
        Json::Object(attributes) => {
            attributes.remove("logicalType");
            if let Some(default) = attributes.remove("default") {
                attributes.insert(DEFAULT.into(), default);
            }
            let inner = attributes
                .iter_mut()
                .filter(|(name, _)| ["type", "fields", "items", "values"].contains(&name.as_str()));
            inner.for_each(|(_, schema)| simplify(schema));
        }
        _ => {}
    }
}

pub fn default_of(field: &RecordField) -> Option<&Json> {
    field.custom_attributes.get(DEFAULT)
}

/// What JSON calls a branch of a union.
pub fn name_of(schema: &Schema) -> Cow<'static, str> {
    Cow::Borrowed(match schema {
        Schema::Null => "null",
        Schema::Boolean => "boolean",
        Schema::Int => "int",
        Schema::Long => "long",
        Schema::Float => "float",
        Schema::Double => "double",
        Schema::Bytes => "bytes",
        Schema::String => "string",
        Schema::Array(_) => "array",
        Schema::Map(_) => "map",
        named => return named.name().map_or("union".into(), |name| name.fullname(None).into()),
    })
}

/// The type of a datum, and all the named types that it can use.
pub struct Types<'a> {
    pub root: &'a Schema,
    named: ResolvedSchema<'a>,
}

impl<'a> Types<'a> {
    pub fn of(bundle: &'a Schema) -> Result<Self> {
        let root = if let Schema::Record(record) = bundle { record.fields.last() } else { None };
        Ok(Self { root: &root.context("it is empty")?.schema, named: ResolvedSchema::new(bundle)? })
    }

    /// The type that `schema` is, or names.
    pub fn resolve(&self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.named.get_names().get(name).copied().unwrap_or(schema),
            _ => schema,
        }
    }
}
