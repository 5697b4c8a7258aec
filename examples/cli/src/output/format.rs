//! kcat's format strings.

use std::io::Write;

use batchling_std::Timestamp;
use clap::builder::TypedValueParser;

use super::shown::Shown;
use super::{escape, write_number};
use crate::input::raw_bytes;

#[derive(Clone)]
pub struct Format(Vec<Token>);

#[derive(Clone, PartialEq)]
enum Token {
    Literal(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeyLength,
    Value,
    ValueLength,
    BinaryValueLength,
    Headers,
}

impl Format {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        raw_bytes().try_map(|typed| Self::parse(&typed))
    }

    /// The value and `delimiter`. With a `key_separator`, the key and that come first.
    pub fn delimited(key_separator: Option<&[u8]>, delimiter: &[u8]) -> Self {
        let key = key_separator.into_iter().flat_map(|separator| [Token::Key, Token::Literal(separator.into())]);
        Self(key.chain([Token::Value, Token::Literal(delimiter.into())]).collect())
    }

    pub fn prints_key_and_value(&self) -> [bool; 2] {
        [Token::Key, Token::Value].map(|token| self.0.contains(&token))
    }

    fn parse(mut typed: &[u8]) -> Result<Self, &'static str> {
        let mut tokens = Vec::new();
        while !typed.is_empty() {
            let (literal, rest) = typed.split_at(memchr::memchr(b'%', typed).unwrap_or(typed.len()));
            if !literal.is_empty() {
                tokens.push(Token::Literal(unescape(literal)));
            }
            tokens.push(match rest {
                [] => break,
                [_, b't', ..] => Token::Topic,
                [_, b'p', ..] => Token::Partition,
                [_, b'o', ..] => Token::Offset,
                [_, b'T', ..] => Token::Timestamp,
                [_, b'k', ..] => Token::Key,
                [_, b'K', ..] => Token::KeyLength,
                [_, b's', ..] => Token::Value,
                [_, b'S', ..] => Token::ValueLength,
                [_, b'R', ..] => Token::BinaryValueLength,
                [_, b'h', ..] => Token::Headers,
                [_, b'%', ..] => Token::Literal(b"%".into()),
                _ => return Err("after % comes one of t p o T k K s S R h %"),
            });
            typed = &rest[2..];
        }
        Ok(Self(tokens))
    }

    /// `null` stands for a key or a value that is null or empty.
    #[inline]
    pub fn write<'a>(&self, out: &mut Vec<u8>, shown: impl Shown<'a>, null: &[u8], is_terminal: bool) {
        let record = shown.record();
        let data = |out: &mut Vec<u8>, bytes: &[u8]| {
            if is_terminal {
                escape::visible(out, bytes, |out, control| write!(out, "\\x{control:02x}"));
            } else {
                out.extend_from_slice(bytes);
            }
        };
        let length = |field: Option<&[u8]>| field.map_or(-1, |bytes| bytes.len() as i32);
        for token in &self.0 {
            match token {
                Token::Literal(bytes) => match **bytes {
                    [byte] => out.push(byte),
                    _ => out.extend_from_slice(bytes),
                },
                Token::Topic => data(out, record.topic().as_bytes()),
                Token::Partition => write_number(out, record.partition()),
                Token::Offset => write_number(out, record.offset()),
                Token::Timestamp => {
                    write_number(out, record.timestamp().map(Timestamp::as_unix_millis).map_or(-1, |ms| ms as i64));
                }
                Token::Key => data(out, shown.key_text().filter(|key| !key.is_empty()).unwrap_or(null)),
                Token::KeyLength => write_number(out, length(record.key())),
                Token::Value => data(out, shown.value_text().filter(|value| !value.is_empty()).unwrap_or(null)),
                Token::ValueLength => write_number(out, length(record.value())),
                Token::BinaryValueLength => data(out, &length(record.value()).to_be_bytes()),
                Token::Headers => {
                    for (index, header) in record.headers().enumerate() {
                        out.extend((index > 0).then_some(b','));
                        data(out, header.name.as_bytes());
                        out.push(b'=');
                        data(out, header.value.unwrap_or(b"NULL"));
                    }
                }
            }
        }
    }
}

/// A format's escapes are not a separator's: `\27` and `\033` are numbers as in C, and any other letter stands for itself.
fn unescape(mut typed: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match typed {
            [] => return bytes,
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => number(&typed[2..], 16, 2),
            [b'\\', b'0', ..] => number(&typed[1..], 8, 4),
            [b'\\', b'1'..=b'9', ..] => number(&typed[1..], 10, 3),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        typed = rest;
    }
}

/// Reads up to `most` digits. Gives their low byte, and what follows them.
fn number(typed: &[u8], radix: u32, most: usize) -> (u8, &[u8]) {
    let digits = typed.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
    let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
    (value as u8, &typed[count..])
}
