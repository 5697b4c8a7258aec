//! One turn of the runner, and the traffic of its links: the client, with the sender and the other request managers.
//!
//! This does no I/O and reads no clock of its own accord. The link loop drives it through [`Protocol`].

use core::task::Waker;

use crate::common::ledger::{Access, ControlRequests, Ledger, Progress};
use crate::common::lifecycle::Lifecycle;
use crate::common::link::{Hangup, Outgoing, Protocol, Rest};
use crate::common::linked;
use crate::common::time::Timer;
use crate::kafka::client::{Client, HAS_MANAGERS, MetadataUpdate, Owner, Refusal};
use crate::kafka::metrics::{Counters, Gauges};
use crate::kafka::request_manager::{PollContext, RequestManager, RequestManagers};
use crate::kafka::sender::Sender;
use crate::kafka::shared::State;
use crate::kafka::wire::api_versions::{self, Versions};
use crate::{Acks, Cause, Error, Instant, LinkState, Trouble};

#[repr(C)]
pub(crate) struct KafkaProtocol {
    pub client: Client,
    lifecycle: Lifecycle,
    pub sender: Sender,
    /// Consumers and metadata queries.
    managers: RequestManagers,
}

impl KafkaProtocol {
    pub fn new(client: Client, sender: Sender) -> Self {
        Self { client, lifecycle: Lifecycle::RUNNING, sender, managers: RequestManagers::default() }
    }

    /// Takes no more records, and settles those that are left. Every link must be closed.
    pub fn close(&mut self) {
        self.lifecycle.close_now(self.sender.shared());
        self.advance(self.sender.shared().now());
    }

    pub fn is_closed(&self) -> bool {
        self.lifecycle.is_closed()
    }

    /// Frees all that a closed producer still holds. It stays closed until [`Self::reopen`].
    pub fn clear(&mut self) -> Result<(), Error> {
        let left = self.sender.shared().lock(State::take_what_close_left)?;
        self.sender.clear(left, &mut self.client);
        self.client.leave_brokers();
        Ok(())
    }

    pub fn reopen(&mut self) {
        // A spool that has been opened since `clear` may have lowered the limits.
        self.sender.publish_topics(&mut self.client);
        self.lifecycle.reopen();
        self.sender.shared().ledger(Ledger::reopen);
    }

    fn take_turn(&mut self, now: Instant) {
        let Self { client, lifecycle, sender, managers } = self;
        client.begin_turn(now);
        let is_last = lifecycle.is_closing();
        let refusal = if is_last { Some(Refusal::general(Cause::Closed)) } else { client.health.refusal.take() };
        let mut poll = PollContext::new(client, refusal);
        sender.advance(&mut poll);

        // This comes after the sender has looked, so that a close cannot miss a record that was accepted before it.
        let (mut control, mut has_unseen_batches) = (ControlRequests::default(), false);
        let mut arrivals = RequestManagers::default();
        if linked::CONTROL.is_linked() || HAS_MANAGERS {
            sender.shared().lock(|state| {
                control = state.ledger.control;
                has_unseen_batches = !state.ledger.signal.has_seen_all_batches();
                arrivals = core::mem::take(&mut state.arrivals);
            });
        }
        if !is_last {
            poll.offline =
                control.suspend_by.is_some() || control.close_by.is_some() || sender.shared().has_next_profile.is_set();
            managers.advance(&mut poll);
        }
        // A new manager is first polled in the next turn, when the client is sure to know its topics.
        poll.client.context.needs_turn |= managers.admit(arrivals);

        let PollContext { producing, result, .. } = poll;
        client.context.note_progress(result.progress);
        let link = if is_last {
            managers.end();
            lifecycle.finish()
        } else {
            if producing || result.needs_producer_id {
                sender.need_producer_id(client);
            }
            self.plan(&control, producing || has_unseen_batches)
        };
        if link == LinkState::Connected && !producing && !result.stalled {
            self.client.clear_trouble();
        }
        self.end_turn(link, producing);
    }

    /// Has the links opened and closed that this turn calls for, or that a suspension or a close does.
    fn plan(&mut self, control: &ControlRequests, is_busy: bool) -> LinkState {
        let client = &mut self.client;
        if linked::CONTROL.is_linked() {
            if self.lifecycle.take_resume(control) {
                client.links.end_back_offs();
                client.context.needs_turn = true;
            }
            if let Some((by, is_close)) = control.ending(is_busy, &mut client.context.timer) {
                let by = if is_close && !is_busy { client.now() } else { by };
                let how = if is_close { Hangup::Closing } else { Hangup::Abandoned };
                client.links.wind_down(by, how, &mut client.context);
                let links = client.link_state();
                if matches!(links, LinkState::Idle | LinkState::Down) && !self.sender.wind_down(is_close, client) {
                    return links;
                }
                return self.lifecycle.wind_down(links, is_close);
            }
            self.sender.carry_on();
        }
        if !linked::HAS_PROVISIONING || self.follow_profile() {
            self.client.plan();
        }
        self.client.link_state()
    }

    /// Takes up a new profile, once the links that went by the old one are closed. Gives whether links may be opened.
    fn follow_profile(&mut self) -> bool {
        let (client, shared) = (&mut self.client, self.sender.shared());
        if shared.has_next_profile.is_set() {
            if client.leave_brokers() {
                client.context.config.profile.as_mut().into_iter().for_each(|active| shared.take_profile(active));
                client.context.needs_turn = true;
            }
        } else if client.context.config.is_unprovisioned() {
            client.report(Cause::Unprovisioned);
        } else {
            return true;
        }
        false
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    fn end_turn(&mut self, link: LinkState, is_producing: bool) {
        self.sender.end_turn(&mut self.client, is_producing);
        let (mut trouble, mut trouble_until) = self.client.end_turn();
        if let Some(cause) = self.sender.spool_trouble() {
            trouble = Some(Trouble::new(cause));
            trouble_until = Instant::NEVER;
        }
        let status = self.lifecycle.status(link, trouble, trouble_until);
        let shared = self.sender.shared();
        let publish = |ledger: &mut Ledger| {
            ledger.signal.is_idle = !is_producing;
            ledger.update(&status)
        };
        let has_changed = if Counters::IS_ENABLED {
            let (oldest, throttled_until) = (self.sender.oldest_accepted(), self.client.links.end_of_throttles());
            shared.lock(|state| {
                state.counters.update(Gauges { oldest, throttled_until }, self.client.now());
                publish(&mut state.ledger)
            })
        } else {
            shared.ledger(publish)
        };
        shared.wake_waiters(self.client.now(), self.client.context.progress() | Progress::NEWS.when(has_changed));
    }

    /// Passes what a Metadata reply says to every request manager.
    #[inline(always)]
    fn update_metadata(&mut self, update: MetadataUpdate) {
        self.sender.update_metadata(&mut self.client, update);
        self.managers.for_each(|manager| manager.update_metadata(&mut self.client, update));
    }

    /// Fails unless the broker of `link` offers the requests that every connection needs.
    fn check_versions(&mut self, link: usize) -> Result<(), Cause> {
        match self.client.links.get(link).versions {
            Versions { produce: 0, .. } | Versions { has_metadata: false, .. } => Err(Cause::Unsupported),
            Versions { has_init_producer_id: false, .. } if self.client.context.config.is_idempotent() => {
                Err(Cause::NoIdempotence)
            }
            _ => Ok(()),
        }
    }
}

impl Protocol for KafkaProtocol {
    #[inline(never)]
    fn limit_links(&mut self, limit: usize) {
        self.client.links.set_limit(limit);
    }

    fn links(&self) -> usize {
        self.client.links.len()
    }

    #[inline(never)]
    fn advance(&mut self, now: Instant) {
        if !self.lifecycle.is_closed() {
            self.take_turn(now);
        }
    }

    fn timer(&mut self) -> &mut Timer {
        &mut self.client.context.timer
    }

    #[inline(never)]
    fn rest(&mut self, waker: &Waker) -> Rest {
        let (context, sender) = (&mut self.client.context, &self.sender);
        self.lifecycle.rest(context.needs_turn, sender.shared(), sender.wake_reasons(), waker, &mut context.timer)
    }

    #[inline(never)]
    fn next_peer(&mut self, link: usize) -> Option<(&str, u16)> {
        self.client.next_peer(link)
    }

    fn opened(&mut self, link: usize) {
        self.client.links.get(link).opened();
    }

    #[inline(never)]
    fn next_write(&mut self, link: usize, out: &mut Outgoing) -> bool {
        let client = &mut self.client;
        if client.cluster.is_in_doubt() {
            return client.write_own(link, &mut out.split().0);
        }
        self.managers.any(&mut |manager| manager.write(client, link, out))
            || self.sender.write_control_request(client, link, out)
            || client.write_own(link, &mut out.split().0)
            || self.sender.write(client, link, out)
    }

    fn written(&mut self, link: usize, out: &mut Outgoing) {
        self.sender.take_back(out, self.client.context.config.required_acks() == Acks::None);
        self.client.written(link);
    }

    fn awaits_reply(&self, link: usize) -> bool {
        self.client.links.awaits_reply(link)
    }

    #[inline(never)]
    fn received(&mut self, link: usize, input: &mut &[u8]) -> Result<(), Cause> {
        let reply = &mut self.client.links.get(link).replies.resume(input);
        while let Some((owner, key)) = self.client.begin_reply(link, reply)? {
            match owner {
                Owner::Client => {
                    while let Some(update) = self.client.receive_own(link, key, reply) {
                        self.update_metadata(update);
                    }
                }
                Owner::Manager if HAS_MANAGERS => {
                    self.managers.any(&mut |manager| manager.receive(&mut self.client, link, reply));
                }
                _ => _ = self.sender.receive(&mut self.client, link, reply),
            }
            if self.is_held(link) || !reply.end()? {
                break;
            }
            if key == api_versions::KEY {
                self.check_versions(link)?;
            }
            if let Some(update) = self.client.end_reply(link)? {
                self.update_metadata(update);
            }
        }
        *input = self.client.links.get(link).replies.suspend(reply);
        Ok(())
    }

    #[inline(always)]
    fn is_held(&mut self, link: usize) -> bool {
        linked::HAS_CONSUMER && linked::READERS.is_linked() && self.client.links.get(link).is_held()
    }

    #[inline(always)]
    fn take_resumed(&mut self, link: usize) -> bool {
        linked::HAS_CONSUMER && linked::READERS.is_linked() && self.client.links.get(link).take_resumed()
    }

    fn hangup(&mut self, link: usize) -> Option<Hangup> {
        self.client.links.get(link).hangup()
    }

    fn closed(&mut self, link: usize, how: Hangup, out: &mut Outgoing) {
        let withheld = out.withheld() as u32;
        self.sender.take_back(out, false);
        let closed = self.client.closed(link, how, withheld);
        self.sender.closed(&mut self.client, &closed);
        self.managers.for_each(|manager| manager.closed(&mut self.client, &closed));
    }
}
