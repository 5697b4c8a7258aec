//! The way to the transaction coordinator: finding it, carrying one request at a time, and pausing between attempts.

use crate::common::backoff::Backoff;
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, NodeId};
use crate::kafka::wire::{Decoder, find_coordinator};
use crate::{Cause, ErrorCode, Instant, TransactionFailure};

/// A coordinator that is writing the last transaction's markers is asked again at once this many times. On a fast
/// link that takes a few round trips, and any pause would be longer.
const RETRIES_WITHOUT_PAUSE: u16 = 4;

/// A cluster creates its transaction log at the first lookup, so the first few answers are no trouble.
const LOOKUPS_BEFORE_TROUBLE: u16 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    FindCoordinator,
    Features,
    InitProducerId,
    AddPartitions,
    AddOffsets,
    Commit,
    Abort,
    /// The last EndTxn once more. It succeeds when the coordinator has written that transaction's markers.
    AwaitMarkers,
}

#[derive(Clone, Copy)]
pub(super) struct InFlight {
    pub request: Request,
    link: usize,
    correlation: u16,
    pub sent_at: Instant,
    /// The gravest error in the reply so far.
    pub code: ErrorCode,
}

#[derive(Default)]
pub(super) struct Coordinator {
    broker: Option<NodeId>,
    /// What is to be written in this turn, and to which link. A lookup goes to any.
    due: Option<(Request, Option<usize>)>,
    in_flight: Option<InFlight>,
    failures: u16,
    /// Answers in a row that say the coordinator is busy with the last transaction.
    busy_answers: u16,
    retry_at: Instant,
}

impl Coordinator {
    pub fn begin_turn(&mut self) {
        self.due = None;
    }

    pub fn is_awaited(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Has `request` written in this turn, or has the coordinator looked up first.
    pub fn need(&mut self, request: Request, client: &mut Client) {
        if self.broker.is_some_and(|broker| !client.is_worth_trying(broker)) {
            self.broker = None;
            self.retry_at = client.context.retry_at(&mut self.failures);
        }
        if !client.context.timer.is_past_or_arm(self.retry_at) {
            return;
        }
        self.due = match self.broker {
            Some(broker) => client.share_link(broker).map(|link| (request, Some(link))),
            None => {
                client.links.need_any_broker();
                Some((Request::FindCoordinator, None))
            }
        };
    }

    /// The request to write to `link` now, if there is one.
    pub fn take_due(&mut self, client: &mut Client, link: usize) -> Option<Request> {
        let (request, _) = self.due.take_if(|(_, to)| match *to {
            Some(to) => to == link && client.takes_request(link),
            None => client.links.is_least_loaded(link),
        })?;
        Some(request)
    }

    /// `request` is about to be written to `link`.
    pub fn note_sending(&mut self, request: Request, client: &mut Client, link: usize) {
        let correlation = client.links.get(link).next_correlation();
        self.in_flight = Some(InFlight { request, link, correlation, sent_at: client.now(), code: ErrorCode::NONE });
    }

    /// The request that the reply on `link` answers, unless all that matters of the reply has been read.
    pub fn answering(&mut self, client: &mut Client, link: usize) -> Option<&mut InFlight> {
        let correlation = client.links.get(link).oldest_correlation();
        self.in_flight.as_mut().filter(|it| it.link == link && it.correlation == correlation)
    }

    /// Takes in what has arrived of the reply to FindCoordinator. Gives its error, if it has one.
    pub fn receive_lookup(&mut self, client: &mut Client, reply: &mut Decoder<'_>) -> Option<ErrorCode> {
        match find_coordinator::read(reply)? {
            find_coordinator::Reply::Error(code) => Some(code),
            find_coordinator::Reply::Coordinator { id, host, port } => {
                client.learn_address(id, host, port).map_err(|cause| reply.fail(cause)).ok()?;
                self.broker = Some(id);
                self.in_flight = None;
                None
            }
        }
    }

    /// The request in flight has an answer that calls for no retry.
    pub fn note_answered(&mut self) {
        *self = Self { broker: self.broker, ..Self::default() };
    }

    /// The request in flight has failed with `code`, and will be sent again.
    pub fn back_off(&mut self, code: ErrorCode, client: &mut Client) {
        let (request, context) = (self.in_flight.take().map(|it| it.request), &mut client.context);
        if code == ErrorCode::CONCURRENT_TRANSACTIONS {
            self.busy_answers = self.busy_answers.saturating_add(1);
            if let Some(mut pauses) = self.busy_answers.checked_sub(RETRIES_WITHOUT_PAUSE + 1) {
                let backoff = Backoff { first: Span(1), ..context.config.retry_backoff };
                let pause = backoff.after(&mut pauses, &mut context.random);
                self.retry_at = context.timer.after(pause);
                // Each transaction that follows another at once gets this answer, so only a long wait is trouble.
                if pause >= context.config.retry_backoff.first {
                    client.report(Cause::Broker(code));
                }
            }
            return;
        }
        if matches!(code, ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::NOT_COORDINATOR) {
            self.broker = None;
        }
        self.retry_at = context.retry_at(&mut self.failures);
        if (request, code) != (Some(Request::FindCoordinator), ErrorCode::COORDINATOR_NOT_AVAILABLE) {
            client.report(Cause::Broker(code));
        } else if self.failures > LOOKUPS_BEFORE_TROUBLE {
            client.report(Cause::Transaction(TransactionFailure::NoCoordinator));
        }
    }

    pub fn forget(&mut self, broker: NodeId) {
        self.broker.take_if(|known| *known == broker);
    }

    /// Gives the request that will get no reply, because `closed` has ended.
    pub fn take_lost(&mut self, closed: &ClosedLink, client: &mut Client) -> Option<Request> {
        let lost = self.in_flight.take_if(|it| it.link == closed.link)?;
        self.broker = None;
        self.retry_at = client.context.retry_at(&mut self.failures);
        Some(lost.request)
    }
}
