//! The runner's side of publishing. It does no I/O and reads no clock; the link loop drives it through [`Protocol`].
//!
//! Messages and declarations form one queue of entries. They leave in order, and get their outcomes in order,
//! except that others pass the messages of a refused destination.

mod backlog;
mod connection;
mod holds;
mod outbox;
mod receive;
mod refusal;
mod settle;
mod transaction;
mod window;
mod write;

use core::mem;
use core::task::Waker;

use backlog::Backlog;
use connection::{Connection, Dialler, Phase};
use holds::Holds;
use outbox::Outbox;
use refusal::{Denial, Kept};
use transaction::Transacting;
pub(super) use window::Slot;
use window::Window;

use super::shared::{Shared, Stage, State};
use crate::common::ledger::{Access, ControlRequests, WakeReasons};
use crate::common::link::{Hangup, Outgoing, Protocol, Rest};
use crate::common::pool::Pool;
use crate::common::storage::{Ref, Table};
use crate::common::time::Timer;
use crate::common::troubles::Troubles;
use crate::{Cause, Error, Instant, LinkState};

pub(super) struct Engine {
    shared: Ref<Shared>,
    timer: Timer,
    control: ControlRequests,
    outbox: Outbox,
    window: Window,
    /// Where in the outbox the next entry to write begins.
    cursor: u32,
    /// How many bytes of that entry's frames have gone, if they did not all fit.
    half_written: Option<usize>,
    /// Publishers have entries that are not in the outbox yet.
    run_waits: bool,
    backlog: Backlog,
    holds: Holds,
    kept: Kept,
    /// The outbox is to drain, so that the kept messages can be tried again.
    retry_waits: bool,
    transaction: Transacting,
    connection: Connection,
    dialler: Dialler,
    may_connect: bool,
    winding_down: bool,
    troubles: Troubles,
    /// The broker that the fault in `troubles` is with.
    faulty_broker: u16,
    /// No attempt to connect has succeeded since the last began.
    is_connecting: bool,
    /// A refusal of the connection, until the next turn acts on it.
    new_denial: Option<Cause>,
    denial: Denial,
    last_failure: Option<Cause>,
    /// Waiters may be able to go on.
    progress: bool,
    /// This turn has left work for another.
    again: bool,
    closed: bool,
}

impl Engine {
    pub fn new(shared: Ref<Shared>, slots: Table<Slot>, reserve: Pool) -> Self {
        Self {
            timer: Timer::new(Instant::ORIGIN),
            control: ControlRequests::default(),
            outbox: Outbox::new(reserve),
            window: Window::new(slots, shared.config.max_in_flight),
            cursor: 0,
            half_written: None,
            run_waits: false,
            backlog: Backlog::new(),
            holds: Holds::new(shared.platform.entropy()),
            kept: Kept::default(),
            retry_waits: false,
            transaction: Transacting::default(),
            connection: Connection::default(),
            dialler: Dialler::new(shared.platform.entropy()),
            may_connect: false,
            winding_down: false,
            troubles: Troubles::default(),
            faulty_broker: 0,
            is_connecting: false,
            new_denial: None,
            denial: Denial::default(),
            last_failure: None,
            progress: false,
            again: false,
            closed: false,
            shared,
        }
    }

    /// Takes in what callers have done.
    fn collect(&mut self) {
        let resumes = self.control.resumes;
        self.shared.lock(|State { ledger, open, transaction, .. }| {
            self.progress |= ledger.signal.take_reasons();
            (self.control, self.run_waits) = (ledger.control, open.len > 0);
            (self.transaction.stage, self.transaction.queued) = (transaction.stage, transaction.queued);
        });
        if self.control.resumes != resumes {
            (self.dialler.failures, self.dialler.retry_at) = (0, Instant::ORIGIN);
        }
    }

    /// Moves the publishers' entries to the outbox. Gives whether there were any, and room for them.
    fn take_run(&mut self) -> bool {
        let takes = self.run_waits && !self.outbox.is_full();
        if takes {
            self.run_waits = false;
            self.outbox.push(self.shared.lock(State::take_open));
        }
        takes
    }

    fn has_entries(&self) -> bool {
        self.run_waits || !self.outbox.is_empty()
    }

    fn is_busy(&self) -> bool {
        self.has_entries() || !self.kept.is_empty() || self.transaction.is_committing()
    }

    fn expects_answer(&self) -> bool {
        self.window.has_in_flight() || self.transaction.awaits_reply()
    }

    fn resolve(&mut self) {
        if self.control.close_by.is_some() && self.transaction.stage == Stage::Open {
            self.transaction.fail(&self.shared, Error::NotWritten(Cause::Closed));
        }
        self.settle(None, None);
        if let Some(cause) = self.new_denial.take() {
            self.take_denial(&self.trouble_with_broker(self.faulty_broker, cause));
        }
        self.retry_kept();
        // Discarding needs no connection.
        if self.transaction.is_doomed() && self.outbox.is_empty() && self.take_run() {
            self.settle(None, None);
        }
        // The last of its messages may still be on its way out.
        if self.half_written.is_none() {
            self.progress |= self.transaction.finish(&self.shared);
        }
    }

    /// Opens, keeps or ends the connection.
    fn plan(&mut self) -> LinkState {
        let (end, expected) = (self.control.ending(self.is_busy(), &mut self.timer), self.expects_answer());
        if let Some((by, _)) = end {
            self.connection.wind_down(&mut self.timer, by, !expected && self.half_written.is_none());
        }
        if !self.transaction.at_broker {
            self.backlog.transacted = 0;
        }
        let expected = expected || self.connection.awaits_reply();
        self.connection.tend(&mut self.timer, &self.shared.config, expected, self.backlog.time_to_arrive());
        self.winding_down = end.is_some();
        self.may_connect = self.has_entries() && !self.winding_down && self.timer.is_past_or_arm(self.dialler.retry_at);
        match self.connection.phase {
            Phase::Closed if matches!(end, Some((_, true))) => LinkState::Closed,
            Phase::Closed if end.is_some() => LinkState::Suspended,
            Phase::Closed if self.troubles.standing().is_some() => LinkState::Down,
            Phase::Closed => LinkState::Idle,
            Phase::Open | Phase::Leaving => LinkState::Connected,
            _ => LinkState::Connecting,
        }
    }
}

impl Protocol for Engine {
    fn limit_links(&mut self, _: usize) {}

    #[cfg(heap)]
    fn links(&self) -> usize {
        1
    }

    fn advance(&mut self, now: Instant) {
        if self.closed {
            return;
        }
        (self.timer, self.again) = (Timer::new(now), false);
        self.troubles.begin_turn(now);
        self.collect();
        self.resolve();
        match self.plan() {
            LinkState::Closed => self.close(),
            link => self.announce(link),
        }
    }

    fn timer(&mut self) -> &mut Timer {
        &mut self.timer
    }

    fn rest(&mut self, waker: &Waker) -> Rest {
        if self.closed {
            Rest::Finished
        } else if self.again || !self.shared.listen(WakeReasons::OPENED, waker, &mut self.timer) {
            Rest::Busy
        } else {
            Rest::Idle
        }
    }

    fn next_peer(&mut self, _: usize) -> Option<(&str, u16)> {
        if !mem::take(&mut self.may_connect) {
            return None;
        }
        self.connection = Connection::connecting(self.timer.now + self.shared.config.connect_timeout);
        self.is_connecting = true;
        self.shared.config.broker(self.dialler.broker)
    }

    fn opened(&mut self, _: usize) {
        self.connection.enter(Phase::Greeting);
    }

    fn next_write(&mut self, _: usize, out: &mut Outgoing) -> bool {
        let mut out = out.split().0;
        self.write(&mut out);
        self.connection.writing = out.len() > 0;
        self.connection.writing
    }

    fn written(&mut self, _: usize, out: &mut Outgoing) {
        out.give_back();
        self.connection.written(self.timer.now);
    }

    fn awaits_reply(&self, _: usize) -> bool {
        // Only a stream that takes turns asks.
        self.connection.takes_turns.set(true);
        self.half_written.is_none() && (self.expects_answer() || self.connection.awaits_reply())
    }

    fn received(&mut self, _: usize, input: &mut &[u8]) -> Result<(), Cause> {
        self.connection.heard(self.timer.now);
        while let Some(event) = self.connection.replies.next(input)? {
            self.take_event(event)?;
        }
        Ok(())
    }

    fn hangup(&mut self, _: usize) -> Option<Hangup> {
        self.connection.ending
    }

    fn closed(&mut self, _: usize, how: Hangup, out: &mut Outgoing) {
        out.give_back();
        self.link_ended(how);
        // Whether to connect again is for the next turn to say.
        self.may_connect = false;
    }
}
