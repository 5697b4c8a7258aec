//! A decoded datum as JSON.

use anyhow::{Result, bail, ensure};
use apache_avro::Schema;
use apache_avro::types::Value;
use serde::Serialize;

use super::types::{MAX_BYTES, Types, name_of};

pub fn print<'a>(types: &Types<'a>, schema: &'a Schema, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    ensure!(out.len() <= MAX_BYTES, "its JSON is over the limit of {MAX_BYTES} bytes");
    match (types.resolve(schema), value) {
        (_, Value::Null) => plain((), out),
        (_, Value::Boolean(flag)) => plain(flag, out),
        (_, Value::Int(number)) => plain(number, out),
        (_, Value::Long(number)) => plain(number, out),
        (_, Value::Float(number)) if number.is_finite() => plain(number, out),
        (_, Value::Double(number)) if number.is_finite() => plain(number, out),
        (_, &Value::Float(number)) => plain(word_for(number.into()), out),
        (_, &Value::Double(number)) => plain(word_for(number), out),
        (_, Value::String(text) | Value::Enum(_, text)) => plain(text, out),
        (_, Value::Bytes(bytes) | Value::Fixed(_, bytes)) => {
            plain(String::from_iter(bytes.iter().copied().map(char::from)), out)
        }
        (Schema::Union(union), Value::Union(index, value)) => match &union.variants()[*index as usize] {
            Schema::Null => plain((), out),
            branch => object(types, [(&*name_of(branch), branch, &**value)], out),
        },
        (Schema::Record(record), Value::Record(values)) => {
            let members =
                record.fields.iter().zip(values).map(|(field, (name, value))| (&**name, &field.schema, value));
            object(types, members, out)
        }
        (Schema::Map(map), Value::Map(values)) => {
            let mut members = Vec::from_iter(values.iter().map(|(key, value)| (&**key, &*map.types, value)));
            members.sort_unstable_by_key(|&(key, ..)| key);
            object(types, members, out)
        }
        (Schema::Array(array), Value::Array(items)) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                print(types, &array.items, item, out)?;
            }
            out.push(b']');
            Ok(())
        }
        (schema, _) => bail!("the type {} cannot be printed", name_of(schema)),
    }
}

fn object<'a, 'v>(
    types: &Types<'a>,
    members: impl IntoIterator<Item = (&'v str, &'a Schema, &'v Value)>,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.push(b'{');
    for (index, (name, schema, value)) in members.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        plain(name, out)?;
        out.push(b':');
        print(types, schema, value, out)?;
    }
    out.push(b'}');
    Ok(())
}

fn plain(value: impl Serialize, out: &mut Vec<u8>) -> Result<()> {
    Ok(serde_json::to_writer(out, &value)?)
}

/// Java's word for a number that JSON does not have.
fn word_for(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
