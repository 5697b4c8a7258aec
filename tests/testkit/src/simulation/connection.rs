//! One simulated TCP connection: the bytes on their way, and the session at the far end.

use super::clock::millis_at;
use crate::{Next, Session};
use std::{collections::VecDeque, task::Waker, time::SystemTime};

pub(super) struct Connection {
    pub address: String,
    /// Gone once the server has closed its end.
    session: Option<Box<dyn Session>>,
    /// The time that the session has asked for, as it gave it and on the virtual clock.
    session_deadline: Option<(SystemTime, u64)>,
    unserved: Vec<u8>,
    /// What the client has written, and a link of limited speed has yet to carry.
    pub unsent: VecDeque<u8>,
    pub up: Pipe,
    down: Pipe,
    pub readable: VecDeque<u8>,
    pub state: State,
    /// Nothing passes in either direction, ever again, and the client is not told.
    pub half_open: bool,
    pub reader: Option<Waker>,
    pub writer: Option<Waker>,
}

/// The connection as its client sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Open,
    ClosedByServer,
    Reset,
    Dropped,
}

/// Bytes in flight, each run with the time that it arrives. An empty run is the end of the stream.
#[derive(Default)]
pub(super) struct Pipe {
    runs: VecDeque<(u64, Vec<u8>)>,
    pub bytes: usize,
}

impl Pipe {
    pub fn push(&mut self, arrives: u64, bytes: &[u8]) {
        self.bytes += bytes.len();
        match self.runs.back_mut() {
            Some((last, run)) if *last >= arrives && !bytes.is_empty() => run.extend(bytes),
            _ => self.runs.push_back((arrives, bytes.into())),
        }
    }

    fn pop(&mut self, now: u64) -> Option<Vec<u8>> {
        let (_, run) = self.runs.pop_front_if(|(arrives, _)| *arrives <= now)?;
        self.bytes -= run.len();
        Some(run)
    }

    fn next_arrival(&self) -> Option<u64> {
        self.runs.front().map(|(arrives, _)| *arrives)
    }
}

impl Connection {
    pub fn new(address: &str, session: Box<dyn Session>) -> Self {
        Self {
            address: address.into(),
            session: Some(session),
            session_deadline: None,
            unserved: Vec::new(),
            unsent: VecDeque::new(),
            up: Pipe::default(),
            down: Pipe::default(),
            readable: VecDeque::new(),
            state: State::Open,
            half_open: false,
            reader: None,
            writer: None,
        }
    }

    /// Delivers what has arrived and lets the session work. Says whether anything moved.
    pub fn exchange(&mut self, (now, time): (u64, SystemTime), latency: u64) -> bool {
        let mut moved = false;
        while let Some(run) = self.up.pop(now) {
            self.unserved.extend(run);
            wake(&mut self.writer);
            moved = true;
        }
        if let Some(session) = &mut self.session {
            let mut output = Vec::new();
            let next = session.serve(time, &mut self.unserved, &mut output);
            if !output.is_empty() {
                self.down.push(now + latency, &output);
                moved = true;
            }
            self.session_deadline = match next {
                Next::Until(time) => {
                    let known = self.session_deadline.filter(|&(known, at)| known == time && at > now);
                    known.or_else(|| Some((time, millis_at(time).max(now + 1))))
                }
                Next::Input | Next::Close => None,
            };
            if next == Next::Close {
                self.session = None;
                self.down.push(now + latency, &[]);
            }
        }
        while let Some(run) = self.down.pop(now) {
            if run.is_empty() {
                self.unsent.clear();
                self.end(State::ClosedByServer);
            } else if self.state == State::Open {
                self.readable.extend(run);
                wake(&mut self.reader);
            }
        }
        moved
    }

    /// Bytes that the client has already written still arrive.
    pub fn end(&mut self, state: State) {
        if self.state == State::Open || state == State::Dropped {
            self.state = state;
        }
        wake(&mut self.reader);
        wake(&mut self.writer);
    }

    /// The bytes that take up room in the client's send buffer.
    pub fn buffered(&self) -> usize {
        self.unsent.len() + self.up.bytes
    }

    pub fn next_event(&self) -> Option<u64> {
        let arrivals = [&self.up, &self.down].map(Pipe::next_arrival);
        arrivals.into_iter().chain([self.session_deadline.map(|(_, at)| at)]).flatten().min()
    }

    /// Whether neither end can ever do anything more.
    pub fn is_finished(&self) -> bool {
        let work_left = || self.buffered() > 0 || self.session.as_ref().is_some_and(|session| session.is_paused());
        self.state == State::Dropped && (self.half_open || !work_left())
    }
}

pub(super) fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
