//! JSON as a datum.
//!
//! apache-avro writes each number and text. It is not given the whole datum, because it would write a map in a random
//! order, and equal keys must have equal bytes to reach the same partition.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use apache_avro::Schema;
use apache_avro::schema::RecordSchema;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::{Map, Value as Json};

use super::types::{MAX_BYTES, MAX_DEPTH, Types, default_of, name_of};

/// Defaults and unions can make short JSON take any amount of work. These bound the values that are tried.
const BASE_STEPS: usize = 100_000;
const STEPS_PER_BYTE: usize = 16;

/// `len` is the length of the text of `json`. An error starts with the path to the value that is wrong.
pub fn write(types: &Types<'_>, json: &Json, len: usize, out: &mut Vec<u8>) -> Result<()> {
    let steps = BASE_STEPS + len * STEPS_PER_BYTE;
    let mut writer = Writer { types, out, steps, depth: 0, is_in_default: false };
    let written = writer.value(types.root, json);
    ensure!(writer.steps > 0, "it is too large or too deep, with its defaults and the unions' branches to try");
    written.map_err(|error| {
        let path = String::from_iter(error.chain().take(error.chain().len() - 1).map(|step| format!("/{step}")));
        if path.is_empty() { error } else { anyhow!("{path}: {}", error.root_cause()) }
    })
}

struct Writer<'a, 's> {
    types: &'a Types<'s>,
    out: &'a mut Vec<u8>,
    /// How many more values may be tried. It is zero once any limit is reached.
    steps: usize,
    depth: usize,
    is_in_default: bool,
}

impl<'s> Writer<'_, 's> {
    fn value(&mut self, schema: &'s Schema, json: &Json) -> Result<()> {
        let is_within_limits = self.depth < MAX_DEPTH && self.out.len() < MAX_BYTES;
        self.steps = if is_within_limits { self.steps.saturating_sub(1) } else { 0 };
        ensure!(self.steps > 0);
        self.depth += 1;
        let written = match (self.types.resolve(schema), json) {
            (Schema::Union(union), _) => self.union(union.variants(), json),
            (Schema::Record(record), Json::Object(members)) => self.record(record, members),
            (Schema::Array(array), Json::Array(items)) => self
                .block(items.iter().enumerate(), |writer, (index, item)| {
                    writer.value(&array.items, item).context(index)
                }),
            (Schema::Map(map), Json::Object(members)) => self.block(members.iter(), |writer, (key, item)| {
                writer.put(&Schema::String, Value::String(key.clone()))?;
                writer.value(&map.types, item).with_context(|| key.clone())
            }),
            (schema, _) => scalar(schema, json).ok_or_else(|| expected(schema)).and_then(|it| self.put(schema, it)),
        };
        self.depth -= 1;
        written
    }

    /// An unknown field is refused. Otherwise a typo would send the default in place of the value.
    fn record(&mut self, record: &'s RecordSchema, members: &Map<String, Json>) -> Result<()> {
        let is_field = |name: &String| record.lookup.get(name).is_some_and(|&at| record.fields[at].name == *name);
        if let Some(unknown) = members.keys().find(|name| !is_field(name)) {
            bail!("unknown field {unknown:?}");
        }
        for field in &record.fields {
            let given = members.get(&field.name);
            let json = given.or(default_of(field)).with_context(|| format!("missing field {:?}", field.name))?;
            let was_in_default = self.is_in_default;
            self.is_in_default |= given.is_none();
            let written = self.value(&field.schema, json);
            self.is_in_default = was_in_default;
            written.with_context(|| field.name.clone())?;
        }
        Ok(())
    }

    /// The JSON encoding names the branch, as in `{"int":1}`. A bare value is taken too if it fits only one branch.
    fn union(&mut self, branches: &'s [Schema], json: &Json) -> Result<()> {
        let mut problem = None;
        let only_member =
            json.as_object().filter(|it| it.len() == 1 && !self.is_in_default).and_then(|it| it.iter().next());
        if let Some((name, inner)) = only_member
            && let Some(index) = branches.iter().position(|branch| name_of(branch) == **name)
        {
            match self.branch(index, &branches[index], inner) {
                Ok(()) => return Ok(()),
                Err(error) => problem = Some(error),
            }
        }
        let mut fit = None;
        let is_optional = branches.iter().filter(|branch| !matches!(branch, Schema::Null)).count() == 1;
        for (index, branch) in branches.iter().enumerate() {
            if matches!(branch, Schema::Null) != json.is_null() {
                continue;
            }
            match (self.branch(index, branch, json), fit) {
                // A default is a bare value, and stands for the first branch that it fits.
                (Ok(()), _) if self.is_in_default => return Ok(()),
                (Ok(()), None) => fit = Some(branch),
                (Ok(()), Some(first)) => {
                    let [first, second] = [first, branch].map(name_of);
                    bail!("it fits both {first} and {second}; name one, as in {{\"{first}\":..}}");
                }
                (Err(error), _) if is_optional => problem = problem.or(Some(error)),
                (Err(_), _) => {}
            }
        }
        let names = || Vec::from_iter(branches.iter().map(name_of)).join(", ");
        fit.map(drop).ok_or_else(|| problem.unwrap_or_else(|| anyhow!("expected one of {}", names())))
    }

    /// Writes nothing if it fails.
    fn branch(&mut self, index: usize, branch: &'s Schema, json: &Json) -> Result<()> {
        let start = self.out.len();
        self.count(index)?;
        self.value(branch, json).inspect_err(|_| self.out.truncate(start))
    }

    fn block<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        if items.len() > 0 {
            self.count(items.len())?;
            items.try_for_each(|item| write(self, item))?;
        }
        self.count(0)
    }

    fn count(&mut self, count: usize) -> Result<()> {
        self.put(&Schema::Long, Value::Long(count.try_into()?))
    }

    fn put(&mut self, schema: &Schema, value: Value) -> Result<()> {
        GenericDatumWriter::builder(schema).validate(false).build()?.write_value_ref(self.out, &value)?;
        Ok(())
    }
}

fn scalar(schema: &Schema, json: &Json) -> Option<Value> {
    let bytes = || json.as_str()?.chars().map(|letter| u8::try_from(letter).ok()).collect::<Option<Vec<u8>>>();
    let float = || match json.as_str() {
        Some(word @ ("NaN" | "Infinity" | "-Infinity")) => word.parse().ok(),
        _ => json.as_f64(),
    };
    Some(match schema {
        Schema::Null => json.as_null().map(|()| Value::Null)?,
        Schema::Boolean => Value::Boolean(json.as_bool()?),
        Schema::Int => Value::Int(json.as_i64()?.try_into().ok()?),
        Schema::Long => Value::Long(json.as_i64()?),
        Schema::Float => Value::Float(Some(float()? as f32).filter(|number| number.is_finite() || json.is_string())?),
        Schema::Double => Value::Double(float()?),
        Schema::String => Value::String(json.as_str()?.into()),
        Schema::Bytes => Value::Bytes(bytes()?),
        Schema::Fixed(fixed) => Value::Fixed(fixed.size, bytes().filter(|bytes| bytes.len() == fixed.size)?),
        Schema::Enum(choice) => {
            let index = choice.symbols.iter().position(|symbol| json == symbol)?;
            Value::Enum(index.try_into().ok()?, choice.symbols[index].clone())
        }
        _ => return None,
    })
}

fn expected(schema: &Schema) -> Error {
    match schema {
        Schema::Enum(choice) => anyhow!("expected one of {}", choice.symbols.join(", ")),
        Schema::Bytes => anyhow!(r"expected bytes, as a string of \u0000 to \u00ff"),
        Schema::Fixed(fixed) => anyhow!(r"expected a string of \u0000 to \u00ff, of length {}", fixed.size),
        _ => anyhow!("expected {}", name_of(schema)),
    }
}
