//! The runner's side of publishing. It does no I/O and reads no clock; the link loop drives it through [`Protocol`].
//!
//! Messages and declarations are both *entries* of one queue. Entries are written in order and get their outcomes in
//! order. The one exception is a message that the broker refuses: it is kept aside, and other destinations go on.
//!
//! | type | what it owns |
//! |---|---|
//! | [`PendingEntries`] | the entries that have no outcome, how far they are written, and their confirms |
//! | [`Settler`] | handing out outcomes; refused destinations and their messages |
//! | [`TxChannel`] | the transaction |
//! | [`Connection`] | one socket's handshake, channels and heartbeats |
//! | [`Recovery`] | why the last connection failed, and where and when to connect next |
//! | [`Spooler`] | with a spool: storing entries, and reading them back into the queue |

mod confirms;
mod connection;
mod context;
mod entry_queue;
mod heartbeat;
mod kept;
mod lanes;
mod lease;
mod pending;
mod recovery;
mod refused;
mod routes;
mod settler;
mod spooling;
mod tables;
mod transaction;
mod unconfirmed_bytes;

use core::mem;
use core::task::Waker;

use confirms::OutstandingConfirms;
pub(super) use confirms::Slot;
use connection::{ChannelState, Connection, Phase};
use context::Context;
use entry_queue::EntryQueue;
pub(super) use entry_queue::SealedBatch;
use lanes::Lanes;
use pending::PendingEntries;
use recovery::{LoginVerdict, Recovery};
pub(super) use refused::RefusedDestination;
use settler::Settler;
use spooling::{Parts, Spooler};
pub(super) use tables::Tables;
use transaction::{TxChannel, TxEnd};

use super::Reason;
use super::last_reply::printable;
use super::shared::{OpenBatch, Shared, State, TransactionPhase};
use super::wire::{Channel, Event, Explanation};
use crate::common::ledger::{Access, Progress, WakeReasons};
use crate::common::lifecycle::Lifecycle;
use crate::common::link::{Hangup, Outgoing, Protocol, Rest};
use crate::common::logging::emit;
use crate::common::pool::Pool;
use crate::common::spool::{IfSpooled, Journal, Opened, PoolShares};
use crate::common::storage::Ref;
use crate::common::time::Timer;
use crate::common::wake;
use crate::{Cause, Error, Instant, LinkState, Trouble};

/// Takes the runner's turns, and passes each event to the part that it concerns.
pub(super) struct PublisherProtocol {
    context: Context,
    lifecycle: Lifecycle,
    pending: PendingEntries,
    settler: Settler,
    transaction: TxChannel,
    connection: Connection,
    recovery: Recovery,
    spooler: IfSpooled<Spooler>,
}

impl PublisherProtocol {
    pub fn new(shared: Ref<Shared>, tables: Tables, reserve: Pool) -> Self {
        let Tables { slots, batches, routes, refused } = tables;
        Self {
            lifecycle: Lifecycle::RUNNING,
            pending: PendingEntries::new(
                EntryQueue::new(batches, reserve),
                OutstandingConfirms::new(slots, shared.config.max_in_flight, routes),
            ),
            settler: Settler::new(refused, shared.platform.entropy()),
            transaction: TxChannel::default(),
            connection: Connection::default(),
            recovery: Recovery::new(shared.platform.entropy()),
            context: Context::new(shared),
            spooler: IfSpooled::default(),
        }
    }

    pub fn shared(&self) -> &Ref<Shared> {
        &self.context.shared
    }

    /// Has all entries go through a spool, from its `opened` state on. The `pages` are the spool's shares of the pool.
    pub fn use_spool(&mut self, journal: Journal, opened: Opened, shares: &PoolShares, mut pages: Pool) {
        let Self { context, pending, settler, spooler, .. } = self;
        let new = Spooler::new(journal, &opened, shares.run, Parts { context, pending, settler });
        let journal = &mut spooler.insert(new).journal;
        journal.close_state(opened, shares, &mut pages);
        journal.end_turn(&*context.shared);
        pages.give(u32::MAX, pending.queue.spare());
    }

    /// The spooler, if there is one, and what it works on.
    #[inline(always)]
    fn spooling(&mut self) -> Option<(&mut Spooler, Parts<'_>)> {
        let Self { context, pending, settler, spooler, .. } = self;
        Some((spooler.get_mut()?, Parts { context, pending, settler }))
    }

    /// Takes no more entries, and fails those that are left. The connection must be closed.
    pub fn close(&mut self) {
        if self.lifecycle.is_closed() {
            return;
        }
        self.lifecycle.close_now(&*self.context.shared);
        let link = self.lifecycle.finish();
        self.read_calls();
        if self.spooler.is_some() {
            self.settle(None, None);
        }
        if let Some((spooler, mut parts)) = self.spooling() {
            spooler.close(&mut parts);
        }
        let mut leftovers = OpenBatch::default();
        self.fail_all(Cause::Closed, Some(&mut leftovers));
        self.transaction.close(&self.context.shared);
        self.context.shared.lock(|state| state.open = leftovers);
        self.report_turn(link);
    }

    /// Takes in what callers have done since the last turn.
    fn read_calls(&mut self) {
        let Context { shared, control, progress, .. } = &mut self.context;
        shared.lock(|State { ledger, open, transaction, .. }| {
            *progress |= ledger.signal.take_reasons();
            *control = ledger.control;
            self.pending.has_open_batch = open.len > 0;
            self.transaction.follow(transaction);
        });
        if self.lifecycle.take_resume(control) {
            self.recovery.end_backoff();
        }
        if let Some((spooler, mut parts)) = self.spooling() {
            spooler.begin_turn(&mut parts);
        }
    }

    /// Whether any entry or commit has yet to get its outcome.
    fn is_busy(&self) -> bool {
        !self.pending.is_empty()
            || !self.settler.kept.is_empty()
            || self.transaction.is_committing()
            || self.spooler.get().is_some_and(Spooler::has_entries)
    }

    /// Whether the broker owes an answer to an entry, a commit or a rollback.
    fn expects_answer(&self) -> bool {
        self.pending.confirms.has_in_flight() || self.transaction.awaits_reply()
    }

    /// Hands out every outcome that is known, and queues the refused messages that are due for another attempt.
    fn resolve(&mut self) {
        if self.context.is_close_requested() && self.transaction.phase() == TransactionPhase::Open {
            self.transaction.fail(&self.context.shared, Error::NotWritten(Cause::Closed));
        }
        self.settle(None, None);
        self.act_on_login_refusal();
        let is_connected = self.connection.takes_entries();
        if let Some((spooler, mut parts)) = self.spooling() {
            return spooler.advance(&mut parts, is_connected);
        }
        self.settler.retry_refused(&mut self.context, &mut self.pending);
        // The messages of an aborted transaction are discarded without waiting for a connection.
        if self.transaction.is_aborted()
            && self.pending.queue.is_empty()
            && self.pending.take_open_batch(&self.context.shared)
        {
            self.settle(None, None);
        }
        // A transaction cannot end while its last message is partly written.
        if !self.pending.is_partly_written() {
            self.context.progress |= self.transaction.finish(&self.context.shared);
        }
    }

    /// See [`Settler::settle`].
    fn settle(&mut self, fail_with: Option<Cause>, leftovers: Option<&mut OpenBatch>) {
        if self.settler.settle(&mut self.context, &mut self.pending, &mut self.transaction, fail_with, leftovers) {
            self.recovery.note_answer();
        }
    }

    /// Fails every entry that has been accepted so far. The connection must be closed.
    fn fail_all(&mut self, cause: Cause, mut leftovers: Option<&mut OpenBatch>) {
        self.settle(Some(cause), leftovers.as_deref_mut());
        self.pending.take_open_batch(&self.context.shared);
        self.settle(Some(cause), leftovers.as_deref_mut());
        self.settler.kept.requeue(&mut self.pending.queue);
        self.settle(Some(cause), leftovers);
    }

    fn act_on_login_refusal(&mut self) {
        match self.recovery.judge_login_refusal(&self.context) {
            None => {}
            Some(LoginVerdict::Discard(cause)) => self.fail_all(cause, None),
            Some(LoginVerdict::EndWaits(refusal)) => {
                // A commit cannot be awaited again, so it fails where a receipt would stay pending.
                if self.transaction.is_committing() {
                    self.transaction.fail(&self.context.shared, Error::NotWritten(refusal.cause()));
                }
                self.settler.kept.refuse_all_receipts(&self.context.shared, refusal);
                if let Some(spooler) = self.spooler.get() {
                    spooler.journal.receipts.refuse(&*self.context.shared, refusal, true);
                }
            }
        }
    }

    /// Opens, keeps or ends the connection. Gives the state to report.
    fn plan_connection(&mut self) -> LinkState {
        let ending = self.context.control.ending(self.is_busy(), &mut self.context.timer);
        let expects_answer = self.expects_answer();
        let Context { shared, timer, .. } = &mut self.context;
        self.connection.is_winding_down = ending.is_some();
        if let Some((deadline, _)) = ending {
            self.connection.wind_down(timer, deadline, !expects_answer && !self.pending.is_partly_written());
        }
        if !self.transaction.is_at_broker() {
            self.pending.bytes.clear_transaction();
        }
        self.connection.check_deadlines(timer, &shared.config, expects_answer, self.pending.bytes.time_to_arrive());
        self.recovery.plan(!self.pending.is_empty() && ending.is_none(), timer);
        let link = match self.connection.phase {
            Phase::Closed if self.recovery.has_fault() => LinkState::Down,
            Phase::Closed => LinkState::Idle,
            Phase::Open | Phase::AwaitingCloseOk => LinkState::Connected,
            _ => LinkState::Connecting,
        };
        if let Some((spooler, parts)) = self.spooling() {
            let is_closed = matches!(link, LinkState::Idle | LinkState::Down);
            if ending.is_none() {
                spooler.wind_down.carry_on();
            } else if ending.is_some_and(|(_, is_close)| is_closed && !spooler.wind_down(is_close, parts)) {
                return link;
            }
        }
        ending.map_or(link, |(_, is_close)| self.lifecycle.wind_down(link, is_close))
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    fn report_turn(&mut self, link: LinkState) {
        let Context { shared, timer, progress, .. } = &mut self.context;
        *progress |= match self.spooler.get_mut() {
            Some(spooler) => spooler.journal.end_turn(&**shared),
            None => self.pending.queue.return_pages(shared),
        };
        let (trouble, trouble_until) = self.recovery.end_turn(&shared.config, self.settler.refused.trouble());
        self.settler.refused.end_turn();
        let mut status = self.lifecycle.status(link, trouble, trouble_until);
        if let Some(cause) = self.spooler.get().and_then(Spooler::trouble) {
            status = self.lifecycle.status(link, Some(Trouble::new(cause)), Instant::NEVER);
        }
        *progress |= shared.lock(|State { ledger, open, .. }| {
            let oldest = self.pending.queue.generation().or(open.generation());
            let spooler = self.spooler.get();
            let oldest_pending = oldest.unwrap_or(ledger.control.generation);
            let generations = match spooler {
                Some(spooler) => spooler.generations(self.settler.lanes.get()),
                None => [self.settler.kept.generation().unwrap_or(oldest_pending), oldest_pending],
            };
            let flushed = self.settler.flushed(generations, self.recovery.lasting_refusal());
            ledger.signal.is_idle =
                oldest.is_none() && self.settler.kept.is_empty() && spooler.is_none_or(|it| !it.journal.is_busy());
            ledger.update(&status) | ledger.update_flushes(&flushed)
        });
        let sender = shared.lock(|State { supply, share, ledger, .. }| supply.next_sender(share, ledger, timer));
        sender.into_iter().for_each(wake::task);
        shared.wake_waiters(timer.now, Progress::NEWS.when(mem::take(progress)));
    }

    fn handle_event(&mut self, event: Event<'_>) -> Result<(), Cause> {
        let Self { context, connection, transaction, pending, recovery, .. } = self;
        match event {
            Event::Start => connection.proceed(Phase::AwaitingStart, Phase::AwaitingTune)?,
            Event::Tune { channel_max, frame_max } => connection.tune(channel_max, frame_max)?,
            Event::OpenOk => {
                connection.proceed(Phase::AwaitingOpenOk, Phase::Open)?;
                recovery.connected(context);
            }
            Event::CloseOk if connection.phase == Phase::AwaitingCloseOk => connection.hangup = Some(Hangup::Done),
            // AMQP has both sides ignore all else once either has sent its close.
            _ if matches!(connection.phase, Phase::AwaitingCloseOk | Phase::ClosedByBroker(_)) => {}
            Event::Close(explanation) => self.handle_connection_close(&explanation),
            _ if connection.phase != Phase::Open => return Err(Cause::Malformed),
            Event::Blocked(text) => {
                connection.is_blocked = true;
                self.keep_reply(text);
                self.recovery.report_fault(&self.context, Reason::Blocked.into());
            }
            Event::Unblocked => {
                connection.is_blocked = false;
                recovery.end_fault(context);
            }
            Event::SelectOk(channel) if *connection.channel(channel) == ChannelState::Opening => {
                *connection.channel(channel) = ChannelState::Open;
                if channel == Channel::Confirms {
                    pending.bytes.clear_unconfirmed();
                }
            }
            Event::ChannelClose(channel, explanation) => self.handle_channel_close(channel, &explanation)?,
            Event::Return(Channel::Transactions, explanation) => transaction.returned(explanation.reason),
            Event::CommitOk => transaction.answered(&context.shared, TxEnd::Commit)?,
            Event::RollbackOk => transaction.answered(&context.shared, TxEnd::Rollback)?,
            Event::SeqHeader(number) => {
                pending.confirms.returned(number, connection.return_reason.take().ok_or(Cause::Malformed)?)?;
            }
            // A returned message has come without its number. Any later ack might be the one for that message.
            _ if connection.return_reason.is_some() => return Err(Cause::Malformed),
            Event::Return(Channel::Confirms, explanation) => connection.return_reason = Some(explanation.reason),
            Event::Confirm { tag, multiple, is_ack } => pending.confirms.confirm(tag, multiple, is_ack)?,
            Event::DeclareOk => pending.confirms.declared()?,
            Event::SelectOk(_) | Event::CloseOk => return Err(Cause::Malformed),
        }
        Ok(())
    }

    fn handle_channel_close(&mut self, channel: Channel, explanation: &Explanation<'_>) -> Result<(), Cause> {
        let &Explanation { reason, text, about_publish } = explanation;
        self.keep_reply(text);
        // If a channel cannot even be opened, the connection fails, so that the next attempt waits for the back-off.
        if mem::replace(self.connection.channel(channel), ChannelState::ClosedByBroker) != ChannelState::Open {
            return Err(reason.into());
        }
        match channel {
            Channel::Confirms => self.pending.confirms.closed_by_broker(reason, true),
            Channel::Transactions => self.transaction.interrupt(&self.context.shared, reason.into(), about_publish),
        }
        Ok(())
    }

    fn handle_connection_close(&mut self, explanation: &Explanation<'_>) {
        let reason = explanation.reason;
        self.keep_reply(explanation.text);
        // Some bad messages close the whole connection. During a transaction, the bad one may be on either channel.
        if reason != Reason::Forced && !self.transaction.is_at_broker() {
            self.pending.confirms.closed_by_broker(reason, reason.is_inherent());
        }
        self.connection.closed_by_broker(explanation, self.context.timer.now);
        // No close-ok can be written in the middle of a message.
        if self.pending.is_partly_written() {
            self.connection.hangup = Some(Hangup::Done);
        }
    }

    /// Keeps the broker's words for `Publisher::last_reply`, and logs them.
    fn keep_reply(&self, bytes: &[u8]) {
        let text = printable(bytes);
        let is_new = self.context.shared.lock(|state| state.last_reply.replace(&text));
        // During an outage the same few replies alternate, and would flood the log.
        if is_new && self.settler.refused.is_empty() && !self.recovery.has_fault() {
            emit!(warn, "the broker says: {}", text.as_str());
        }
    }
}

impl Protocol for PublisherProtocol {
    fn limit_links(&mut self, _: usize) {}

    fn advance(&mut self, now: Instant) {
        if self.lifecycle.is_closed() {
            return;
        }
        self.context.begin_turn(now);
        self.recovery.begin_turn(now);
        self.read_calls();
        self.resolve();
        let link = self.plan_connection();
        if self.lifecycle.is_closing() { self.close() } else { self.report_turn(link) }
    }

    fn timer(&mut self) -> &mut Timer {
        &mut self.context.timer
    }

    fn rest(&mut self, waker: &Waker) -> Rest {
        let Context { shared, timer, again, .. } = &mut self.context;
        let reasons = self.spooler.get().map_or(WakeReasons::OPENED, Spooler::wake_reasons);
        self.lifecycle.rest(*again, &**shared, reasons, waker, timer)
    }

    fn next_peer(&mut self, _: usize) -> Option<(&str, u16)> {
        let address = self.recovery.begin_attempt()?;
        let config = &self.context.shared.config;
        self.connection = Connection::connecting(self.context.timer.after(config.connect_timeout));
        config.broker(address)
    }

    fn opened(&mut self, _: usize) {
        self.connection.enter(Phase::AwaitingStart);
    }

    fn next_write(&mut self, _: usize, out: &mut Outgoing) -> bool {
        let Self { context, connection, transaction, pending, settler, .. } = self;
        let out = &mut out.split().0;
        // Nothing may come between the frames of one message.
        let mut writes_entries = pending.is_partly_written();
        if !writes_entries {
            connection.write_method_or_heartbeat(out, &context.shared.config);
            if connection.phase == Phase::Open {
                if connection.write_channel_close_ok(out, Channel::Confirms) {
                    pending.rewind();
                }
                connection.write_channel_close_ok(out, Channel::Transactions);
                if *connection.channel(Channel::Transactions) == ChannelState::Open {
                    transaction.write_end(&context.shared, out);
                }
                writes_entries =
                    pending.confirms.is_worth_a_write() && !settler.lanes.get().is_some_and(Lanes::are_all_held);
            }
        }
        if writes_entries {
            pending.write(out, context, connection, transaction, &settler.refused);
        }
        connection.is_writing = out.len() > 0;
        connection.is_writing
    }

    fn written(&mut self, _: usize, out: &mut Outgoing) {
        out.give_back();
        self.connection.written(self.context.timer.now);
    }

    fn awaits_reply(&self, _: usize) -> bool {
        // The link loop asks this only for a stream that cannot read while it writes.
        self.connection.heartbeat.note_half_duplex();
        !self.pending.is_partly_written() && (self.expects_answer() || self.connection.awaits_reply())
    }

    fn received(&mut self, _: usize, input: &mut &[u8]) -> Result<(), Cause> {
        self.connection.heartbeat.note_read(self.context.timer.now);
        while let Some(event) = self.connection.replies.next(input)? {
            self.handle_event(event)?;
        }
        Ok(())
    }

    fn hangup(&mut self, _: usize) -> Option<Hangup> {
        self.connection.hangup
    }

    fn closed(&mut self, _: usize, how: Hangup, out: &mut Outgoing) {
        out.give_back();
        let failure = self.connection.failure(how);
        let cause = match (failure, how) {
            (Some(cause), _) => cause,
            (None, Hangup::Abandoned) if !self.connection.is_winding_down => Cause::Disconnected,
            _ if self.context.is_close_requested() => Cause::Closed,
            _ => Cause::Suspended,
        };
        let was_needed = self.is_busy() || self.transaction.is_at_broker();
        self.connection = Connection::default();
        self.transaction.interrupt(&self.context.shared, cause, false);
        self.pending.connection_ended(failure);
        self.recovery.connection_ended(&self.context, failure, was_needed);
    }
}
