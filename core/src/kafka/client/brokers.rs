//! Brokers' addresses. The table is a cache, so that a small one serves a large cluster.

use crate::common::bootstrap::MAX_HOST_LEN;
use crate::common::link::Throughput;
use crate::common::peer::Peer;
use crate::common::storage::{Names, Table};
use crate::kafka::config::ActiveConfig;
use crate::kafka::context::Context;
use crate::{Cause, Instant, Size};

/// A broker's id.
pub(crate) type NodeId = i32;

pub(crate) const NO_LEADER: NodeId = -1;

#[derive(Clone, Copy)]
pub(crate) struct Broker {
    pub(super) id: NodeId,
    port: u16,
    pub(super) failures: u16,
    /// When the broker may be tried. A new entry starts with the present time. A full table replaces the entry whose time
    /// is the earliest.
    pub(super) retry_at: Instant,
    throughput: Throughput,
}

impl Broker {
    fn new(id: NodeId, port: u16, now: Instant) -> Self {
        Self { id, port, failures: 0, retry_at: now, throughput: Throughput::UNKNOWN }
    }
}

pub(crate) struct Brokers {
    pub(super) known: Table<Broker>,
    hosts: Names,
    /// The broker whose address has been asked for, until it comes. Only it may take another's place.
    pub(super) sought: NodeId,
}

impl Brokers {
    pub fn new(known: Table<Broker>, hosts: Names) -> Self {
        Self { known, hosts, sought: NO_LEADER }
    }

    pub(super) fn get(&mut self, id: NodeId) -> Option<&mut Broker> {
        self.known.iter_mut().find(|broker| broker.id == id)
    }

    pub(super) fn address<'a>(&'a self, peer: Peer, config: &'a ActiveConfig) -> Option<(&'a str, u16)> {
        let id = match peer.broker() {
            Ok(id) => id,
            Err(index) => return config.bootstrap_address(index),
        };
        let index = self.place(id);
        self.known.get(index).filter(|broker| broker.id == id).map(|broker| (self.hosts.get(index as u16), broker.port))
    }

    pub(super) fn is_at(&self, peer: Peer, host: &[u8], port: u16, config: &ActiveConfig) -> bool {
        self.address(peer, config).is_some_and(|known| known.0.as_bytes() == host && known.1 == port)
    }

    pub(super) fn clear(&mut self) {
        self.known.truncate(0);
        self.sought = NO_LEADER;
    }

    pub(super) fn end_back_offs(&mut self) {
        for broker in self.known.iter_mut() {
            broker.retry_at = Instant::ORIGIN;
            broker.failures = 0;
        }
    }

    /// When `id` may be tried. A broker keeps its place while it backs off, or that would be forgotten; so one that is
    /// not in the table waits for a place.
    pub(super) fn retry_at(&self, id: NodeId) -> Instant {
        self.known.get(self.place(id)).map_or(Instant::ORIGIN, |broker| broker.retry_at)
    }

    /// The throughput of the link to `id`. A broker that is not in the table uses the entry that it would replace.
    pub(super) fn throughput(&mut self, id: NodeId) -> Option<&mut Throughput> {
        let place = self.place(id);
        self.known.get_mut(place).map(|broker| &mut broker.throughput)
    }

    /// Takes in a broker's address, and gives whether it has moved.
    pub(super) fn learn(&mut self, id: NodeId, host: &[u8], port: i32, context: &Context) -> Result<bool, Cause> {
        let is_sound = id >= 0 && host.len() <= MAX_HOST_LEN && host.iter().all(u8::is_ascii);
        let (true, Ok(port)) = (is_sound, port.try_into()) else { return Err(Cause::Malformed) };
        let has_moved = !self.is_at(Peer(id), host, port, &context.config)
            && self.insert(Broker::new(id, port, context.timer.now), host)?;
        if self.sought == id {
            self.sought = NO_LEADER;
        }
        Ok(has_moved)
    }

    /// Keeps a broker that is new or has moved, if there is a place for it. Gives whether it has moved.
    fn insert(&mut self, broker: Broker, host: &[u8]) -> Result<bool, Cause> {
        let index = self.place(broker.id);
        let moved = self.known.get(index).map(|old| old.id == broker.id);
        if moved == Some(false) && self.sought != broker.id {
            return Ok(false);
        }
        self.hosts.set(index as u16, host).map_err(|_| Cause::too_small(Size::Name, host.len()))?;
        match self.known.get_mut(index) {
            // The count of failures stays, or two dead brokers in one place would never back off. So does the
            // throughput, which is that of the same uplink.
            Some(old) => *old = Broker { failures: old.failures, throughput: old.throughput, ..broker },
            None => _ = self.known.push(broker),
        }
        Ok(moved == Some(true))
    }

    /// The place that `id` has or, failing that, would take.
    #[inline(never)]
    fn place(&self, id: NodeId) -> usize {
        let (mut place, mut earliest) = (self.known.len(), Instant::NEVER);
        for (index, broker) in self.known.iter().enumerate() {
            if broker.id == id {
                return index;
            }
            if self.known.is_full() && broker.retry_at < earliest {
                (place, earliest) = (index, broker.retry_at);
            }
        }
        place
    }
}
