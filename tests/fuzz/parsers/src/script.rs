//! Servers that say what an input holds.

use std::iter;

use memchr::memmem;

use crate::{SEPARATOR, Server, Turn};

/// The kinds of a Kafka reply. This one is a body, which gets the right length and correlation id.
pub const BODY: u8 = 0;
/// This one goes out as it is.
const RAW: u8 = 1;
/// This one closes the connection.
pub const CLOSE: u8 = 2;

/// Every connection asks for it, so one reply serves them all.
pub const API_VERSIONS: u8 = 18;

/// A Kafka reply is the key of the request that it answers, its kind, and then its bytes.
///
/// A request gets the first unused reply with its key. If there is none, it gets no answer.
pub(crate) struct KafkaScript<'a>(Vec<&'a [u8]>);

impl<'a> KafkaScript<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(replies(input).filter(|reply| reply.len() >= 2).collect())
    }

    fn take(&mut self, key: u8) -> Option<&'a [u8]> {
        let mut places = (0..self.0.len()).filter(|&at| self.0[at][0] == key);
        let first = places.next()?;
        Some(if key == API_VERSIONS && places.next().is_none() { self.0[first] } else { self.0.remove(first) })
    }
}

impl Server for KafkaScript<'_> {
    fn serve(&mut self, _link: usize, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Turn {
        let (mut turn, mut used) = (Turn::Silent, 0);
        for request in frames(input) {
            used += 4 + request.len();
            let Some([_, kind, bytes @ ..]) = self.take(request[1]) else { continue };
            match *kind {
                CLOSE => return Turn::Closed,
                RAW => {}
                _ => {
                    output.extend_from_slice(&(4 + bytes.len() as u32).to_be_bytes());
                    output.extend_from_slice(&request[4..8]);
                }
            }
            output.extend_from_slice(bytes);
            turn = Turn::Answered;
        }
        input.drain(..used);
        turn
    }

    fn is_spent(&self) -> bool {
        self.0.iter().all(|reply| reply[0] == API_VERSIONS)
    }
}

/// Says the next reply whenever the client has written. An empty one closes the connection.
pub(crate) struct AmqpScript<'a>(std::vec::IntoIter<&'a [u8]>);

impl<'a> AmqpScript<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(Vec::from_iter(replies(input)).into_iter())
    }
}

impl Server for AmqpScript<'_> {
    fn serve(&mut self, _link: usize, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Turn {
        input.clear();
        let reply = self.0.next().unwrap_or_default();
        output.extend_from_slice(reply);
        if reply.is_empty() { Turn::Closed } else { Turn::Answered }
    }

    fn is_spent(&self) -> bool {
        self.0.len() == 0
    }
}

/// The parts of an input that [`SEPARATOR`] stands between.
pub fn replies(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let end = memmem::find(input, SEPARATOR);
        let reply = (!input.is_empty()).then(|| &input[..end.unwrap_or(input.len())]);
        input = end.map_or(&[], |end| &input[end + SEPARATOR.len()..]);
        reply
    })
}

/// The contents of each whole frame of Kafka's.
pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let frame;
        (frame, bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(frame)
    })
}
