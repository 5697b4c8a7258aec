//! Keys and values as JSON.

use std::io;

use batchling::{Output, Serialize};

use crate::logging::emit;

/// Serializes whatever serde can as compact JSON, with no allocation of its own.
///
/// ```
/// use batchling_std::{Json, Record};
///
/// let reading = Json(("kitchen", 21.5));
/// let record = Record::typed(&reading).key("sensor-7");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Json<T>(pub T);

impl<T: serde::Serialize> Serialize for Json<T> {
    fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
        serde_json::to_writer(Writer(out), &self.0).map_err(|error| {
            emit!(debug, "serde_json failed: {error}");
            "the value has no JSON form; check that map keys are strings, and any custom Serialize"
        })
    }

    fn content_type(&self) -> &'static str {
        "application/json"
    }
}

struct Writer<'a, 'b>(&'a mut Output<'b>);

impl io::Write for Writer<'_, '_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
