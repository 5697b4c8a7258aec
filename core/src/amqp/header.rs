//! The fields of a table: a message's headers, and a declaration's arguments.

use crate::Timestamp;

/// A header of a message, or an argument of a declaration.
///
/// ```
/// use batchling::amqp::Header;
///
/// let headers = [Header::new("unit", "celsius"), Header::new("floor", 3), Header::new("calibrated", true)];
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Header<'a> {
    /// The name: at most 255 bytes.
    pub name: &'a str,
    /// The value.
    pub value: Value<'a>,
}

impl<'a> Header<'a> {
    /// A header with this value.
    #[inline]
    pub fn new(name: &'a str, value: impl Into<Value<'a>>) -> Self {
        Self { name, value: value.into() }
    }
}

/// A header's value. Each kind converts from the Rust type that it holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Value<'a> {
    /// Text, which Spring reads as a `String`.
    Text(&'a str),
    /// A list of texts, as the `CC` and `BCC` headers take.
    Texts(&'a [&'a str]),
    /// Bytes.
    Bytes(&'a [u8]),
    /// A 32-bit integer.
    Int(i32),
    /// A 64-bit integer.
    Long(i64),
    /// A 64-bit float.
    Double(f64),
    /// True or false.
    Bool(bool),
    /// A time, in whole seconds.
    Timestamp(Timestamp),
}

macro_rules! from {
    ($($Kind:ident($Type:ty)),*) => {$(
        impl<'a> From<$Type> for Value<'a> {
            #[inline]
            fn from(value: $Type) -> Self {
                Self::$Kind(value)
            }
        }
    )*};
}

from!(Text(&'a str), Texts(&'a [&'a str]), Bytes(&'a [u8]), Int(i32), Long(i64), Double(f64), Bool(bool));
from!(Timestamp(Timestamp));
