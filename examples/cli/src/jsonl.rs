//! Reading a whole record from a line of JSON.

use base64ct::{Base64, Encoding};
use batchling_std::{Header, Timestamp};
use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny};
use serde_json::Value;

/// How many times as long as its record a line may be. An escape takes six bytes for one.
pub const MAX_GROWTH: usize = 8;

/// An unknown field is refused, and so is a missing `value`. Otherwise a typo would send a tombstone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    #[serde(default, deserialize_with = "bytes")]
    key: Option<Vec<u8>>,
    #[serde(deserialize_with = "bytes")]
    value: Option<Vec<u8>>,
    headers: Option<Vec<LineHeader>>,
    #[serde(default, deserialize_with = "timestamp")]
    pub timestamp: Option<Timestamp>,
    pub partition: Option<u32>,
    #[serde(default, rename = "topic")]
    _topic: IgnoredAny,
    #[serde(default, rename = "offset")]
    _offset: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a header such as {"name":"unit","value":"kg"}"#)]
struct LineHeader {
    name: String,
    #[serde(deserialize_with = "bytes")]
    value: Option<Vec<u8>>,
}

impl Line {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        // serde would also take the fields from an array.
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err(r#"expected one JSON object on each line, such as {"key":"a","value":"b"}"#.into());
        }
        serde_json::from_slice(line).map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers.iter().flatten().map(|header| Header { name: &header.name, value: header.value.as_deref() })
    }

    pub fn key_and_value(&self) -> [Option<&[u8]>; 2] {
        [self.key.as_deref(), self.value.as_deref()]
    }
}

fn bytes<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Vec<u8>>, D::Error> {
    match Value::deserialize(field)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.into())),
        other => {
            let encoded = other.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("base64")?.as_str());
            let encoded = encoded.ok_or_else(|| Error::custom(r#"expected a string, null or {"base64":".."}"#))?;
            Base64::decode_vec(encoded).map(Some).map_err(|_| Error::custom("expected standard base64, with padding"))
        }
    }
}

fn timestamp<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Timestamp>, D::Error> {
    match Value::deserialize(field)? {
        Value::Null => Ok(None),
        other => match other.as_i64().and_then(|millis| millis.try_into().ok()) {
            Some(millis) => Ok(Some(Timestamp::from_unix_millis(millis))),
            None => Err(Error::custom("expected a timestamp in whole milliseconds since 1970")),
        },
    }
}
