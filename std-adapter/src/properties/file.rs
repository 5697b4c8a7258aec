//! The syntax of a property file. Java's has escapes and continued lines; the files of librdkafka's programs have none.

use std::fs::File;
use std::io::{self, Read};
use std::iter;
use std::path::Path;

use super::PropertyError;
use super::entry::{Entry, Origin};

/// The bundle of every public CA takes a quarter of a mebibyte.
const MAX_FILE_LEN: usize = 4 << 20;

/// Only librdkafka has these names, so a backslash in their passwords and Windows paths stands for itself.
const UNESCAPED: &[&str] = &[
    "https.ca.location",
    "sasl.oauthbearer.client.secret",
    "sasl.password",
    "sasl.username",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
];

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path)?.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes)? {
        ..=MAX_FILE_LEN => Ok(bytes),
        _ => Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is over 4 MiB, so it is the wrong file")),
    }
}

pub(super) fn entries<'a>(
    text: &'a str,
    file: Option<&'a str>,
) -> impl Iterator<Item = Result<Entry, PropertyError>> + 'a {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let mut lines = lines.map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
    iter::from_fn(move || {
        let (line, number) = lines.find(|(line, _)| !line.is_empty() && !line.starts_with(['#', '!']))?;
        let origin = Origin::Line { file: file.map(String::from), number };
        Some(match parse(line, &mut lines.by_ref().map(|(line, _)| line)) {
            Ok((name, value)) => Ok(Entry::new(name, &value, origin)),
            Err(problem) => Err(origin.error(problem)),
        })
    })
}

fn parse<'a>(line: &'a str, more: &mut dyn Iterator<Item = &str>) -> Result<(&'a str, String), &'static str> {
    let name_len = line.find(|c: char| matches!(c, '=' | ':') || c.is_whitespace());
    // As in Java, a name alone has an empty value.
    let name_len = Some(name_len.unwrap_or(line.len())).filter(|&len| len > 0);
    let (name, rest) = line.split_at(name_len.ok_or("expected name=value")?);
    let rest = rest.trim_start();
    let mut value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start().to_owned();
    let value = if UNESCAPED.iter().any(|unescaped| unescaped.eq_ignore_ascii_case(name)) {
        // Java escapes these two when it writes a property file. kcat undoes that too.
        value.replace(r"\=", "=").replace(r"\:", ":")
    } else {
        let mut continues = is_continued(&value);
        while continues {
            let next = more.next().unwrap_or_default();
            value.pop();
            value += next;
            continues = is_continued(next);
        }
        unescape(&value).ok_or(r"\u needs four hexadecimal digits; write a backslash as \\")?
    };
    if value.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the value is not UTF-8; save the file as UTF-8");
    }
    Ok((name, value))
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// This works in UTF-16, since two `\u` escapes can make one character.
fn unescape(text: &str) -> Option<String> {
    let (mut chars, mut units) = (text.chars(), Vec::new());
    while let Some(c) = chars.next() {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            None => c,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('f') => '\x0c',
            Some('u') => {
                units.push((0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)? as u16))?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
