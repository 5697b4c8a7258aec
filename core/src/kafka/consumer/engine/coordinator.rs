//! Finding the broker that keeps a group's offsets, and reading and committing them there.

use super::fetching::claim;
use super::leases::{Call, ConnectionLease, Role};
use super::{Answer, Engine, Layout};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::client::{Client, NO_LEADER, NodeId};
use crate::kafka::consumer::subscription_state::{Commit, Next, Refresh, UNKNOWN};
use crate::kafka::request_manager::PollContext;
use crate::kafka::wire::partitions::{self, OFFSET_COMMIT, OFFSET_FETCH};
use crate::kafka::wire::{Api, coordinator};
use crate::{Cause, Error, ErrorCode, Instant};

/// How often offsets are written again for a group that is not joined. Brokers keep them for 7 days by default, counted
/// from each one's last commit.
const REFRESH_INTERVAL: Span = Span::seconds(600);

#[derive(Default)]
pub(super) struct Coordinator {
    broker: Option<NodeId>,
    /// It is to be looked for in this turn.
    sought: bool,
    failures: u16,
    retry_at: Instant,
    commit_at: Instant,
    refresh_at: Instant,
}

impl Engine {
    /// Books the next request for the coordinator.
    pub(super) fn tend_group(&mut self, context: &mut PollContext<'_>, closing: bool) {
        let client = &mut *context.client;
        self.coordinator.sought = false;
        context.result.stalled |= self.coordinator.failures > 0;
        let offsets = self.next_for_offsets(client, closing);
        if self.leases.iter().any(|lease| lease.role == Role::Coordinator && lease.call.is_some()) {
            return;
        }
        #[cfg(heap)]
        let offsets = if self.settings.joins { self.next_as_member(client, offsets, closing) } else { offsets };
        let Some(api) = offsets else { return };
        if self.coordinator.broker.is_some_and(|broker| !client.knows(broker) || !client.is_worth_trying(broker)) {
            self.coordinator.broker = None;
            self.pause_coordinator(client);
        }
        if !client.timer.is_past_or_arm(self.coordinator.retry_at) {
            return;
        }
        match self.coordinator.broker {
            Some(broker) => self.reserve(context, broker, Role::Coordinator, api),
            None => {
                (self.coordinator.sought, context.result.stalled) = (true, true);
                client.need_any_broker();
            }
        }
    }

    /// Whether all that a close calls for has been done.
    pub(super) fn has_taken_leave(&self) -> bool {
        !self.may_be_member() && self.shared.lock(|state| state.commit != Commit::Wanted)
    }

    /// Whether the coordinator may count this consumer among the group's members.
    pub(super) fn may_be_member(&self) -> bool {
        cfg_select! {
            heap => self.membership.is_member() || self.awaits_member_id(),
            _ => false,
        }
    }

    /// Whether a first join is unanswered.
    pub(super) fn awaits_member_id(&self) -> bool {
        cfg_select! {
            heap => !self.membership.is_member() && self.leases.iter().flat_map(|lease| &lease.call).any(Call::may_take_long),
            _ => false,
        }
    }

    /// Reserves `link` for FindCoordinator, if that link takes this turn's requests for any broker.
    pub(super) fn reserve_for_find_coordinator(&mut self, client: &mut Client, link: usize) {
        if self.coordinator.sought && client.is_least_loaded(link) && client.takes_managed_request(link) {
            self.leases.retain(|lease| lease.link != link);
            let (role, due) = (Role::Coordinator, Some(coordinator::API));
            self.leases.push(ConnectionLease { link, broker: NO_LEADER, role, aside: false, due, call: None });
            self.coordinator.sought = false;
        }
    }

    pub(super) fn write_to_coordinator(
        &mut self,
        client: &mut Client,
        link: usize,
        api: Api,
        out: &mut Writer<'_>,
    ) -> Option<Call> {
        #[cfg(heap)]
        if !matches!(api, coordinator::API | OFFSET_FETCH | OFFSET_COMMIT) {
            return self.write_as_member(client, link, api, out);
        }
        let (group, now) = (self.settings.group_id(), client.now());
        let skips_old_records = self.settings.skips_old_records();
        #[cfg(heap)]
        let (generation, member) = self.membership.credentials();
        #[cfg(not(heap))]
        let (generation, member) = (-1, "");
        let written = client.write_managed_request(link, (api, Span(0)), out, &mut |client, out| match api {
            OFFSET_FETCH => {
                out.string(group);
                self.write_partitions(client, out, &mut |slot, _, _| {
                    let checks = slot.refresh == Refresh::Check;
                    if checks {
                        slot.refresh = Refresh::Checking;
                    }
                    // Any partition's commit may tell which partitions are new.
                    slot.next == Next::Committed && claim(slot, link, now) || checks || skips_old_records
                })
            }
            OFFSET_COMMIT => {
                partitions::write_commit_start(out, group, generation, member);
                self.write_partitions(client, out, &mut |slot, Layout { original_count, .. }, out| {
                    partitions::write_commit_partition(
                        out,
                        slot.to_commit,
                        skips_old_records.then_some(original_count),
                    );
                    slot.committing = slot.to_commit;
                    slot.awaits_commit()
                })
            }
            _ => {
                coordinator::write(out, group);
                true
            }
        });
        let call =
            if api == coordinator::API { Call::Coordinator(Default::default()) } else { self.partitions_call(api) };
        written.then_some(call)
    }

    pub(super) fn take_coordinator(&mut self, client: &mut Client, reply: coordinator::Reply<'_>) -> Result<(), Cause> {
        if reply.code != ErrorCode::NONE {
            self.coordinator_refused(client, reply.code);
            return Ok(());
        }
        client.learn_address(reply.id, reply.host, reply.port)?;
        self.coordinator.broker = Some(reply.id);
        let former =
            |lease: &&ConnectionLease| lease.aside && lease.role == Role::Coordinator && lease.broker != reply.id;
        self.leases.iter().filter(former).for_each(|lease| client.hang_up(lease.link));
        Ok(())
    }

    pub(super) fn take_committed(&mut self, client: &mut Client, Answer { link, place, code, offset }: Answer) {
        if code != ErrorCode::NONE {
            return self.coordinator_refused(client, code);
        }
        self.coordinator_answered();
        self.shared.with_slot(place, |slot| {
            if slot.next == Next::Committed && slot.asked_on == Some(link) {
                let counts = offset >= 0 && (slot.has_committed || !self.settings.ignores_committed);
                slot.seek(if counts { Next::At(offset) } else { Next::Start });
                slot.committed = if counts { offset } else { UNKNOWN };
                if counts && !self.settings.joins {
                    slot.begin_refresh();
                }
            } else if slot.refresh == Refresh::Checking && (offset < 0 || offset == slot.committed) {
                slot.begin_refresh();
            }
        });
    }

    pub(super) fn take_commit(&mut self, client: &mut Client, Answer { place, code, .. }: Answer) {
        if code.is_retriable() {
            return self.coordinator_refused(client, code);
        }
        let was_refresh = self.shared.with_slot(place, |slot| {
            let was_refresh = core::mem::replace(&mut slot.refresh, Refresh::Idle) == Refresh::Write
                && slot.to_commit == slot.committed;
            match code {
                ErrorCode::NONE => (slot.committed, slot.has_committed) = (slot.committing, true),
                _ => slot.to_commit = UNKNOWN,
            }
            was_refresh
        });
        if code == ErrorCode::NONE {
            return self.coordinator_answered();
        } else if was_refresh == Some(true) {
            // The application has not asked for this commit, and has lost no progress by it.
            return client.report(Cause::Broker(code));
        }
        let cause = Cause::Broker(code);
        self.shared.lock(|state| {
            if state.commit == Commit::Wanted {
                state.commit = Commit::Failed(cause);
            }
        });
        #[cfg(heap)]
        if self.settings.joins && self.take_group_news(client, code) {
            return;
        }
        self.report(Error::NotCommitted(cause));
    }

    pub(super) fn coordinator_answered(&mut self) {
        self.coordinator.failures = 0;
    }

    pub(super) fn coordinator_refused(&mut self, client: &mut Client, code: ErrorCode) {
        if matches!(code, ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::NOT_COORDINATOR) {
            self.coordinator.broker = None;
        }
        // One reply can say the same of many partitions.
        if self.coordinator.retry_at <= client.now() {
            self.pause_coordinator(client);
        }
        client.report(Cause::Broker(code));
        if !code.is_retriable() {
            self.report(Error::Unavailable(Cause::Broker(code)));
        }
    }

    fn pause_coordinator(&mut self, client: &mut Client) {
        let pause = client.config.retry_backoff.after(&mut self.coordinator.failures, &mut client.random);
        self.coordinator.retry_at = client.now() + pause;
    }

    /// Settles a commit that has nothing left to send, and gives the next request about offsets.
    fn next_for_offsets(&mut self, client: &mut Client, closing: bool) -> Option<Api> {
        let (coordinator, interval) = (&mut self.coordinator, self.settings.commit_interval);
        let is_time = interval != Span::FOREVER && !closing && client.timer.is_past_or_arm(coordinator.commit_at);
        if is_time {
            coordinator.commit_at = client.now() + interval;
            client.timer.is_past_or_arm(coordinator.commit_at);
        }
        let refreshes = !self.settings.joins && !closing && client.timer.is_past_or_arm(coordinator.refresh_at);
        if refreshes {
            coordinator.refresh_at = client.now() + REFRESH_INTERVAL;
            client.timer.is_past_or_arm(coordinator.refresh_at);
        }
        let (commits, checks, unknown) = self.shared.lock(|state| {
            if refreshes {
                let kept = state.slots().iter_mut().filter(|slot| slot.committed != UNKNOWN && !slot.awaits_commit());
                kept.for_each(|slot| slot.refresh = Refresh::Check);
            }
            if is_time {
                state.begin_commit();
                state.progress_lost &= state.commit == Commit::Wanted;
            }
            let awaited = state.commit;
            let commits = state.tend_commit();
            self.news |= state.commit != awaited;
            let checks = state.slots().iter().any(|slot| slot.refresh == Refresh::Check);
            let unknown = state.slots().iter().filter(|slot| slot.next == Next::Committed);
            (commits, checks, unknown.map(|slot| slot.resume_at).min())
        });
        let looks_up = !closing && (checks || unknown.is_some_and(|resume_at| client.timer.is_past_or_arm(resume_at)));
        looks_up.then_some(OFFSET_FETCH).or(commits.then_some(OFFSET_COMMIT))
    }
}
