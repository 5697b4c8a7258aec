//! The links that a consumer is using, and what it asks on each.

use super::Engine;
use crate::common::storage::Item;
use crate::kafka::client::{Client, NodeId};
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::request_manager::PollContext;
use crate::kafka::wire::{Api, coordinator, partitions};

/// The two kinds of request that must not wait for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Leader,
    Coordinator,
}

/// A link that is set aside for this consumer, or a shared one for as long as it is used.
pub(in crate::kafka::consumer) struct ConnectionLease {
    pub(super) link: usize,
    pub(super) broker: NodeId,
    pub(super) role: Role,
    pub(super) aside: bool,
    /// What is to be asked in this turn.
    pub(super) due: Option<Api>,
    pub(super) call: Option<Call>,
}

/// A request that has not been answered, and the place in its reply.
pub(super) enum Call {
    Partitions {
        api: Api,
        parser: partitions::Parser,
        topic: Option<u16>,
        buffer: Option<Item<FetchBuffer>>,
    },
    Coordinator(coordinator::Parser),
    #[cfg(heap)]
    Group(Api, alloc::vec::Vec<u8>),
}

impl Engine {
    pub(super) fn lease(&mut self, broker: NodeId, role: Role) -> Option<&mut ConnectionLease> {
        self.leases.iter_mut().find(|lease| lease.broker == broker && lease.role == role)
    }

    /// Whether requests to `broker` go on the producer's link.
    pub(super) fn shares_link(&mut self, client: &Client, broker: NodeId, role: Role) -> bool {
        // The last lease is kept for a shared link, so that every broker can be reached.
        let has_room = self.leases.room() > 1 && client.has_socket_to_spare();
        !self.lease(broker, role).map_or(has_room, |lease| lease.aside)
    }

    /// Arranges for `api` to be asked of `broker` in this turn if a link is free, and otherwise for one to become so.
    pub(super) fn reserve(&mut self, context: &mut PollContext<'_>, broker: NodeId, role: Role, api: Api) {
        let client = &mut *context.client;
        if context.offline {
            return;
        }
        if self.lease(broker, role).is_none() {
            let aside = !self.shares_link(client, broker, role);
            let link = if aside { client.open_dedicated(broker) } else { client.share_link(broker) };
            if let Some(link) = link.filter(|&link| self.leases.iter().all(|lease| lease.link != link)) {
                self.leases.push(ConnectionLease { link, broker, role, aside, due: None, call: None });
            }
        }
        match self.lease(broker, role) {
            Some(lease) if lease.call.is_some() => {}
            // A partition that lacks its offset has it found before the next fetch.
            Some(lease) if client.takes_managed_request(lease.link) => {
                lease.due = lease.due.filter(|&due| due != partitions::FETCH).or(Some(api));
            }
            _ => context.result.stalled = true,
        }
    }

    /// Forgets what was to be asked in the last turn.
    pub(super) fn clear_reservations(&mut self) {
        self.leases.retain(|lease| lease.aside || lease.call.is_some());
        self.leases.iter_mut().for_each(|lease| lease.due = None);
    }
}
