//! What the broker sends, parsed as a stream. No step needs more than a short string at hand, so a returned message of
//! any size passes through the smallest buffer.

use super::{BASIC_PUBLISH, BODY_FRAME, Channel, FRAME_END, HEADER_FRAME, HEARTBEAT_FRAME, METHOD_FRAME, STAMP_NAME};
use crate::Cause;
use crate::amqp::Reason;
use crate::common::codec::Reader;

pub enum Event<'a> {
    Start,
    Tune {
        channel_max: u16,
        frame_max: u32,
    },
    Opened,
    Closed(Closing<'a>),
    CloseAccepted,
    /// With the broker's words.
    Blocked(&'a [u8]),
    Unblocked,
    /// The channel is open, and in its mode.
    Selected(Channel),
    ChannelClosed(Channel, Closing<'a>),
    Declared,
    Answered {
        tag: u64,
        multiple: bool,
        accepted: bool,
    },
    /// A message comes back. If it has a stamp, that follows.
    Returned(Channel, Closing<'a>),
    Stamp(u32),
    Committed,
    RolledBack,
}

/// Why the broker closes something, or returns a message.
#[derive(Clone, Copy)]
pub struct Closing<'a> {
    pub reason: Reason,
    pub text: &'a [u8],
    pub about_publish: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    /// The start of the very first frame, which tells what the peer speaks.
    #[default]
    Greeting,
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
            (self.skip, self.left) = (self.skip - skipped, self.left - skipped);
            match self.step {
                _ if self.skip > 0 => return Ok(None),
                Step::Greeting | Step::Frame => {
                    let Some((&start, rest)) = input.split_first_chunk() else { return Ok(None) };
                    *input = rest;
                    self.begin_frame(start)?;
                }
                Step::Rest => (self.skip, self.step) = (self.left, Step::End),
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

    /// Takes one step within a frame, or gives `None` and changes nothing if the bytes do not suffice.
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
                (name, b'I') if name == STAMP_NAME.as_bytes() => {
                    event = Some(Event::Stamp(reader.i32()? as u32));
                    (Step::Rest, 0)
                }
                (_, kind) => (self.step, value_len(reader, kind)?),
            },
            _ => (Step::Rest, 0),
        };
        Some(event)
    }
}

fn read_method<'a>(reader: &mut Reader<'a>, channel: Option<Channel>) -> Option<Option<Event<'a>>> {
    Some(Some(match (channel, reader.i16()?, reader.i16()?) {
        (None, 10, 10) => Event::Start,
        (None, 10, 30) => Event::Tune { channel_max: reader.i16()? as u16, frame_max: reader.i32()? as u32 },
        (None, 10, 41) => Event::Opened,
        (None, 10, 50) => Event::Closed(closing(reader, true)?),
        (None, 10, 51) => Event::CloseAccepted,
        (None, 10, 60) => Event::Blocked(short_string(reader)?),
        (None, 10, 61) => Event::Unblocked,
        (Some(channel), 85 | 90, 11) => Event::Selected(channel),
        (Some(channel), 20, 40) => Event::ChannelClosed(channel, closing(reader, true)?),
        (Some(channel), 60, 50) => Event::Returned(channel, closing(reader, false)?),
        (Some(Channel::Confirms), 40 | 50, 11 | 21) => Event::Declared,
        // A nack sets a second bit too.
        (Some(Channel::Confirms), 60, number @ (80 | 120)) => {
            Event::Answered { tag: reader.i64()? as u64, multiple: byte(reader)? & 1 != 0, accepted: number == 80 }
        }
        (Some(Channel::Transactions), 90, 21) => Event::Committed,
        (Some(Channel::Transactions), 90, 31) => Event::RolledBack,
        _ => return Some(None),
    }))
}

fn closing<'a>(reader: &mut Reader<'a>, names_method: bool) -> Option<Closing<'a>> {
    let (code, text) = (reader.i16()? as u16, short_string(reader)?);
    let about_publish = !names_method || reader.bytes(4)? == BASIC_PUBLISH;
    Some(Closing { reason: Reason::of(code, text, about_publish), text, about_publish })
}

/// The bytes that are left of a field's value. That of an unknown type is too long for any frame.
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
