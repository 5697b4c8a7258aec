//! The framing of one connection's replies. A small buffer serves a reply of any size.

use super::decoder::{Cursor, Position, Stage};
use super::{Api, Decoder, START, UNANSWERED, api_versions};
use crate::Cause;
use crate::common::linked::HAS_TRANSACTIONS;

/// The bytes of a reply's length and correlation id.
const HEADER_LEN: u32 = 8;
const CORRELATION_ID_LEN: i32 = 4;

/// What a connection keeps of its place in the replies, until more bytes arrive. When they do, it does this:
///
/// ```text
/// let mut reply = stream.resume(input);
/// while reply.begin(oldest.api, oldest.correlation)? {
///     while let Some(event) = metadata::read(&mut reply) { .. }  // Or the parser of another request.
///     if !reply.end()? { break }
///     // The oldest request has been answered.
/// }
/// input = stream.suspend(&reply);
/// ```
#[derive(Default)]
pub struct ReplyStream(Position);

impl ReplyStream {
    /// Gives a decoder for `input`, which starts with the bytes that [`Self::suspend`] left over.
    pub fn resume<'a>(&self, input: &'a [u8]) -> Decoder<'a> {
        Decoder::new(self.0, input)
    }

    /// Keeps the decoder's place, and gives the bytes that it could not use yet.
    pub fn suspend<'a>(&mut self, decoder: &Decoder<'a>) -> &'a [u8] {
        self.0 = decoder.committed.position;
        decoder.committed.input
    }
}

impl Decoder<'_> {
    /// Reads a header if one is due, and gives whether a reply is under way. If not, more bytes are needed.
    ///
    /// `api` and `correlation` are those of the oldest unanswered request. `api` is [`Api::NONE`] if there is none.
    pub fn begin(&mut self, api: Api, correlation: u16) -> Result<bool, Cause> {
        loop {
            let has_advanced = match self.cursor.position.stage {
                Stage::Header => {
                    self.read_header(api, correlation)?;
                    self.commit()
                }
                Stage::Unwanted => self.skip_rest(),
                _ => return Ok(true),
            };
            if !has_advanced {
                return Ok(false);
            }
        }
    }

    /// Gives whether the reply is over. If not, more bytes are needed. Call it once the parser has given `None`.
    pub fn end(&mut self) -> Result<bool, Cause> {
        let Cursor { input, position } = &self.committed;
        if let Some(cause) = self.failure {
            Err(cause)
        } else if position.stage == Stage::Finished && position.skip <= position.remaining {
            Ok(self.skip_rest())
        } else if position.stage == Stage::Malformed || input.len() >= position.remaining as usize {
            // If all of the reply is here, the parser waits for bytes that the reply does not have.
            Err(Cause::Malformed)
        } else {
            Ok(false)
        }
    }

    fn read_header(&mut self, api: Api, correlation: u16) -> Result<(), Cause> {
        let mut unexpected = Cause::Malformed;
        // The first reply on a connection shows whether the peer speaks Kafka at all.
        if api.key == api_versions::KEY {
            unexpected = Cause::NotKafka;
            match self.cursor.input {
                // A TLS alert or handshake record. An alert is shorter than a reply's header.
                [0x15 | 0x16, 3, ..] => return Err(Cause::ExpectsTls),
                // No list of versions takes 16 MiB.
                [1..=u8::MAX, _, ..] => return Err(unexpected),
                _ => {}
            }
        }
        self.cursor.position.remaining = HEADER_LEN;
        let (len, id) = (self.i32(), self.i32());
        let position = &mut self.cursor.position;
        position.stage = match id {
            _ if self.is_short => return Ok(()),
            _ if len < CORRELATION_ID_LEN => return Err(unexpected),
            UNANSWERED => Stage::Unwanted,
            _ if id != i32::from(correlation) || api == Api::NONE => return Err(unexpected),
            // The header of a flexible reply ends with tagged fields, except that of ApiVersions.
            _ if api.encoding.is_flexible() && !(HAS_TRANSACTIONS && api.key == api_versions::KEY) => Stage::TagCount,
            _ => Stage::Body,
        };
        position.remaining = (len - CORRELATION_ID_LEN) as u32;
        position.step = START;
        position.version = api.version;
        position.encoding = api.encoding;
        Ok(())
    }

    /// Skips to the next reply's header, and gives whether it has got there.
    fn skip_rest(&mut self) -> bool {
        self.cursor.position.skip = self.cursor.position.remaining;
        let is_over = self.commit() && self.cursor.position.skip == 0;
        if is_over {
            self.cursor.position.stage = Stage::Header;
            self.committed.position.stage = Stage::Header;
        }
        is_over
    }
}
