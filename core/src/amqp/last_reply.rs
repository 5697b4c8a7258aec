//! The text with which the broker last closed or blocked something.

use heapless::{String, Vec};

use crate::common::storage::Table;

/// A reply's text is one of AMQP's short strings, so it has at most this many bytes.
pub(super) const MAX_REPLY_LEN: usize = 255;

pub(super) type ReplyText = String<MAX_REPLY_LEN, u8>;

/// Holds as much of the text as its table has room for.
pub(super) struct LastReply(pub Table<u8>);

impl LastReply {
    /// Gives whether the text differs from the one before.
    pub fn replace(&mut self, text: &str) -> bool {
        let kept = text.as_bytes().get(..text.floor_char_boundary(self.0.limit())).unwrap_or_default();
        let is_new = *self.0 != *kept;
        self.0.truncate(0);
        self.0.append(kept);
        is_new
    }

    /// A copy of the text's bytes.
    pub fn to_bytes(&self) -> Vec<u8, MAX_REPLY_LEN, u8> {
        Vec::from_slice(&self.0).unwrap_or_default()
    }
}

/// The text up to its first byte that is not UTF-8, without the characters that could drive a terminal.
pub(super) fn printable(bytes: &[u8]) -> ReplyText {
    let mut text = ReplyText::new();
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    _ = valid.chars().filter(|letter| !letter.is_control()).try_for_each(|letter| text.push(letter));
    text
}
