//! The requests of the two group protocols.
//!
//! Their replies are collected and then read whole. A leader needs every member's subscription at once, and a member's
//! id can be longer than the receive buffer.

pub mod consumer_group_heartbeat;
pub mod embedded;
pub mod heartbeat;
pub mod join_group;
pub mod leave_group;
pub mod sync_group;
mod versions;

use alloc::string::String;
use alloc::vec::Vec;

pub use versions::GroupVersions;

use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::decoder::{Position, Stage};
use crate::kafka::wire::{Decoder, Encoding};

/// A longer reply counts as malformed.
const MAX_REPLY_LEN: usize = 16 << 20;

/// Adds what has arrived of a reply's body to `body`. Gives the body once it is whole.
pub fn collect(reply: &mut Decoder<'_>, body: &mut Vec<u8>) -> Option<Vec<u8>> {
    reply.next_step()?;
    if body.len().saturating_add(reply.remaining() as usize) > MAX_REPLY_LEN {
        reply.reject();
    } else {
        body.extend_from_slice(reply.bytes(reply.arrived().len()));
        if reply.remaining() == 0 {
            reply.finish();
        }
    }
    reply.emit(())?;
    reply.is_finished().then(|| core::mem::take(body))
}

/// Gives a decoder for fields that are all at hand. Running short of bytes then means that they are malformed.
pub fn decoder(body: &[u8], encoding: Encoding) -> Decoder<'_> {
    let mut position = Position::default();
    position.stage = Stage::Body;
    position.encoding = encoding;
    position.remaining = body.len() as u32;
    Decoder::new(position, body)
}

/// Reads the fields that each of these replies starts with. Gives `None` if they are malformed.
pub fn read_status(reply: &mut Decoder<'_>) -> Option<ErrorCode> {
    let (_throttle, code) = (reply.throttle(), reply.error_code());
    reply.emit(code)
}

fn write_timeout(out: &mut Writer<'_>, timeout: Span) {
    out.i32(timeout.0.try_into().unwrap_or(i32::MAX));
}

/// Passes over the tagged fields that end a flexible struct.
pub fn leave_struct(reply: &mut Decoder<'_>) -> Option<()> {
    reply.end_struct();
    reply.next_step().map(drop)
}

pub fn read_text(reply: &mut Decoder<'_>) -> Option<String> {
    let text = str::from_utf8(reply.string()).ok()?;
    reply.emit(text.into())
}

pub fn read_array<T>(
    reply: &mut Decoder<'_>,
    mut read_item: impl FnMut(&mut Decoder<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    let len = reply.array_len();
    (0..reply.emit(len)?).map(|_| read_item(reply).and_then(|item| reply.emit(item))).collect()
}
