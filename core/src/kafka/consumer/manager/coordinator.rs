//! Finding the group's coordinator, and backing off when it fails.

use super::context::Context;
use super::leases::{Leases, Role};
use super::request::{InFlight, Request};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::client::NodeId;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::find_coordinator::{self, Reply};
use crate::{Cause, Error, ErrorCode, Instant};

#[derive(Default)]
pub(super) struct CoordinatorManager {
    broker: Option<NodeId>,
    /// FindCoordinator is to be written in this turn, to any broker.
    needs_lookup: bool,
    failures: u16,
    retry_at: Instant,
}

impl CoordinatorManager {
    pub fn begin_turn(&mut self, cx: &mut Context<'_>) {
        self.needs_lookup = false;
        cx.is_stalled |= self.failures > 0;
    }

    /// Has `request` written to the coordinator in this turn, or has the coordinator looked up first.
    pub fn reserve(&mut self, cx: &mut Context<'_>, leases: &mut Leases, request: Request) {
        if self.broker.is_some_and(|broker| !cx.client.knows(broker) || !cx.client.is_worth_trying(broker)) {
            self.broker = None;
            self.retry_at = cx.retry_time(&mut self.failures);
        }
        if !cx.is_past_or_arm(self.retry_at) {
            return;
        }
        match self.broker {
            Some(broker) => leases.reserve(cx, broker, Role::Coordinator, request),
            None => {
                self.needs_lookup = true;
                cx.is_stalled = true;
                cx.client.links.need_any_broker();
            }
        }
    }

    /// Reserves `link` for FindCoordinator, if that request is due and the link suits it.
    pub fn reserve_lookup(&mut self, cx: &mut Context<'_>, leases: &mut Leases, link: usize) {
        if self.needs_lookup && leases.reserve_for_find_coordinator(cx.client, link) {
            self.needs_lookup = false;
        }
    }

    pub fn write(cx: &mut Context<'_>, link: usize, out: &mut Writer<'_>) -> Option<InFlight> {
        let is_written = cx.write_request(link, find_coordinator::API, Span(0), out, &mut |cx, out| {
            find_coordinator::write(out, cx.settings.group_id());
            true
        });
        is_written.then_some(InFlight::FindCoordinator)
    }

    pub fn receive(&mut self, cx: &mut Context<'_>, leases: &Leases, decoder: &mut Decoder<'_>) -> Result<(), Cause> {
        match find_coordinator::read(decoder) {
            Some(Reply::Coordinator { id, host, port }) => {
                cx.client.learn_address(id, host, port)?;
                self.broker = Some(id);
                // A link to a former coordinator is of no more use.
                leases.hang_up(cx.client, |lease| {
                    lease.is_dedicated && lease.role == Role::Coordinator && lease.broker != id
                });
            }
            Some(Reply::Error(code)) => self.refused(cx, code),
            None => {}
        }
        Ok(())
    }

    /// Notes that a request to the coordinator has succeeded.
    pub fn answered(&mut self) {
        self.failures = 0;
    }

    /// Puts off the next request. One reply can fail for many partitions, and that counts as one failure.
    pub fn pause(&mut self, cx: &mut Context<'_>) {
        if self.retry_at <= cx.now() {
            self.retry_at = cx.retry_time(&mut self.failures);
        }
    }

    /// Notes that a request to the coordinator, or the search for it, has failed with `code`.
    pub fn refused(&mut self, cx: &mut Context<'_>, code: ErrorCode) {
        if matches!(code, ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::NOT_COORDINATOR) {
            self.broker = None;
        }
        self.pause(cx);
        cx.client.report(Cause::Broker(code));
        if !code.is_retriable() {
            cx.report(Error::Unavailable(Cause::Broker(code)));
        }
    }
}
