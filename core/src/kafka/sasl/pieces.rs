//! Sends a message of any length through a small buffer, with no copy of it kept.

use super::Message;
use crate::common::codec::{Writer, fnv};

/// What became of one write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Piece {
    More,
    Last,
    /// The message is not the one that was begun, so the request cannot be finished.
    Changed,
}

/// The progress through one message.
#[derive(Default)]
pub(crate) struct Pieces {
    /// Bytes of the message that have been written, once it is begun.
    sent: Option<usize>,
    fingerprint: u32,
}

impl Pieces {
    /// Fills `out` with the next piece. Before the first, `begin` is given the length and writes what goes in front.
    pub fn write(
        &mut self,
        message: Message<'_>,
        out: &mut Writer<'_>,
        begin: &mut dyn FnMut(&mut Writer<'_>, usize),
    ) -> Piece {
        // The hash only has to notice that the application has renewed its token.
        let (mut len, mut fingerprint) = (0, fnv::START);
        message(&mut |bytes| {
            len += bytes.len();
            fingerprint = fnv::update(fingerprint, bytes);
        });
        let mut sent = match self.sent.take() {
            Some(sent) if fingerprint == self.fingerprint && sent < len => sent,
            Some(_) => return Piece::Changed,
            None => {
                begin(out, len);
                0
            }
        };
        let mut to_skip = sent;
        message(&mut |bytes| {
            let unsent = bytes.get(to_skip..).unwrap_or_default();
            to_skip = to_skip.saturating_sub(bytes.len());
            let fitting = unsent.get(..out.room()).unwrap_or(unsent);
            out.bytes(fitting);
            sent += fitting.len();
        });
        *self = Self { sent: Some(sent).filter(|&sent| sent < len), fingerprint };
        if self.sent.is_some() { Piece::More } else { Piece::Last }
    }
}
