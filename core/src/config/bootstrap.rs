//! The list of brokers to ask first.

use crate::Text;

const DEFAULT_PORT: u16 = 9092;

/// `host:port` entries with commas between. It is parsed when used, so that it needs no table.
#[derive(Clone)]
pub(crate) struct Bootstrap(pub Text);

impl Bootstrap {
    fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.0.as_str().as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty())
    }

    pub fn is_valid(&self) -> bool {
        self.entries().next().is_some() && self.entries().all(|entry| parse(entry, DEFAULT_PORT).is_some())
    }

    /// The address at `index`, or `None` past the last.
    pub fn get(&self, index: u16) -> Option<(&str, u16)> {
        self.get_or(index, DEFAULT_PORT)
    }

    #[inline]
    pub fn get_or(&self, index: u16, default_port: u16) -> Option<(&str, u16)> {
        parse(self.entries().nth(index.into())?, default_port)
    }
}

fn parse(entry: &[u8], default_port: u16) -> Option<(&str, u16)> {
    let (host, port) = match entry.iter().rposition(|&byte| byte == b':') {
        Some(colon) if entry.last() != Some(&b']') => (entry.get(..colon)?, parse_port(entry.get(colon + 1..)?)?),
        _ => (entry, default_port),
    };
    let (host, bracketed) = match host {
        [b'[', address @ .., b']'] => (address, true),
        name => (name, false),
    };
    let allowed = |&byte: &u8| match byte {
        b':' | b'%' => bracketed,
        _ => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_'),
    };
    ((1..=253).contains(&host.len()) && host.iter().all(allowed)).then_some((str::from_utf8(host).ok()?, port))
}

fn parse_port(digits: &[u8]) -> Option<u16> {
    let add_digit = |port: u16, digit: &u8| port.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as u16);
    digits.iter().try_fold(0, add_digit).filter(|&port| port > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_people_type_them() {
        let list = Bootstrap(" a.example:1, b ,[::1]:9093,[fe80::1],".into());
        assert!(list.is_valid());
        let expected = [Some(("a.example", 1)), Some(("b", 9092)), Some(("::1", 9093)), Some(("fe80::1", 9092)), None];
        assert_eq!([0, 1, 2, 3, 4].map(|index| list.get(index)), expected);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ",", "a:", ":1", "a:0", "a:65536", "a:x", "::1", "a b:1", "SASL_SSL://a:1", "u:p@a:1"] {
            assert!(!Bootstrap(text.into()).is_valid(), "{text}");
        }
    }
}
