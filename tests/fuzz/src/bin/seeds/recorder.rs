//! Servers that pass a client's bytes to the test kit, and keep its replies in the form that a script has.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use batchling_testkit::{ApiKey, Next, Session};
use parsers::script::{API_VERSIONS, BODY, CLOSE, frames};
use parsers::{Rig, Server, Turn};

/// Longer recordings would slow the fuzzer down.
const MAX_REPLIES: usize = 28;

/// A connection to the test kit for each of the client's.
pub struct Sessions<'a> {
    server: &'a dyn batchling_testkit::Server,
    address: String,
    open: BTreeMap<usize, Box<dyn Session>>,
    now: SystemTime,
}

impl<'a> Sessions<'a> {
    pub fn new(server: &'a dyn batchling_testkit::Server, address: &str) -> Self {
        Self { server, address: address.into(), open: BTreeMap::new(), now: UNIX_EPOCH + Duration::from_secs(1 << 31) }
    }

    /// Gives what the server says, however long it would wait first.
    fn answer(&mut self, link: usize, input: &mut Vec<u8>) -> Vec<u8> {
        let session = self.open.entry(link).or_insert_with(|| self.server.accept(&self.address).expect("a session"));
        let mut said = Vec::new();
        while let Next::Until(time) = session.serve(self.now, input, &mut said)
            && said.is_empty()
        {
            self.now = time;
        }
        said
    }
}

pub struct KafkaRecorder<'a> {
    pub rig: &'a Rig,
    pub sessions: Sessions<'a>,
    pub replies: Vec<Vec<u8>>,
    /// It is called with the key of each reply. It may change the cluster, and gives whether the reply is lost.
    pub on_reply: &'a mut dyn FnMut(ApiKey) -> bool,
}

impl Server for KafkaRecorder<'_> {
    fn serve(&mut self, link: usize, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Turn {
        let requests = Vec::from_iter(frames(input).map(Vec::from));
        for request in &requests {
            let mut said = self.sessions.answer(link, &mut Vec::from_iter(input.drain(..4 + request.len())));
            let key = request[1];
            if said.is_empty() || (self.on_reply)(ApiKey::try_from(i16::from(key)).expect("a key")) {
                self.replies.push(vec![key, CLOSE]);
                return Turn::Closed;
            }
            if self.rig.is_blind() {
                clear_checksums(&mut said);
            }
            let reply = [&[key, BODY], &said[8..]].concat();
            if key != API_VERSIONS || self.replies.iter().rfind(|earlier| earlier[0] == key) != Some(&reply) {
                self.replies.push(reply);
            }
            output.extend(said);
        }
        if requests.is_empty() { Turn::Silent } else { Turn::Answered }
    }

    fn is_spent(&self) -> bool {
        self.replies.len() >= MAX_REPLIES
    }
}

/// Sets the checksum of each batch to zero.
fn clear_checksums(reply: &mut [u8]) {
    for start in 0..reply.len().saturating_sub(21) {
        let batch = &mut reply[start..];
        let word = |at: usize| u32::from_be_bytes(batch[at..at + 4].try_into().expect("four bytes"));
        if batch.get(21..12 + word(8) as usize).is_some_and(|checked| crc32c::crc32c(checked) == word(17)) {
            batch[17..21].fill(0);
        }
    }
}

pub struct AmqpRecorder<'a> {
    pub sessions: Sessions<'a>,
    pub replies: Vec<Vec<u8>>,
}

impl Server for AmqpRecorder<'_> {
    fn serve(&mut self, link: usize, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Turn {
        let said = self.sessions.answer(link, input);
        output.extend(&said);
        let turn = if said.is_empty() { Turn::Closed } else { Turn::Answered };
        self.replies.push(said);
        turn
    }

    fn is_spent(&self) -> bool {
        self.replies.len() >= MAX_REPLIES
    }
}
