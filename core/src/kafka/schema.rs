//! The framing of schema registries: a zero byte, the schema's id, and then the key or value.
//!
//! It is what Confluent's serializers write and read. Nothing here needs an allocator or talks to a registry.
//! Ids differ between registries, so give a device its id at run time.
//!
//! ```
//! use batchling::schema;
//!
//! let (id, body) = schema::read(b"\0\0\0\0\x07{}")?;
//! assert_eq!((id, body), (7, &b"{}"[..]));
//! # Ok::<(), schema::NotFramed>(())
//! ```

use crate::common::pool::Sink;
use crate::common::typed::{Output, Serialize};
use crate::kafka::wire::record::{RecordSink, varint};

const MAGIC: u8 = 0;

/// The five bytes that go before an Avro datum or a JSON text.
pub const fn prefix(id: u32) -> [u8; 5] {
    let [a, b, c, d] = id.to_be_bytes();
    [MAGIC, a, b, c, d]
}

/// A typed key or value, with its schema's id in front. Sending one needs the feature `typed`.
#[derive(Clone, Copy, Debug)]
pub struct Framed<'a, T> {
    id: u32,
    indexes: Option<&'a [u32]>,
    body: T,
}

impl<'a, T> Framed<'a, T> {
    /// Frames an Avro datum or a JSON text.
    pub const fn new(id: u32, body: T) -> Self {
        Self { id, indexes: None, body }
    }

    /// Frames a Protobuf message. `indexes` says which message of the schema's file it is: `[0]` is the first, and
    /// `[1, 0]` is the first that is nested in the second.
    pub const fn protobuf(id: u32, indexes: &'a [u32], message: T) -> Self {
        Self { id, indexes: Some(indexes), body: message }
    }
}

impl<T: Serialize> Serialize for Framed<'_, T> {
    fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
        out.write(&prefix(self.id));
        match self.indexes {
            None => {}
            // An empty list stands for the first message.
            Some([0]) => out.count(0),
            Some(indexes) => {
                out.count(indexes.len());
                indexes.iter().for_each(|&index| out.count(index as usize));
            }
        }
        self.body.serialize(out)
    }
}

impl Sink for Output<'_> {
    fn bytes(&mut self, bytes: &[u8]) {
        self.write(bytes);
    }
}

/// A key or value that does not start with a schema registry's framing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it lacks a schema registry's framing")]
pub struct NotFramed;

/// Splits a key or value into its schema's id, and its Avro datum or JSON text.
pub fn read(bytes: &[u8]) -> Result<(u32, &[u8]), NotFramed> {
    match *bytes {
        [MAGIC, a, b, c, d, ref body @ ..] => Ok((u32::from_be_bytes([a, b, c, d]), body)),
        _ => Err(NotFramed),
    }
}

/// Splits a key or value into its schema's id, the indexes that [`Framed::protobuf`] takes, and its Protobuf message.
pub fn read_protobuf(bytes: &[u8]) -> Result<(u32, impl Iterator<Item = u32> + Clone, &[u8]), NotFramed> {
    let (id, list) = read(bytes)?;
    let mut message = list;
    let count = number(&mut message)?;
    // The count of an empty list reads as the index 0, which is what that list stands for.
    let mut indexes = if count == 0 { list } else { message };
    (0..count).try_for_each(|_| number(&mut message).map(drop))?;
    Ok((id, (0..count.max(1)).map_while(move |_| number(&mut indexes).ok()), message))
}

fn number(bytes: &mut &[u8]) -> Result<u32, NotFramed> {
    varint(bytes).and_then(|number| number.try_into().ok()).ok_or(NotFramed)
}
