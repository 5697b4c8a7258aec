//! The links that a consumer is using, and the request on each.

use super::context::Context;
use super::request::{InFlight, Request};
use crate::common::storage::Table;
use crate::kafka::client::{Client, NO_LEADER, NodeId};

/// What a link's broker is to the consumer. Each role has its own link, so that no heartbeat waits behind a fetch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Leader,
    Coordinator,
}

/// The consumer's use of one link.
pub(crate) struct ConnectionLease {
    link: usize,
    pub(super) broker: NodeId,
    pub(super) role: Role,
    /// The link is the consumer's alone. The lease of a shared link lasts only for one request.
    pub(super) is_dedicated: bool,
    /// The request that is to be written in this turn.
    pub(super) due: Option<Request>,
    pub(super) in_flight: Option<InFlight>,
}

pub(super) struct Leases {
    leases: Table<ConnectionLease>,
    /// The producer is suspended or closing, so no link may be opened.
    is_offline: bool,
}

impl Leases {
    pub fn new(leases: Table<ConnectionLease>) -> Self {
        Self { leases, is_offline: false }
    }

    /// Forgets the requests that were due in the last turn and were not written.
    pub fn begin_turn(&mut self, is_offline: bool) {
        self.is_offline = is_offline;
        self.leases.retain(ConnectionLease::is_in_use);
        self.leases.iter_mut().for_each(|lease| lease.due = None);
    }

    /// Has `request` written to `broker` in this turn if a link is free. Otherwise this asks the client for a link.
    pub fn reserve(&mut self, cx: &mut Context<'_>, broker: NodeId, role: Role, request: Request) {
        if self.is_offline {
            return;
        }
        if self.for_broker(broker, role).is_none() {
            let is_dedicated = !self.shares_link(cx.client, broker, role);
            let link = if is_dedicated { cx.client.open_dedicated(broker) } else { cx.client.share_link(broker) };
            if let Some(link) = link.filter(|&link| self.on_link(link).is_none()) {
                self.leases.push(ConnectionLease { link, broker, role, is_dedicated, due: None, in_flight: None });
            }
        }
        match self.for_broker(broker, role) {
            Some(lease) if lease.in_flight.is_some() => {}
            // A partition that lacks its position has it looked up before the next fetch.
            Some(lease) if cx.client.takes_managed_request(lease.link) => {
                lease.due = lease.due.filter(|&due| due != Request::Fetch).or(Some(request));
            }
            _ => cx.is_stalled = true,
        }
    }

    /// Has FindCoordinator written to `link`, if the client has chosen that link for requests to any broker.
    pub fn reserve_for_find_coordinator(&mut self, client: &mut Client, link: usize) -> bool {
        let is_chosen = client.links.is_least_loaded(link) && client.takes_managed_request(link);
        if is_chosen {
            self.remove(link);
            self.leases.push(ConnectionLease {
                link,
                broker: NO_LEADER,
                role: Role::Coordinator,
                is_dedicated: false,
                due: Some(Request::FindCoordinator),
                in_flight: None,
            });
        }
        is_chosen
    }

    /// Whether requests to `broker` go on the producer's link.
    pub fn shares_link(&mut self, client: &Client, broker: NodeId, role: Role) -> bool {
        // The last lease is kept for a shared link, so that every broker can be reached.
        let can_dedicate = self.leases.room() > 1 && client.has_socket_to_spare();
        !self.for_broker(broker, role).map_or(can_dedicate, |lease| lease.is_dedicated)
    }

    pub fn on_link(&mut self, link: usize) -> Option<&mut ConnectionLease> {
        self.leases.iter_mut().find(|lease| lease.link == link)
    }

    pub fn remove(&mut self, link: usize) -> Option<ConnectionLease> {
        self.leases.swap_remove(self.leases.iter().position(|lease| lease.link == link)?)
    }

    pub fn any(&self, condition: impl Fn(&ConnectionLease) -> bool) -> bool {
        self.leases.iter().any(condition)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ConnectionLease> {
        self.leases.iter_mut()
    }

    /// Closes the link of each lease that meets `condition`.
    pub fn hang_up(&self, client: &mut Client, condition: impl Fn(&ConnectionLease) -> bool) {
        self.leases.iter().filter(|lease| condition(lease)).for_each(|lease| client.hang_up(lease.link));
    }

    fn for_broker(&mut self, broker: NodeId, role: Role) -> Option<&mut ConnectionLease> {
        self.leases.iter_mut().find(|lease| lease.broker == broker && lease.role == role)
    }
}

impl ConnectionLease {
    pub(super) fn is_in_use(&self) -> bool {
        self.is_dedicated || self.in_flight.is_some()
    }
}
