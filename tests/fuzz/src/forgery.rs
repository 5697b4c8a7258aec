//! A server whose replies are replaced by the fuzzer's.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use batchling_testkit::{ApiKey, Next, Refusal, Server, Session};
use parsers::script::{frames, replies};

use crate::MAX_FORGERIES;

/// Which replies to replace. In either case, an empty replacement lets the honest reply through.
#[derive(Clone, Copy)]
pub enum Aim {
    /// Kafka's replies to these requests. If a replacement's first byte is even, the rest is a body, and gets the right
    /// length and correlation id. If it is odd, the rest goes out as it is.
    Kafka(&'static [ApiKey]),
    /// Whatever the server says at one time, in any protocol.
    Everything,
}

pub struct Script {
    forged: VecDeque<Vec<u8>>,
    /// The first replies that were aimed at, in the form of replacements.
    pub honest: Vec<Vec<u8>>,
}

impl Script {
    pub fn new(input: &[u8]) -> Self {
        Self { forged: replies(input).take(MAX_FORGERIES).map(Vec::from).collect(), honest: Vec::new() }
    }

    fn replace(&mut self, honest: Vec<u8>) -> Vec<u8> {
        if self.honest.len() < MAX_FORGERIES {
            self.honest.push(honest.clone());
        }
        self.forged.pop_front().filter(|forged| !forged.is_empty()).unwrap_or(honest)
    }
}

#[derive(Clone)]
pub struct Forger<S> {
    pub server: S,
    pub aim: Aim,
    pub script: Arc<Mutex<Script>>,
}

impl<S: Server> Server for Forger<S> {
    fn accept(&self, address: &str) -> Result<Box<dyn Session>, Refusal> {
        let (honest, script) = (self.server.accept(address)?, Arc::clone(&self.script));
        Ok(Box::new(ForgedSession { honest, aim: self.aim, script, asked: BTreeMap::new() }))
    }
}

struct ForgedSession {
    honest: Box<dyn Session>,
    aim: Aim,
    script: Arc<Mutex<Script>>,
    /// The API key of each Kafka request, by its correlation id.
    asked: BTreeMap<[u8; 4], i16>,
}

impl Session for ForgedSession {
    fn serve(&mut self, now: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        if let Aim::Kafka(_) = self.aim {
            for request in frames(input) {
                if let [high, low, _, _, a, b, c, d, ..] = *request {
                    self.asked.insert([a, b, c, d], i16::from_be_bytes([high, low]));
                }
            }
        }
        let mut said = Vec::new();
        let next = self.honest.serve(now, input, &mut said);
        match self.aim {
            _ if said.is_empty() => {}
            Aim::Everything => output.extend(self.replace(said)),
            Aim::Kafka(apis) => frames(&said).for_each(|reply| self.forge_reply(apis, reply, output)),
        }
        next
    }

    fn is_paused(&self) -> bool {
        self.honest.is_paused()
    }
}

impl ForgedSession {
    fn replace(&self, honest: Vec<u8>) -> Vec<u8> {
        self.script.lock().expect("an unpoisoned script").replace(honest)
    }

    fn forge_reply(&self, apis: &[ApiKey], reply: &[u8], output: &mut Vec<u8>) {
        let (correlation, body) = reply.split_first_chunk().expect("a correlation id");
        let mut reply = [&[0], body].concat();
        if apis.iter().any(|&api| self.asked.get(correlation) == Some(&(api as i16))) {
            reply = self.replace(reply);
        }
        if reply[0] % 2 == 0 {
            output.extend((correlation.len() as u32 + reply.len() as u32 - 1).to_be_bytes());
            output.extend(correlation);
        }
        output.extend(&reply[1..]);
    }
}
