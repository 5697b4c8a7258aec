//! Reading the fields of one step of a reply.

use super::{Encoding, TopicUuid};
use crate::common::time::Span;
use crate::{Cause, ErrorCode};

/// Which run of fields comes next in a reply's body. Each parser numbers its own steps.
pub(super) type Step = u8;

/// The first step of every body.
pub(super) const START: Step = 0;

/// What the next bytes of a connection are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// A reply's length and correlation id.
    #[default]
    Header,
    /// The rest of a reply that nobody waits for.
    Unwanted,
    /// Fields for the parser.
    Body,
    /// The number of tagged fields that end a struct.
    TagCount,
    /// The rest of a reply whose parser has all that it needs.
    Finished,
    /// The parser has rejected the reply.
    Malformed,
}

/// How far a connection has got in a reply. It is all the state that any parser has.
#[derive(Clone, Copy, Default)]
#[repr(C)] // Small fields come first, where a device reaches them with its shortest instructions.
pub(super) struct Position {
    pub stage: Stage,
    pub step: Step,
    pub version: u8,
    pub encoding: Encoding,
    /// Tagged fields to skip before the next step.
    pub tags_left: u8,
    /// Bytes of the reply that have not been consumed.
    pub remaining: u32,
    /// Bytes to skip before the next step.
    pub skip: u32,
    /// The items left in each array that is open, innermost first.
    items_left: [u32; 3],
}

/// A position, and the bytes that have arrived from there on.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Cursor<'a> {
    pub position: Position,
    pub input: &'a [u8],
}

/// Reads the replies that have arrived on a connection, in steps. A step is a run of fields that is short enough for
/// the smallest receive buffer.
///
/// If a field has not arrived, the rest of the step reads nonsense. The step is then discarded, and taken again when
/// there are more bytes. So a parser checks no field, and hands out what it has read only through [`Self::emit`].
///
/// The methods named `skip_*` do not need their bytes to have arrived. A step may call one of them, after its last
/// field.
#[repr(C)]
pub struct Decoder<'a> {
    /// A field of this step has not arrived.
    pub(super) is_short: bool,
    /// Why the reply's owner has given up on the connection.
    pub(super) failure: Option<Cause>,
    pub(super) cursor: Cursor<'a>,
    /// The cursor after the last whole step.
    pub(super) committed: Cursor<'a>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(position: Position, input: &'a [u8]) -> Self {
        let cursor = Cursor { position, input };
        Self { is_short: false, failure: None, cursor, committed: cursor }
    }

    /// Ends a step, and gives the next. Gives `None` if more bytes are needed, or the body is over.
    pub(super) fn next_step(&mut self) -> Option<Step> {
        while self.commit() && self.cursor.position.skip == 0 {
            let Position { stage, step, encoding, .. } = self.cursor.position;
            if !(encoding.is_flexible() && self.step_through_tags()) {
                return (stage == Stage::Body).then_some(step);
            }
        }
        None
    }

    /// Ends a step, and gives `event` if all of the step's fields had arrived.
    pub(super) fn emit<Event>(&mut self, event: Event) -> Option<Event> {
        self.commit().then_some(event)
    }

    /// Keeps what this step has done, and skips as much as has arrived of what it asked to skip. Gives `false` if the
    /// step ran short of bytes, or rejected the reply.
    pub(super) fn commit(&mut self) -> bool {
        if self.is_short {
            return false;
        }
        let len = self.arrived().len().min(self.cursor.position.skip as usize);
        self.bytes(len);
        self.cursor.position.skip -= len as u32;
        self.committed = self.cursor;
        self.cursor.position.stage != Stage::Malformed
    }

    pub(super) fn version(&self) -> u8 {
        self.cursor.position.version
    }

    #[inline(always)]
    pub(super) fn is_flexible(&self) -> bool {
        self.cursor.position.encoding.is_flexible()
    }

    /// Has the tagged fields that end a flexible struct skipped, after anything else that this step skips.
    #[inline(always)]
    pub(super) fn end_struct(&mut self) {
        if self.is_flexible() && self.cursor.position.stage == Stage::Body {
            self.cursor.position.stage = Stage::TagCount;
        }
    }

    /// Sets the next step. Otherwise this step is taken again.
    pub(super) fn go_to(&mut self, step: Step) {
        self.cursor.position.step = step;
    }

    /// Makes this step the last. The rest of the reply is skipped.
    pub(super) fn finish(&mut self) {
        self.cursor.position.stage = Stage::Finished;
    }

    /// Whether the parser has given its last event.
    pub fn is_finished(&self) -> bool {
        self.committed.position.stage == Stage::Finished
    }

    /// Fails the connection with [`Cause::Malformed`].
    pub(super) fn reject(&mut self) {
        self.cursor.position.stage = Stage::Malformed;
    }

    /// Fails the connection with `cause`, because of what the last event said. No more events are read.
    pub fn fail(&mut self, cause: Cause) {
        self.failure = Some(cause);
        self.is_short = true;
    }

    /// Bytes of the reply that are left, whether or not they have arrived.
    pub fn remaining(&self) -> u32 {
        self.cursor.position.remaining
    }

    /// The bytes of the reply that have arrived and are not yet read.
    pub(super) fn arrived(&self) -> &'a [u8] {
        self.cursor.input.get(..self.remaining() as usize).unwrap_or(self.cursor.input)
    }

    pub(super) fn bytes(&mut self, len: usize) -> &'a [u8] {
        match (self.cursor.input.split_at_checked(len), self.remaining().checked_sub(len as u32)) {
            (Some((bytes, rest)), Some(remaining)) => {
                self.cursor.input = rest;
                self.cursor.position.remaining = remaining;
                bytes
            }
            _ => {
                self.is_short = true;
                &[]
            }
        }
    }

    fn unsigned(&mut self, len: usize) -> u32 {
        self.bytes(len).iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
    }

    pub(super) fn u8(&mut self) -> u8 {
        self.unsigned(1) as u8
    }

    pub(super) fn i16(&mut self) -> i16 {
        self.unsigned(2) as i16
    }

    pub(super) fn i32(&mut self) -> i32 {
        self.unsigned(4) as i32
    }

    pub(super) fn i64(&mut self) -> i64 {
        i64::from(self.i32()) << 32 | i64::from(self.unsigned(4))
    }

    pub(super) fn error_code(&mut self) -> ErrorCode {
        ErrorCode(self.i16())
    }

    pub(super) fn uuid(&mut self) -> TopicUuid {
        TopicUuid(self.bytes(size_of::<TopicUuid>()).try_into().unwrap_or_default())
    }

    /// Reads `throttle_time_ms`.
    pub(super) fn throttle(&mut self) -> Span {
        Span(self.i32().max(0) as u32)
    }

    pub(super) fn uvarint(&mut self) -> u32 {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.u8();
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return value;
            }
        }
        self.reject();
        0
    }

    /// The length of a string. Null counts as empty.
    pub(super) fn string_len(&mut self) -> u32 {
        if self.is_flexible() { self.uvarint().saturating_sub(1) } else { self.i16().max(0) as u32 }
    }

    /// The length of an array, or of a field of bytes. Null counts as empty.
    pub(super) fn array_len(&mut self) -> u32 {
        if self.is_flexible() { self.uvarint().saturating_sub(1) } else { self.i32().max(0) as u32 }
    }

    pub(super) fn string(&mut self) -> &'a [u8] {
        let len = self.string_len();
        self.bytes(len as usize)
    }

    /// Opens an array, and gives its length. Up to three can be open.
    pub(super) fn begin_array(&mut self) -> u32 {
        let [inner, outer, _] = self.cursor.position.items_left;
        let len = self.array_len();
        self.cursor.position.items_left = [len, inner, outer];
        len
    }

    /// Counts off one item of the innermost open array. If it has none left, closes it and gives `false`.
    #[inline(never)]
    pub(super) fn next_item(&mut self) -> bool {
        let [inner, middle, outer] = self.cursor.position.items_left;
        self.cursor.position.items_left = if inner > 0 { [inner - 1, middle, outer] } else { [middle, outer, 0] };
        inner > 0
    }

    pub(super) fn skip_bytes(&mut self, len: u32) {
        self.cursor.position.skip = len;
    }

    pub(super) fn skip_string(&mut self) {
        self.cursor.position.skip = self.string_len();
    }

    /// Gives up to `most` bytes of a string, and skips the others.
    pub(super) fn start_of_string(&mut self, most: u32) -> &'a [u8] {
        let len = self.string_len();
        self.cursor.position.skip = len.saturating_sub(most);
        self.bytes(len.min(most) as usize)
    }

    pub(super) fn skip_i32_array(&mut self) {
        self.cursor.position.skip = self.array_len().saturating_mul(4);
    }

    /// Takes one step through tagged fields, if they come next. Gives whether they did.
    fn step_through_tags(&mut self) -> bool {
        if self.cursor.position.stage == Stage::TagCount {
            self.cursor.position.stage = Stage::Body;
            match self.uvarint().try_into() {
                Ok(count) => self.cursor.position.tags_left = count,
                Err(_) => self.reject(),
            }
        } else if self.cursor.position.stage == Stage::Body && self.cursor.position.tags_left > 0 {
            self.cursor.position.tags_left -= 1;
            let _tag = self.uvarint();
            self.cursor.position.skip = self.uvarint();
        } else {
            return false;
        }
        true
    }
}
