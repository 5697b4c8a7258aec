//! Turns a stream of replies into events, a few bytes at a time, so that a small buffer serves a reply of any size.

#[cfg(feature = "sasl")]
use super::sasl;
use super::{Api, Reader, UNANSWERED, api_versions, metadata, produce, producer_id};
use crate::Cause;

/// One piece of a reply.
pub enum Event<'a> {
    Versions(api_versions::Event),
    Metadata(metadata::Event<'a>),
    Produce(produce::Event<'a>),
    ProducerId(producer_id::Reply),
    #[cfg(feature = "sasl")]
    Sasl(sasl::Event<'a>),
    /// The next step is a guest's, through [`Replies::step_guest`].
    #[cfg(feature = "consumer")]
    Guest,
    /// The reply is over.
    End,
}

/// A place in one reply. Each step reads a few whole fields, or none of them.
#[derive(Clone, Copy)]
enum Parser {
    Versions(api_versions::Parser),
    Metadata(metadata::Parser),
    Produce(produce::Parser),
    ProducerId,
    #[cfg(feature = "sasl")]
    Sasl(sasl::Parser),
    #[cfg(feature = "consumer")]
    Guest,
    /// All that matters has been read.
    Done,
    /// Nobody waits for this reply.
    Unwanted,
}

impl Parser {
    fn new(api: Api) -> Self {
        match api.key {
            api_versions::KEY => Self::Versions(Default::default()),
            metadata::KEY => Self::Metadata(Default::default()),
            produce::KEY => Self::Produce(produce::Parser::new(api.version)),
            producer_id::KEY => Self::ProducerId,
            #[cfg(feature = "sasl")]
            sasl::HANDSHAKE_KEY | sasl::AUTHENTICATE_KEY => Self::Sasl(sasl::Parser::new(api)),
            #[cfg(feature = "consumer")]
            _ if api.is_for_guests() => Self::Guest,
            _ => Self::Done,
        }
    }

    /// Takes one step, which may have no event to show. `None` if its fields have not all arrived.
    fn step<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Event<'a>>> {
        let (event, done) = match self {
            Self::Versions(parser) => (Some(Event::Versions(parser.step(reader)?)), parser.is_done()),
            Self::Metadata(parser) => (parser.step(reader)?.map(Event::Metadata), parser.is_done()),
            Self::Produce(parser) => (parser.step(reader)?.map(Event::Produce), parser.is_done()),
            Self::ProducerId => (Some(Event::ProducerId(producer_id::read(reader)?)), true),
            #[cfg(feature = "sasl")]
            Self::Sasl(parser) => (parser.step(reader)?.map(Event::Sasl), parser.is_done()),
            #[cfg(feature = "consumer")]
            Self::Guest => (Some(Event::Guest), false),
            Self::Done | Self::Unwanted => (None, false),
        };
        if done {
            *self = Self::Done;
        }
        Some(event)
    }
}

/// The place in one connection's stream of replies.
#[derive(Default)]
pub struct Replies {
    /// `None` between replies.
    parser: Option<Parser>,
    /// Bytes left in the current reply.
    remaining: u32,
    /// How many of those are to be passed over before the next step.
    skip: u32,
}

impl Replies {
    /// Takes the next event off `input`, or gives `None` if more bytes are needed.
    /// `expected` is the correlation id and kind of the oldest unanswered request.
    pub fn next<'a>(&mut self, input: &mut &'a [u8], expected: Option<(i32, Api)>) -> Result<Option<Event<'a>>, Cause> {
        loop {
            let Some(mut parser) = self.parser else {
                if !self.begin(input, expected)? {
                    return Ok(None);
                }
                continue;
            };
            let at_hand = &input[..input.len().min(self.remaining as usize)];
            if matches!(parser, Parser::Done | Parser::Unwanted) && self.skip <= self.remaining {
                self.skip = self.remaining;
                if self.remaining == 0 {
                    self.parser = None;
                    match parser {
                        Parser::Done => return Ok(Some(Event::End)),
                        _ => continue,
                    }
                }
            }
            let (used, event) = if self.skip > 0 {
                let skipped = at_hand.len().min(self.skip as usize);
                self.skip -= skipped as u32;
                (Some(skipped).filter(|&skipped| skipped > 0), None)
            } else {
                let mut reader = Reader::new(at_hand);
                match parser.step(&mut reader) {
                    Some(event) => {
                        let (rest, skip) = reader.finish();
                        (self.parser, self.skip) = (Some(parser), skip);
                        (Some(at_hand.len() - rest.len()), event)
                    }
                    None => (None, None),
                }
            };
            match used {
                Some(used) => (*input, self.remaining) = (&input[used..], self.remaining - used as u32),
                None if at_hand.len() == self.remaining as usize => return Err(Cause::Malformed),
                None => return Ok(None),
            }
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// Has `step` read from a guest's reply. It is told how many bytes remain, and gives a result and whether that was
    /// its last step, or `None` if it needs more bytes.
    #[cfg(feature = "consumer")]
    pub fn step_guest<T>(
        &mut self,
        input: &mut &[u8],
        step: impl FnOnce(&mut Reader<'_>, u32) -> Option<(T, bool)>,
    ) -> Result<Option<T>, Cause> {
        let at_hand = input.get(..self.remaining as usize).unwrap_or(input);
        let mut reader = Reader::new(at_hand);
        let Some((result, done)) = step(&mut reader, self.remaining) else {
            return if at_hand.len() == self.remaining as usize { Err(Cause::Malformed) } else { Ok(None) };
        };
        let (rest, skip) = reader.finish();
        let used = at_hand.len() - rest.len();
        (*input, self.remaining, self.skip) = (&input[used..], self.remaining - used as u32, skip);
        if done {
            self.parser = Some(Parser::Done);
        }
        Ok(Some(result))
    }

    /// Reads a reply's length and correlation id, if they have arrived.
    fn begin(&mut self, input: &mut &[u8], expected: Option<(i32, Api)>) -> Result<bool, Cause> {
        let greeting = expected.is_some_and(|(_, api)| api.key == api_versions::KEY);
        let misfit = if greeting { Cause::NotKafka } else { Cause::Malformed };
        match input {
            // A TLS alert or handshake record. An alert is shorter than a reply's header.
            [0x15 | 0x16, 3, ..] if greeting => return Err(Cause::ExpectsTls),
            [1..=u8::MAX, _, ..] if greeting => return Err(misfit),
            _ => {}
        }
        let mut reader = Reader::new(input);
        let (Some(len), Some(correlation)) = (reader.count(), reader.i32()) else { return Ok(false) };
        self.remaining = len.checked_sub(4).ok_or(misfit)?;
        self.parser = Some(match expected {
            Some((id, api)) if id == correlation => Parser::new(api),
            _ if correlation == UNANSWERED => Parser::Unwanted,
            _ => return Err(misfit),
        });
        *input = reader.finish().0;
        Ok(true)
    }

    /// Bytes of the current reply that have not been parsed.
    pub fn remaining(&self) -> u32 {
        self.remaining
    }
}
