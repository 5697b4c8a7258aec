//! What must happen once the faults stop. A link's lasting limits do not stop.

use crate::{
    application::{Application, Manner},
    dice::Dice,
    message::Message,
    run::Run,
};
use batchling::Outcome;
use std::{rc::Rc, time::Duration};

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
        // A smaller pool has no page to set aside.
        if app.setup.topics > 1 && app.setup.capacity.pages >= 10 && app.setup.persists() && dice.one_in(4) {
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
        let Some((place, _)) = sent.expect("a send waits although its topic holds nothing") else { return };
        self.wait_until("a new record has its outcome", || self.app.journal().entries[place].ending.is_some());
        self.pass(Duration::ZERO);
        let outcome = self.app.journal().outcome(place);
        assert!(!expected || matches!(outcome, Outcome::Delivered(_)), "a healthy cluster gave {outcome:?}");
    }

    /// Fills the pool with records for a topic that is refused. Those for another must still be delivered.
    fn refuse_a_neighbour(&mut self, dice: &mut Dice) {
        let (app, what) = (Rc::clone(&self.app), self.refuse_topic(0, dice));
        app.note(format_args!("NEIGHBOUR {what}"));
        let size = (app.producer.pool_usage().capacity / dice.pick(&[3, 8, 20])).clamp(4, app.setup.largest_value());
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
