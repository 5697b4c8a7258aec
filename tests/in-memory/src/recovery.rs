//! What must happen once the faults stop. A link's lasting limits do not stop.

use crate::{
    application::{Application, Manner},
    dice::Dice,
    link::LEAST_SPEED,
    message::Message,
    run::Run,
};
use batchling::{Acks, Error, Outcome};
use embassy_futures::poll_once;
use std::{iter, rc::Rc, time::Duration};

/// Several times the longest back-off of any setting.
pub const RECOVERY: Duration = Duration::from_secs(3600);

impl Run {
    /// Everything must finish unaided, new records must get through, and all must fall quiet.
    pub fn recover(&mut self, dice: &mut Dice) {
        self.heal();
        let app = Rc::clone(&self.app);
        if !app.setup.link.is_limited() {
            self.simulation.set_latency(Duration::from_millis(1));
            self.simulation.set_send_buffer(1 << 20);
        }
        if self.suspended.is_some() {
            self.resume();
        }
        app.interrupts.borrow_mut().left = 0;
        self.drain();
        for _ in 0..3 {
            self.deliver(Message { partition: None, ..app.message(dice) });
        }
        if app.setup.timeout.is_some() && dice.one_in(8) {
            self.outlast_the_timeout();
        }
        if app.setup.persists() && dice.one_in(8) {
            self.queue_behind_a_waiter();
        }
        if app.setup.persists() && app.setup.acks != Acks::None && dice.one_in(8) {
            self.outlast_a_refusal(dice.fork());
        }
        // A smaller memory has no page or no slot to set aside.
        let can_share = app.setup.capacity.pages >= 10 && app.setup.capacity.partitions >= 2;
        if app.setup.topics > 1 && can_share && app.setup.persists() && dice.one_in(4) {
            self.refuse_a_neighbour(dice);
        }
        assert_eq!(app.producer.pool_usage().used, 0, "pages have leaked");

        // A request for metadata may still be on its way, perhaps to a dead connection.
        self.pass(RECOVERY);
        let before = self.simulation.stats();
        self.pass(RECOVERY);
        assert_eq!((before.pending_timers, self.simulation.stats()), (0, before), "an idle producer is not quiet");
    }

    fn drain(&self) {
        self.wait_until("every task has finished", || self.app.tasks.borrow().is_empty());
        self.wait_until("every record has its outcome", || self.app.journal().is_settled());
        self.pass(Duration::ZERO);
        assert!(self.simulation.block_on(self.app.flush(Duration::ZERO)), "nothing is left to flush");
    }

    fn deliver(&self, message: Message) {
        let expected = !self.is_bad(&message) && self.app.setup.persists();
        let sent = self.simulation.run_for(Duration::ZERO, self.app.send(message, false, Manner::Patiently));
        assert!(sent.is_some(), "a send waits although its topic holds nothing: {:?}", self.app.producer.pool_usage());
        let Some((place, _)) = sent.flatten() else { return };
        self.wait_until("a new record has its outcome", || self.app.journal().entries[place].ending.is_some());
        self.pass(Duration::ZERO);
        let outcome = self.app.journal().outcome(place);
        assert!(!expected || matches!(outcome, Outcome::Delivered(_)), "a healthy cluster gave {outcome:?}");
    }

    /// Fills the pool with records for a topic that is refused. Those for another must still be delivered.
    fn refuse_a_neighbour(&mut self, dice: &mut Dice) {
        let (app, what) = (Rc::clone(&self.app), self.refuse_topic(0, dice.one_in(2)));
        app.note(format_args!("NEIGHBOUR {what}"));
        let size = self.part_of_pool(dice.pick(&[3, 8, 20]));
        let message = || Message::plain(self.next_id(), 0, size, &app.setup);
        _ = (0..60).all(|_| self.send_now(message()));
        let waiter = message();
        self.spawn("send", async move |app| _ = app.send(waiter, false, Manner::Patiently).await);
        for _ in 0..2 {
            self.pass(dice.millis(0, 5000));
            self.deliver(Message::plain(self.next_id(), 1, 4, &app.setup));
        }
        self.heal();
        self.drain();
    }

    /// Slows the link, so that one record may need longer than a request's timeout.
    fn outlast_the_timeout(&mut self) {
        self.app.note(format_args!("SLOW uplink of {LEAST_SPEED} B/s"));
        self.simulation.set_uplink(LEAST_SPEED as u64);
        self.deliver(self.for_first_partition(self.part_of_pool(3).min(4 * LEAST_SPEED)));
        self.heal();
    }

    /// Fills the pool in an outage. While a large record waits for room, a later send must not take what is left.
    fn queue_behind_a_waiter(&mut self) {
        self.app.note(format_args!("OUTAGE with a waiting send"));
        self.simulation.go_offline();
        self.simulation.cut_connections();
        let message = || self.for_first_partition(self.part_of_pool(4));
        _ = (0..8).all(|_| self.send_now(message()));
        let waiter = message();
        self.spawn("send", async move |app| _ = app.send(waiter, false, Manner::Patiently).await);
        self.pass(Duration::from_secs(1));
        if !self.app.tasks.borrow().is_empty() {
            let later = self.app.send(self.for_first_partition(4), false, Manner::Patiently);
            assert!(poll_once(later).is_pending(), "a send took the room that an earlier one waits for");
        }
        self.heal();
        self.drain();
    }

    /// The length of a value that takes one of so many `parts` of the pool, as far as the link carries that.
    fn part_of_pool(&self, parts: usize) -> usize {
        (self.app.producer.pool_usage().capacity / parts).clamp(4, self.app.setup.largest_value())
    }

    /// Refuses writes for a moment. That must end a wait, and must end none once it is over.
    fn outlast_a_refusal(&mut self, mut dice: Dice) {
        let (app, minute) = (Rc::clone(&self.app), Duration::from_secs(60));
        self.deliver(self.for_first_partition(4));
        // Replies that a fault has held back arrive first.
        self.pass(minute);
        app.note(format_args!("PASSING {}", self.refuse_topic(0, true)));
        let send = || self.simulation.block_on(app.send(self.for_first_partition(4), true, Manner::AtOnce));
        if let (Some((_, Some(mut first))), Some((_, Some(mut second))), Some((place, Some(third)))) =
            (send(), send(), send())
        {
            let result = self.simulation.block_on(first.within(RECOVERY));
            assert!(matches!(result, Err(Error::Kept(_))), "a wait for a refused record ended with {result:?}");
            self.heal();
            self.simulation.go_offline();
            self.simulation.cut_connections();
            self.pass(minute);
            self.spawn("receipt", async move |app| app.await_receipt(place, third, &mut dice).await);
            self.simulation.block_on(app.flush(Duration::from_secs(1)));
            self.heal();
            let mut results = iter::repeat_with(|| self.simulation.block_on(&mut first)).take(2);
            if results.any(|result| result.is_ok()) {
                let result = self.simulation.block_on(&mut second);
                assert!(!matches!(result, Err(Error::Kept(_))), "a refusal ended a wait after a later success");
            }
        }
        self.heal();
        self.drain();
    }

    /// A slow link may take long, but some record must get its outcome in each [`RECOVERY`].
    fn wait_until(&self, goal: &str, reached: impl Fn() -> bool) {
        let Application { tasks, producer, clock, .. } = &*self.app;
        let (mut pause, mut progress) = (Duration::from_millis(1), (self.app.journal().settled, clock.elapsed()));
        while !reached() {
            let settled = self.app.journal().settled;
            if settled > progress.0 {
                progress = (settled, clock.elapsed());
            }
            let is_stuck = clock.elapsed() > progress.1 + RECOVERY;
            assert!(!is_stuck, "not true: {goal}; {tasks:?}, {producer:?}, {:?}", producer.trouble());
            self.pass(pause);
            pause = (2 * pause).min(RECOVERY / 4);
        }
    }
}
