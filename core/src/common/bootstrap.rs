//! The list of brokers to ask first.

use core::ops::Range;

use crate::Text;

/// The longest name that DNS allows.
pub(crate) const MAX_HOST_LEN: usize = 253;

const DEFAULT_PORT: u16 = 9092;

/// `host:port` entries with commas between. It is parsed when used, so that it needs no table.
#[derive(Clone)]
pub(crate) struct Bootstrap(pub Text);

impl Bootstrap {
    pub fn is_valid(&self) -> bool {
        // Every entry is checked on the way to any one.
        self.get(0).is_some()
    }

    /// The address at `index`, or `None` past the last.
    pub fn get(&self, index: u16) -> Option<(&str, u16)> {
        self.get_or(index, DEFAULT_PORT)
    }

    pub fn get_or(&self, index: u16, default_port: u16) -> Option<(&str, u16)> {
        Self::find(self.0.as_str(), index, default_port)
    }

    /// As [`Self::get`], in a list that is kept elsewhere.
    pub fn address(text: &str, index: u16) -> Option<(&str, u16)> {
        Self::find(text, index, DEFAULT_PORT)
    }

    fn find(text: &str, index: u16, default_port: u16) -> Option<(&str, u16)> {
        let mut scanner = Scanner { text: text.as_bytes(), at: 0 };
        let mut ahead = index;
        let mut found = None;
        while scanner.at < text.len() {
            scanner.skip(|byte| byte <= b' ');
            if scanner.take(b',') {
                continue;
            }
            let (host, port) = scanner.address(default_port)?;
            if ahead == 0 {
                found = Some((text.get(host)?, port));
            }
            ahead = ahead.wrapping_sub(1);
        }
        found
    }
}

struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    /// The next byte. A comma ends the last entry too.
    #[inline(never)]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(b',')
    }

    fn take(&mut self, wanted: u8) -> bool {
        let found = self.peek() == wanted;
        self.at += usize::from(found);
        found
    }

    fn skip(&mut self, wanted: impl Fn(u8) -> bool) {
        while wanted(self.peek()) {
            self.at += 1;
        }
    }

    /// Takes one entry, and gives the place of its host, and its port.
    fn address(&mut self, default_port: u16) -> Option<(Range<usize>, u16)> {
        let bracketed = self.take(b'[');
        let start = self.at;
        self.skip(|byte| is_in_name(byte) || bracketed && matches!(byte, b':' | b'%'));
        let host = start..self.at;
        if host.is_empty() || host.end - start > MAX_HOST_LEN || bracketed != self.take(b']') {
            return None;
        }
        let mut port = default_port;
        if self.take(b':') {
            port = 0;
            while let digit @ b'0'..=b'9' = self.peek() {
                port = (u32::from(port) * 10 + u32::from(digit - b'0')).try_into().ok()?;
                self.at += 1;
            }
        }
        self.skip(|byte| byte <= b' ');
        (port > 0 && self.take(b',')).then_some((host, port))
    }
}

/// Whether a host's or a topic's name may have this byte.
pub(crate) fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_')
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
        for text in ["", ",", "a:", ":1", "a:0", "a:65536", "a:x", "::1", "a b:1", "SASL_SSL://a:1", "u:p@a:1", "a,[b"]
        {
            assert!(!Bootstrap(text.into()).is_valid(), "{text}");
        }
    }
}
