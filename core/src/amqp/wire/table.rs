//! Strings and field tables.

use super::SEQ_HEADER;
use crate::amqp::{Header, Value};
use crate::common::pool::Sink;

/// Counts bytes instead of keeping them.
#[derive(Default)]
pub struct Count(pub usize);

impl Sink for Count {
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.0 = self.0.saturating_add(bytes.len());
    }
}

impl Count {
    #[inline(always)]
    pub fn of(write: impl FnOnce(&mut Self)) -> usize {
        let mut count = Self::default();
        write(&mut count);
        count.0
    }
}

pub fn is_short(text: &str) -> bool {
    text.len() <= 255
}

#[inline]
pub fn short_string(sink: &mut impl Sink, text: &str) {
    sink.byte(text.len() as u8);
    sink.bytes(text.as_bytes());
}

/// Writes a field value that has a length: its `kind`, the length, and the bytes.
pub fn long_value(sink: &mut impl Sink, kind: u8, bytes: &[u8]) {
    typed(sink, kind, &(bytes.len() as u32).to_be_bytes());
    sink.bytes(bytes);
}

fn typed(sink: &mut impl Sink, kind: u8, bytes: &[u8]) {
    sink.byte(kind);
    sink.bytes(bytes);
}

/// A table whose length counts `extra` bytes of fields that are added later.
pub fn table(sink: &mut impl Sink, headers: &[Header<'_>], extra: u32) {
    sink.bytes(&(Count::of(|count| fields(count, headers)) as u32).wrapping_add(extra).to_be_bytes());
    fields(sink, headers);
}

fn fields(sink: &mut impl Sink, headers: &[Header<'_>]) {
    // A message that is forwarded may still have the number that its first publisher gave it.
    for header in headers.iter().filter(|header| header.name != SEQ_HEADER) {
        short_string(sink, header.name);
        match header.value {
            Value::Text(text) => long_value(sink, b'S', text.as_bytes()),
            Value::Texts(texts) => {
                let len = texts.iter().fold(0u32, |len, text| len.wrapping_add(5 + text.len() as u32));
                typed(sink, b'A', &len.to_be_bytes());
                texts.iter().for_each(|text| long_value(sink, b'S', text.as_bytes()));
            }
            Value::Bytes(bytes) => long_value(sink, b'x', bytes),
            Value::Int(number) => typed(sink, b'I', &number.to_be_bytes()),
            Value::Long(number) => typed(sink, b'l', &number.to_be_bytes()),
            Value::Double(number) => typed(sink, b'd', &number.to_be_bytes()),
            Value::Bool(truth) => typed(sink, b't', &[truth.into()]),
            Value::Timestamp(time) => typed(sink, b'T', &(time.as_unix_millis() / 1000).to_be_bytes()),
        }
    }
}
