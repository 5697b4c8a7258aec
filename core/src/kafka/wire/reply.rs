//! Turns a stream of replies into their parts, so that a small buffer serves a reply of any size.

use super::{Api, Fields, Part, UNANSWERED, api_versions, produce};
use crate::Cause;

const HEADER_LEN: u32 = 8;

/// The place in one connection's stream of replies.
#[derive(Default)]
pub struct Replies {
    next: Part,
    /// Bytes left in the current reply.
    remaining: u32,
    /// How many of those are to be passed over before the next part.
    skip: u32,
    topics_left: u32,
    /// What is left of any other list.
    items_left: u32,
    record_errors_left: u32,
}

impl Replies {
    /// Takes the next part off `input`, or gives `None` if more bytes are needed.
    /// `api` and `correlation` are those of the oldest unanswered request.
    #[inline(never)]
    pub fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        (api, correlation): (Api, u16),
        fields: &mut Fields<'a>,
    ) -> Result<Option<Part>, Cause> {
        let (part, is_api_versions) = (self.next, api.key == api_versions::KEY);
        let misfit = if is_api_versions { Cause::NotKafka } else { Cause::Malformed };
        match (part, *input) {
            // A TLS alert or handshake record. An alert is shorter than a reply's header.
            (Part::Header, [0x15 | 0x16, 3, ..]) if is_api_versions => return Err(Cause::ExpectsTls),
            (Part::Header, [1..=u8::MAX, _, ..]) if is_api_versions => return Err(misfit),
            (Part::Header, _) => self.remaining = HEADER_LEN,
            (Part::End | Part::Unwanted, _) => self.skip = self.skip.max(self.remaining),
            _ => {}
        }
        let at_hand = input.get(..self.remaining as usize).unwrap_or(input);
        let skipped = at_hand.split_at_checked(self.skip as usize);
        let Some((len, last)) = skipped.and_then(|(_, rest)| part.read(rest, fields)) else {
            if at_hand.len() == self.remaining as usize {
                return Err(Cause::Malformed);
            }
            let skipped = self.skip.min(at_hand.len() as u32);
            self.pass(input, skipped);
            return Ok(None);
        };
        self.pass(input, self.skip + len as u32);
        self.next = match (part, fields.numbers) {
            (Part::Header, [len, id, ..]) if len >= 4 => {
                self.remaining = len as u32 - 4;
                match id {
                    UNANSWERED => Part::Unwanted,
                    _ if id == correlation.into() && api != Api::NONE => Part::first(api),
                    _ => return Err(misfit),
                }
            }
            (Part::Header, _) => return Err(misfit),
            _ => self.after(part, last, api.version),
        };
        Ok(Some(part))
    }

    /// Has `step` read from a request manager's reply. It is told how many bytes remain, and gives a result and whether that was
    /// its last step, or `None` if it needs more bytes.
    #[cfg(feature = "consumer")]
    pub fn step_managed<T>(
        &mut self,
        input: &mut &[u8],
        step: impl FnOnce(&mut super::Reader<'_>, u32) -> Option<(T, bool)>,
    ) -> Result<Option<T>, Cause> {
        let at_hand = input.get(..self.remaining as usize).unwrap_or(input);
        let mut reader = super::Reader::new(at_hand);
        let Some((result, done)) = step(&mut reader, self.remaining) else {
            return if at_hand.len() == self.remaining as usize { Err(Cause::Malformed) } else { Ok(None) };
        };
        let (rest, skip) = reader.finish();
        self.pass(input, (at_hand.len() - rest.len()) as u32);
        self.skip = skip;
        if done {
            self.next = Part::End;
        }
        Ok(Some(result))
    }

    /// Whether a reply that was asked for has begun, and not ended.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.next, Part::Header | Part::Unwanted)
    }

    /// Bytes of the current reply that have not been parsed.
    pub fn remaining(&self) -> u32 {
        self.remaining
    }

    fn pass(&mut self, input: &mut &[u8], len: u32) {
        *input = input.get(len as usize..).unwrap_or_default();
        (self.remaining, self.skip) = (self.remaining - len, self.skip.saturating_sub(len));
    }

    /// The part that follows `part`, whose `last` number may say how long a list is.
    fn after(&mut self, part: Part, last: u32, version: u8) -> Part {
        use Part::*;

        match part {
            Versions | Brokers | Topic | ProducedTopic => self.items_left = last,
            Topics | ProducedTopics => self.topics_left = last,
            RecordErrors => self.record_errors_left = last,
            Broker | ClusterId | RecordError | ErrorMessage => self.skip = last,
            Partition | InSync | Offline => self.skip = last.saturating_mul(4),
            Produced => self.skip = produce::unused_len(version),
            #[cfg(feature = "sasl")]
            Handshake | Message => self.items_left = last,
            #[cfg(feature = "sasl")]
            Authenticated => self.skip = last,
            _ => {}
        }
        // What comes next: one more item of a list, or else one more topic, or else what ends them.
        let (item, topic, end) = match part {
            Versions | ApiVersionRange => (ApiVersionRange, End, End),
            Brokers | Broker => (Broker, End, ClusterId),
            Topics | Topic | Offline => (Partition, Topic, End),
            Produced if version >= produce::WITH_RECORD_ERRORS => return RecordErrors,
            RecordErrors | RecordError => {
                let Some(fewer) = self.record_errors_left.checked_sub(1) else { return ErrorMessage };
                self.record_errors_left = fewer;
                return RecordError;
            }
            ProducedTopics | ProducedTopic | Produced | ErrorMessage => (Produced, ProducedTopic, Throttle),
            ClusterId => return Topics,
            Partition => return InSync,
            InSync => return Offline,
            Header | End | Unwanted => return Header,
            ProducerId | Throttle => return End,
            #[cfg(feature = "sasl")]
            Handshake | Mechanism => (Mechanism, End, End),
            #[cfg(feature = "sasl")]
            Authenticated => return Message,
            #[cfg(feature = "sasl")]
            Message | MessageByte if version >= super::sasl::AUTHENTICATE_WITH_LIFETIME => (MessageByte, End, Lifetime),
            #[cfg(feature = "sasl")]
            Message | MessageByte => (MessageByte, End, End),
            #[cfg(feature = "sasl")]
            Lifetime => return End,
            #[cfg(feature = "consumer")]
            Managed => return Managed,
        };
        let (left, next) =
            if self.items_left > 0 { (&mut self.items_left, item) } else { (&mut self.topics_left, topic) };
        let Some(fewer) = left.checked_sub(1) else { return end };
        *left = fewer;
        next
    }
}
