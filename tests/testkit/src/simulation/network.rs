//! All the connections, and the conditions that they suffer.

use super::{
    clock::system_time,
    connection::{Connection, State, wake},
    uplink::Uplink,
};
use crate::{Refusal, Server};
use batchling::Cause;
use embedded_io_async::ErrorKind;
use std::{
    collections::BTreeMap,
    io::Read,
    task::{Poll, Waker},
};

/// Why an address cannot be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// Connecting fails at once, and open connections are reset.
    Unreachable,
    /// New connections are refused.
    Refused,
    /// The name does not resolve.
    NameNotResolved,
    /// Nothing passes and nothing fails. What was held up arrives when the outage ends.
    BlackHole,
}

/// Counts of what a [`Simulation`](crate::Simulation)'s clients have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Attempts to connect.
    pub connects: usize,
    /// Sockets that clients hold now.
    pub open_sockets: usize,
    /// The most sockets that they have held at once.
    pub peak_sockets: usize,
    /// Bytes written.
    pub bytes_sent: usize,
    /// Writes that moved those bytes.
    pub writes: usize,
    /// Bytes read.
    pub bytes_received: usize,
    /// Timers that are set now, those of [`Clock::sleep`](crate::Clock::sleep) included.
    pub pending_timers: usize,
    /// How often a spawned task has been polled.
    pub polls: usize,
}

/// The faults that `go_online` ends.
#[derive(Default)]
pub(super) struct Faults {
    pub everywhere: Option<Outage>,
    pub outages: BTreeMap<String, Outage>,
    /// Each counts bytes down to the fault.
    pub cut_sending: Option<usize>,
    pub cut_receiving: Option<usize>,
    pub stall: Option<usize>,
}

pub(super) struct Network {
    server: Box<dyn Server>,
    connections: BTreeMap<usize, Connection>,
    faults: Faults,
    pub latency: u64,
    pub max_transfer: Option<usize>,
    pub send_buffer: usize,
    pub uplink: Uplink,
    pub loses_unsent: bool,
    pub random: fastrand::Rng,
    pub stats: Stats,
    connections_made: usize,
    connecting: Vec<Waker>,
}

impl Faults {
    fn outage(&self, address: &str) -> Option<Outage> {
        self.outages.get(address).copied().or(self.everywhere)
    }

    fn holds_up(&self, connection: &Connection) -> bool {
        connection.half_open || self.outage(&connection.address) == Some(Outage::BlackHole)
    }
}

impl Network {
    pub fn new(server: Box<dyn Server>, seed: u64) -> Self {
        Self {
            server,
            connections: BTreeMap::new(),
            faults: Faults::default(),
            latency: 1,
            max_transfer: None,
            send_buffer: 1 << 20,
            uplink: Uplink::default(),
            loses_unsent: false,
            random: fastrand::Rng::with_seed(seed),
            stats: Stats::default(),
            connections_made: 0,
            connecting: Vec::new(),
        }
    }

    /// Changes the faults, and lets everything that waits on them look again.
    pub fn change(&mut self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.faults);
        self.connecting.drain(..).for_each(Waker::wake);
        for connection in self.connections.values_mut() {
            if self.faults.outage(&connection.address) == Some(Outage::Unreachable) {
                connection.end(State::Reset);
            }
            wake(&mut connection.writer);
        }
    }

    pub fn cut_connections(&mut self) {
        self.connections.values_mut().for_each(|connection| connection.end(State::Reset));
    }

    pub fn half_open_connections(&mut self) {
        self.connections.values_mut().for_each(|connection| connection.half_open = true);
    }

    /// Says whether anything moved.
    pub fn exchange(&mut self, now: u64) -> bool {
        if self.loses_unsent {
            self.connections.values_mut().filter(|it| it.state != State::Open).for_each(|it| it.unsent.clear());
        }
        self.uplink.transmit(&mut self.connections, |it| !self.faults.holds_up(it), now, self.latency);
        let (mut moved, time) = (false, system_time(now));
        self.connections.retain(|_, connection| {
            if !self.faults.holds_up(connection) {
                moved |= connection.exchange((now, time), self.latency);
            }
            !connection.is_finished()
        });
        moved
    }

    pub fn next_event(&self) -> Option<u64> {
        (self.connections.values())
            .filter(|connection| !self.faults.holds_up(connection))
            .flat_map(|connection| [connection.next_event(), connection.unsent.front().map(|_| self.uplink.free_at())])
            .flatten()
            .min()
    }

    pub fn poll_connect(&mut self, address: &str, waker: &Waker) -> Poll<Result<usize, Cause>> {
        let session = match self.faults.outage(address) {
            Some(Outage::BlackHole) => {
                self.connecting.retain(|other| !other.will_wake(waker));
                self.connecting.push(waker.clone());
                return Poll::Pending;
            }
            Some(Outage::Unreachable) => Err(Cause::Unreachable),
            Some(Outage::Refused) => Err(Cause::Refused),
            Some(Outage::NameNotResolved) => Err(Cause::NameNotResolved),
            None => self.server.accept(address).map_err(|why| match why {
                Refusal::UnknownHost => Cause::NameNotResolved,
                Refusal::NotListening => Cause::Refused,
            }),
        }?;
        self.connections_made += 1;
        self.stats.open_sockets += 1;
        self.stats.peak_sockets = self.stats.peak_sockets.max(self.stats.open_sockets);
        let id = self.connections_made;
        self.connections.insert(id, Connection::new(address, session));
        Poll::Ready(Ok(id))
    }

    pub fn poll_read(&mut self, id: usize, buffer: &mut [u8], waker: &Waker) -> Poll<Result<usize, ErrorKind>> {
        let limit = self.transfer_limit(buffer.len(), [self.faults.cut_receiving]);
        let connection = self.connections.get_mut(&id).expect("an open socket");
        if connection.readable.is_empty() {
            return match connection.state {
                State::Open if !buffer.is_empty() => {
                    connection.reader = Some(waker.clone());
                    Poll::Pending
                }
                State::Open | State::ClosedByServer => Poll::Ready(Ok(0)),
                State::Reset | State::Dropped => Poll::Ready(Err(ErrorKind::ConnectionReset)),
            };
        }
        let count = connection.readable.read(&mut buffer[..limit]).unwrap_or(0);
        self.stats.bytes_received += count;
        if count_down(&mut self.faults.cut_receiving, count) {
            self.faults.cut_receiving = None;
            connection.readable.clear();
            connection.end(State::Reset);
            if count == 0 {
                return Poll::Ready(Err(ErrorKind::ConnectionReset));
            }
        }
        Poll::Ready(Ok(count))
    }

    pub fn poll_write(&mut self, id: usize, bytes: &[u8], now: u64, waker: &Waker) -> Poll<Result<usize, ErrorKind>> {
        let limit = self.transfer_limit(bytes.len(), [self.faults.cut_sending, self.faults.stall]);
        let connection = self.connections.get_mut(&id).expect("an open socket");
        if connection.state != State::Open {
            return Poll::Ready(Err(ErrorKind::ConnectionReset));
        }
        let count = limit.min(self.send_buffer.saturating_sub(connection.buffered()));
        if count > 0 {
            if self.uplink.speed.is_none() && connection.unsent.is_empty() {
                connection.up.push(now + self.latency, &bytes[..count]);
            } else {
                connection.unsent.extend(&bytes[..count]);
            }
            self.stats.bytes_sent += count;
            self.stats.writes += 1;
            count_down(&mut self.faults.stall, count);
        }
        if count_down(&mut self.faults.cut_sending, count) {
            self.faults.cut_sending = None;
            connection.end(State::Reset);
        }
        match count {
            0 if connection.state == State::Reset => Poll::Ready(Err(ErrorKind::ConnectionReset)),
            0 if !bytes.is_empty() => {
                connection.writer = Some(waker.clone());
                Poll::Pending
            }
            _ => Poll::Ready(Ok(count)),
        }
    }

    pub fn drop_socket(&mut self, id: usize) {
        self.stats.open_sockets -= 1;
        if let Some(connection) = self.connections.get_mut(&id) {
            (connection.reader, connection.writer) = (None, None);
            connection.end(State::Dropped);
        }
    }

    fn transfer_limit<const N: usize>(&mut self, wanted: usize, caps: [Option<usize>; N]) -> usize {
        let short = self.max_transfer.map(|max| self.random.usize(1..=max));
        (caps.into_iter().chain([short]).flatten()).fold(wanted, usize::min)
    }
}

/// Says whether the count is now at zero.
fn count_down(left: &mut Option<usize>, bytes: usize) -> bool {
    *left = left.map(|left| left - bytes);
    *left == Some(0)
}
