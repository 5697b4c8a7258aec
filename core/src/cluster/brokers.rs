//! Brokers' addresses. The table is a cache, so that a small one serves a large cluster.

use super::NodeId;
use crate::storage::{Names, Owned, Table};
use crate::{Cause, Instant, Size};

#[derive(Clone, Copy, Default)]
pub(crate) struct Broker {
    pub(super) id: NodeId,
    port: u16,
    pub(super) failures: u16,
    pub(super) retry_at: Instant,
}

pub(crate) struct Brokers {
    pub(super) known: Table<Broker>,
    hosts: Owned<dyn Names>,
    /// The broker whose address has been asked for, until it comes. Only it may take another's place.
    pub(super) sought: Option<NodeId>,
    next_to_evict: u16,
}

impl Brokers {
    pub fn new(known: Table<Broker>, hosts: Owned<dyn Names>) -> Self {
        Self { known, hosts, sought: None, next_to_evict: 0 }
    }

    fn index(&self, id: NodeId) -> Option<usize> {
        self.known.iter().position(|broker| broker.id == id)
    }

    pub(super) fn get(&mut self, id: NodeId) -> Option<&mut Broker> {
        self.known.iter_mut().find(|broker| broker.id == id)
    }

    pub(super) fn address(&self, id: NodeId) -> Option<(&str, u16)> {
        let index = self.index(id)?;
        Some((self.hosts.get(index as u16), self.known.get(index)?.port))
    }

    /// When `id` may be tried. A broker keeps its place while it backs off, or that would be forgotten; so one that is
    /// not in the table waits for a place.
    pub(super) fn retry_at(&self, id: NodeId) -> Instant {
        let mut first_place = if self.known.is_full() { Instant::NEVER } else { Instant::ORIGIN };
        for broker in self.known.iter() {
            if broker.id == id {
                return broker.retry_at;
            }
            first_place = first_place.min(broker.retry_at);
        }
        first_place
    }

    /// Takes in one broker from metadata, and gives whether it has moved.
    pub(super) fn learn(&mut self, id: NodeId, host: &str, port: u16, now: Instant) -> Result<bool, Cause> {
        let sought = self.sought.take_if(|sought| *sought == id).is_some();
        if self.address(id) == Some((host, port)) {
            return Ok(false);
        }
        let known = self.index(id);
        let index = match known {
            Some(index) => index,
            None if !self.known.is_full() => self.known.len(),
            None if !sought => return Ok(false),
            None => {
                for _ in 0..self.known.len() {
                    self.next_to_evict = (self.next_to_evict + 1).checked_rem(self.known.len() as u16).unwrap_or(0);
                    if self.known.get(usize::from(self.next_to_evict)).is_some_and(|old| old.retry_at <= now) {
                        break;
                    }
                }
                self.next_to_evict.into()
            }
        };
        self.hosts.set(index as u16, host).map_err(|_| Cause::too_small(Size::Name, host.len()))?;
        let broker = Broker { id, port, ..Broker::default() };
        match self.known.get_mut(index) {
            // The count of failures stays, or two dead brokers in one place would never back off.
            Some(old) => *old = Broker { failures: old.failures, ..broker },
            None => _ = self.known.push(broker),
        }
        Ok(known.is_some())
    }
}
