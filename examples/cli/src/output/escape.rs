//! Bytes from a record, made safe for JSON or for a terminal.

use std::io::{self, Write};

/// Writes `bytes` so that a terminal shows them and obeys none but tabs and line feeds. `escape` writes the code of any
/// other control character.
pub fn visible(out: &mut Vec<u8>, bytes: &[u8], escape: fn(&mut Vec<u8>, u32) -> io::Result<()>) {
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() && !matches!(letter, '\t' | '\n') {
                _ = escape(out, letter.into());
            } else {
                out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        out.extend(chunk.invalid().escape_ascii());
    }
}

/// Writes a JSON string with kcat's escapes. Like kcat, and unlike JSON libraries, it passes bytes that are not UTF-8.
pub fn json_string(out: &mut Vec<u8>, mut bytes: &[u8]) {
    out.push(b'"');
    while let Some(word) = bytes.first_chunk::<8>() {
        let plain = plain_prefix(*word);
        out.extend_from_slice(word);
        if plain == 8 {
            bytes = &bytes[8..];
        } else {
            out.truncate(out.len() - 8 + plain);
            json_byte(out, word[plain]);
            bytes = &bytes[plain + 1..];
        }
    }
    bytes.iter().for_each(|&byte| json_byte(out, byte));
    out.push(b'"');
}

/// How many of these bytes come before the first that needs an escape. It tests all eight at once.
#[inline]
fn plain_prefix(word: [u8; 8]) -> usize {
    let (word, each) = (u64::from_le_bytes(word), |byte| u64::from_le_bytes([byte; 8]));
    // The high bit of each byte that is below `limit`. A borrow can also mark later bytes, but no earlier one.
    let below = |word: u64, limit| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let marks = below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1);
    marks.trailing_zeros() as usize / 8
}

#[inline]
fn json_byte(out: &mut Vec<u8>, byte: u8) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b' '.. => return out.push(byte),
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => return write!(out, "\\u{byte:04X}").unwrap_or_default(),
    };
    out.extend_from_slice(&[b'\\', letter]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_parser_reads_back_each_character_at_each_place() {
        for (letter, place) in ('\0'..'\u{120}').flat_map(|letter| (0..18).map(move |place| (letter, place))) {
            let mut text = String::from("a !#[]b\"cdefgh\\ij");
            text.insert(place, letter);
            let mut json = Vec::new();
            json_string(&mut json, text.as_bytes());
            assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
        }
    }
}
