//! kcat's pack strings, which print a key or value as numbers and text.

use std::io::Write;

use anyhow::{Context, Result, ensure};

#[derive(Clone)]
pub struct Pack(String);

impl Pack {
    pub fn parse(text: &str) -> Option<Self> {
        (!text.is_empty() && text.chars().all(|token| " <>bBhHiIqQcs$".contains(token))).then(|| Self(text.into()))
    }

    /// Bytes past the last token are left out, unless that is `$`.
    pub fn print(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut is_big_endian = true;
        for token in self.0.chars() {
            let width = match token.to_ascii_lowercase() {
                'b' | 'c' => 1,
                'h' => 2,
                'i' => 4,
                'q' => 8,
                's' => bytes.len(),
                _ => 0,
            };
            let left = bytes.len();
            let taken = bytes.split_off(..width).with_context(|| format!("{token} needs {width} bytes, not {left}"))?;
            match token {
                ' ' => out.push(b' '),
                '<' | '>' => is_big_endian = token == '>',
                'c' | 's' => out.extend_from_slice(taken),
                '$' => ensure!(left == 0, "$ expects the end, not {left} more bytes"),
                _ => {
                    let append = |number: u64, &byte| number << 8 | u64::from(byte);
                    let number =
                        if is_big_endian { taken.iter().fold(0, append) } else { taken.iter().rfold(0, append) };
                    let unused = 64 - 8 * width;
                    if token.is_ascii_uppercase() {
                        write!(out, "{number}")?;
                    } else {
                        write!(out, "{}", (number << unused).cast_signed() >> unused)?;
                    }
                }
            }
        }
        Ok(())
    }
}
