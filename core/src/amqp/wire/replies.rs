//! What the broker sends, parsed as a stream. No step needs more than a short string at hand, so a returned message of
//! any size passes through the smallest buffer.

use super::{BODY_FRAME, Channel, FRAME_END, HEADER_FRAME, HEARTBEAT_FRAME, METHOD_FRAME, SEQ_HEADER, method_id};
use crate::Cause;
use crate::amqp::Reason;
use crate::common::codec::Reader;

pub enum Event<'a> {
    Start,
    Tune {
        channel_max: u16,
        frame_max: u32,
    },
    OpenOk,
    Close(Explanation<'a>),
    CloseOk,
    /// With the broker's words.
    Blocked(&'a [u8]),
    Unblocked,
    /// The channel is open, and has confirms or transactions selected.
    SelectOk(Channel),
    ChannelClose(Channel, Explanation<'a>),
    DeclareOk,
    /// An ack or a nack.
    Confirm {
        tag: u64,
        multiple: bool,
        is_ack: bool,
    },
    /// A message comes back. If it has a number, that is the next event.
    Return(Channel, Explanation<'a>),
    /// The number of the entry that is being returned.
    SeqHeader(u32),
    CommitOk,
    RollbackOk,
}

/// Why the broker closes something, or returns a message.
#[derive(Clone, Copy)]
pub struct Explanation<'a> {
    pub reason: Reason,
    pub text: &'a [u8],
    /// The method that caused it was a publish.
    pub about_publish: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    /// The start of the very first frame, which tells what the peer speaks.
    #[default]
    FirstFrame,
    Frame,
    Method,
    ContentHeader,
    /// The properties up to the headers, with the flags of those that are still to come.
    Properties(u16),
    /// A field of the headers, which end when this much of the frame is left.
    Field(u32),
    /// Nothing more is needed from this frame.
    Rest,
    End,
}

const HEADERS_FLAG: u16 = 1 << 13;

#[derive(Default)]
pub struct Replies {
    step: Step,
    channel: Option<Channel>,
    /// Bytes of the frame's payload that are still to come.
    left: u32,
    /// How many of those to pass over before the next step.
    skip: u32,
}

impl Replies {
    /// Takes bytes off the front of `input` until they make an event, or more are needed.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Event<'a>>, Cause> {
        loop {
            let skipped = self.skip.min(input.len().try_into().unwrap_or(u32::MAX));
            _ = input.split_off(..skipped as usize);
            self.skip -= skipped;
            self.left -= skipped;
            match self.step {
                _ if self.skip > 0 => return Ok(None),
                Step::FirstFrame | Step::Frame => {
                    let Some((&start, rest)) = input.split_first_chunk() else { return Ok(None) };
                    *input = rest;
                    self.begin_frame(start)?;
                }
                Step::Rest => {
                    self.skip = self.left;
                    self.step = Step::End;
                }
                Step::End => match input.split_off_first() {
                    Some(&FRAME_END) => self.step = Step::Frame,
                    Some(_) => return Err(Cause::Malformed),
                    None => return Ok(None),
                },
                _ => {
                    let whole = input.get(..self.left as usize);
                    let payload = whole.unwrap_or(input);
                    let mut reader = Reader::new(payload);
                    let Some(event) = self.read_payload(&mut reader) else {
                        return if whole.is_some() { Err(Cause::Malformed) } else { Ok(None) };
                    };
                    let used = payload.len() - reader.rest.len();
                    _ = input.split_off(..used);
                    self.left -= used as u32;
                    if self.skip > self.left {
                        return Err(Cause::Malformed);
                    } else if event.is_some() {
                        return Ok(event);
                    }
                }
            }
        }
    }

    fn begin_frame(&mut self, [kind, high, low, size @ ..]: [u8; 7]) -> Result<(), Cause> {
        match (self.step, kind, [high, low]) {
            (Step::Frame, ..) | (_, METHOD_FRAME, [0, 0]) => {}
            // The start of a TLS alert or handshake.
            (_, 0x15 | 0x16, [3, _]) => return Err(Cause::ExpectsTls),
            _ => return Err(Reason::NotAmqp.into()),
        }
        self.left = u32::from_be_bytes(size);
        self.channel = match [high, low] {
            [0, 0] => None,
            [0, 1] => Some(Channel::Confirms),
            [0, 2] => Some(Channel::Transactions),
            _ => return Err(Cause::Malformed),
        };
        self.step = match kind {
            METHOD_FRAME => Step::Method,
            HEADER_FRAME if self.channel == Some(Channel::Confirms) => Step::ContentHeader,
            HEADER_FRAME | BODY_FRAME | HEARTBEAT_FRAME => Step::Rest,
            _ => return Err(Cause::Malformed),
        };
        Ok(())
    }

    /// Takes one step within a frame, which may complete an event. If more bytes are needed, this gives `None` and
    /// changes nothing.
    fn read_payload<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Event<'a>>> {
        let mut event = None;
        (self.step, self.skip) = match self.step {
            Step::Method => {
                event = read_method(reader, self.channel)?;
                (Step::Rest, 0)
            }
            Step::ContentHeader => {
                reader.bytes(super::CONTENT_HEADER_LEN as usize)?;
                let flags = reader.i16()? as u16;
                (if flags & HEADERS_FLAG == 0 { Step::Rest } else { Step::Properties(flags) }, 0)
            }
            // The content type and encoding come first.
            Step::Properties(flags) if flags >= 1 << 14 => {
                (Step::Properties(flags ^ 1 << flags.ilog2()), byte(reader)?.into())
            }
            Step::Properties(_) => {
                let len = reader.i32()? as u32;
                (Step::Field((self.left - 4).saturating_sub(len)), 0)
            }
            Step::Field(end) if self.left > end => match (short_string(reader)?, byte(reader)?) {
                (name, b'I') if name == SEQ_HEADER.as_bytes() => {
                    event = Some(Event::SeqHeader(reader.i32()? as u32));
                    (Step::Rest, 0)
                }
                (_, kind) => (self.step, value_len(reader, kind)?),
            },
            _ => (Step::Rest, 0),
        };
        Some(event)
    }
}

/// Gives `None` if more bytes are needed, and `Some(None)` for a method that a publisher can ignore.
fn read_method<'a>(reader: &mut Reader<'a>, channel: Option<Channel>) -> Option<Option<Event<'a>>> {
    Some(Some(match (channel, reader.i32()? as u32) {
        (None, method_id::CONNECTION_START) => Event::Start,
        (None, method_id::CONNECTION_TUNE) => {
            Event::Tune { channel_max: reader.i16()? as u16, frame_max: reader.i32()? as u32 }
        }
        (None, method_id::CONNECTION_OPEN_OK) => Event::OpenOk,
        (None, method_id::CONNECTION_CLOSE) => Event::Close(explanation(reader, true)?),
        (None, method_id::CONNECTION_CLOSE_OK) => Event::CloseOk,
        (None, method_id::CONNECTION_BLOCKED) => Event::Blocked(short_string(reader)?),
        (None, method_id::CONNECTION_UNBLOCKED) => Event::Unblocked,
        (Some(channel), method_id::CONFIRM_SELECT_OK | method_id::TX_SELECT_OK) => Event::SelectOk(channel),
        (Some(channel), method_id::CHANNEL_CLOSE) => Event::ChannelClose(channel, explanation(reader, true)?),
        (Some(channel), method_id::BASIC_RETURN) => Event::Return(channel, explanation(reader, false)?),
        (
            Some(Channel::Confirms),
            method_id::EXCHANGE_DECLARE_OK | method_id::QUEUE_DECLARE_OK | method_id::QUEUE_BIND_OK,
        ) => Event::DeclareOk,
        (Some(Channel::Confirms), id @ (method_id::BASIC_ACK | method_id::BASIC_NACK)) => {
            let tag = reader.i64()? as u64;
            // A nack has its `requeue` flag in the same byte.
            Event::Confirm { tag, multiple: byte(reader)? & 1 != 0, is_ack: id == method_id::BASIC_ACK }
        }
        (Some(Channel::Transactions), method_id::TX_COMMIT_OK) => Event::CommitOk,
        (Some(Channel::Transactions), method_id::TX_ROLLBACK_OK) => Event::RollbackOk,
        _ => return Some(None),
    }))
}

fn explanation<'a>(reader: &mut Reader<'a>, names_method: bool) -> Option<Explanation<'a>> {
    let (code, text) = (reader.i16()? as u16, short_string(reader)?);
    let about_publish = !names_method || reader.i32()? as u32 == method_id::BASIC_PUBLISH;
    Some(Explanation { reason: Reason::of(code, text, about_publish), text, about_publish })
}

/// The length of the rest of a field's value. An unknown type gets a length that no frame has, which fails the frame.
fn value_len(reader: &mut Reader<'_>, kind: u8) -> Option<u32> {
    Some(match kind {
        b'V' => 0,
        b't' | b'b' | b'B' => 1,
        b's' | b'u' => 2,
        b'I' | b'i' | b'f' => 4,
        b'D' => 5,
        b'l' | b'L' | b'd' | b'T' => 8,
        b'S' | b'x' | b'A' | b'F' => reader.i32()? as u32,
        _ => u32::MAX,
    })
}

fn byte(reader: &mut Reader<'_>) -> Option<u8> {
    reader.bytes(1)?.first().copied()
}

fn short_string<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let len = byte(reader)?;
    reader.bytes(len.into())
}
