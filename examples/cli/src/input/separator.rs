//! Separators, as they are typed.

use std::ffi::OsString;
use std::fmt;

use clap::builder::{OsStringValueParser, TypedValueParser};

/// One or more bytes.
#[derive(Clone, Debug)]
pub struct Separator(Box<[u8]>);

/// Takes a flag's value as it is, whether or not it is UTF-8.
pub fn raw_bytes() -> impl TypedValueParser<Value = Box<[u8]>> {
    OsStringValueParser::new().map(|text| OsString::into_encoded_bytes(text).into_boxed_slice())
}

/// Takes a flag's value with a separator's escapes. It may be empty.
pub fn escaped_bytes() -> impl TypedValueParser<Value = Box<[u8]>> {
    raw_bytes().try_map(|typed| Separator::unescape(&typed).map(|separator| separator.0))
}

impl Separator {
    pub fn line_feed() -> Self {
        Self(Box::new(*b"\n"))
    }

    pub fn parser() -> impl TypedValueParser<Value = Self> {
        escaped_bytes().try_map(|bytes| {
            if bytes.is_empty() { Err("a separator needs at least one byte") } else { Ok(Self(bytes)) }
        })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// A backslash that starts no escape stands for itself, as in kcat.
    fn unescape(mut typed: &[u8]) -> Result<Self, &'static str> {
        let mut bytes = Vec::new();
        loop {
            let (byte, rest) = match typed {
                [] => return Ok(Self(bytes.into())),
                [b'\\', b'n', rest @ ..] => (b'\n', rest),
                [b'\\', b'r', rest @ ..] => (b'\r', rest),
                [b'\\', b't', rest @ ..] => (b'\t', rest),
                [b'\\', b'0', rest @ ..] => (0, rest),
                [b'\\', b'\\', rest @ ..] => (b'\\', rest),
                [b'\\', b'x', rest @ ..] => {
                    let digits = rest.iter().take(2).map_while(|&digit| char::from(digit).to_digit(16));
                    match digits.fold((0, 0), |(byte, count), digit| (byte * 16 + digit as u8, count + 1)) {
                        (_, 0) => return Err(r"\x needs one or two hexadecimal digits"),
                        (byte, count) => (byte, &rest[count..]),
                    }
                }
                [byte, rest @ ..] => (*byte, rest),
            };
            bytes.push(byte);
            typed = rest;
        }
    }
}

impl fmt::Display for Separator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(&self.0) {
            Ok(text) => write!(f, "{text:?}"),
            Err(_) => write!(f, "\"{}\"", self.0.escape_ascii()),
        }
    }
}
