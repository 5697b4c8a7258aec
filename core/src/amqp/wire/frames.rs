//! An entry's frames, written as far as the send buffer has room.

use super::{
    BODY_FRAME, CONTENT_HEADER_LEN, Channel, FRAME_END, FRAME_OVERHEAD, HEADER_FRAME, METHOD_FRAME, SEQ_HEADER,
    SEQ_HEADER_LEN, frame_start,
};
use crate::Bytes;
use crate::amqp::entry::{Entry, Kind};
use crate::common::codec::Writer;

/// Writes only the bytes that come after the first `skip`, and only as many as fit.
struct Clip<'a, 'w> {
    out: &'a mut Writer<'w>,
    /// Bytes that an earlier write has taken.
    skip: usize,
    overflowed: bool,
}

impl Clip<'_, '_> {
    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        let (skipped, rest) = bytes.split_at(self.skip.min(bytes.len()));
        let (fitting, over) = rest.split_at(self.out.room().min(rest.len()));
        self.out.bytes(fitting);
        self.skip -= skipped.len();
        self.overflowed |= !over.is_empty();
    }

    /// Moves `len` bytes off the front of `source`.
    fn take(&mut self, source: &mut Bytes<'_>, len: u32) {
        let mut left = len as usize;
        while let Some(chunk) = source.next_chunk(left).filter(|_| !self.overflowed) {
            self.bytes(chunk);
            left -= chunk.len();
        }
    }
}

/// Writes the frames of `entry`, but for their first `skip` bytes. If they all fit, gives the entries that follow it.
pub fn write_entry<'a>(
    out: &mut Writer<'_>,
    entry: Entry<'a>,
    number: u32,
    frame_max: u32,
    skip: usize,
) -> Option<Bytes<'a>> {
    let (prefix, [mut method, mut properties, mut rest]) = (entry.prefix, entry.parts());
    let channel = if prefix.kind == Kind::Transacted { Channel::Transactions } else { Channel::Confirms } as u8;
    let mut out = Clip { out, skip, overflowed: false };

    out.bytes(&frame_start(METHOD_FRAME, channel, prefix.method_len));
    out.take(&mut method, prefix.method_len);
    out.bytes(&[FRAME_END]);
    if prefix.kind != Kind::Declaration {
        let seq_header_len = if prefix.seq_header_at > 0 { SEQ_HEADER_LEN } else { 0 };
        out.bytes(&frame_start(HEADER_FRAME, channel, CONTENT_HEADER_LEN + prefix.properties_len + seq_header_len));
        let [a, b, c, d] = prefix.body_len.to_be_bytes();
        out.bytes(&[0, 60, 0, 0, 0, 0, 0, 0, a, b, c, d]);
        if seq_header_len > 0 {
            out.take(&mut properties, prefix.seq_header_at.into());
            out.bytes(&[SEQ_HEADER.len() as u8]);
            out.bytes(SEQ_HEADER.as_bytes());
            let [a, b, c, d] = number.to_be_bytes();
            out.bytes(&[b'I', a, b, c, d]);
        }
        out.take(&mut properties, prefix.properties_len);
        out.bytes(&[FRAME_END]);
    }
    // An empty body has no frame.
    let mut left = prefix.body_len;
    while left > 0 && !out.overflowed {
        let len = left.min(frame_max - FRAME_OVERHEAD);
        out.bytes(&frame_start(BODY_FRAME, channel, len));
        out.take(&mut rest, len);
        out.bytes(&[FRAME_END]);
        left -= len;
    }
    (!out.overflowed).then_some(rest)
}
