//! Steps that lead up to narrow races, which independent random faults almost never reach.

use crate::{
    application::Manner,
    dice::Dice,
    message::Message,
    run::Run,
    setup::{MAX_PARTITIONS, TOPICS},
};
use batchling_testkit::{ApiKey, Fault, ResponseError};
use embassy_futures::poll_once;
use std::time::Duration;

impl Run {
    /// Nearly fills the pool before the first metadata, and has sends interrupt the runner as it takes that in.
    /// Routing the backlog to many partitions then runs out of pages, while newer records are already in theirs.
    pub fn race_first_metadata(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with the first metadata"));
        self.grow_topic(0, MAX_PARTITIONS);
        let (setup, millisecond) = (&self.app.setup, Duration::from_millis(1));
        let (page, capacity) = (setup.capacity.page_size, self.app.producer.pool_usage().capacity);
        let size = (page / dice.pick(&[2, 4, 8])).min(setup.largest_value());
        let backlog = (capacity * dice.pick(&[7, 8]) / 8).saturating_sub(page * dice.scaled(1, 6));
        _ = (0..200).all(|_| {
            self.app.producer.pool_usage().used < backlog
                && self.send_now(Message::plain(self.next_id(), 0, size, setup))
        });
        let left = std::mem::take(&mut self.app.interrupts.borrow_mut().left);
        let is_asked = || self.cluster.requests().iter().any(|request| request.api == ApiKey::Metadata);
        _ = (0..500).any(|_| {
            self.pass(millisecond);
            is_asked()
        });
        self.pass(setup.latency - millisecond);
        self.app.interrupts.borrow_mut().at_every_other_lock = 40;
        self.pass(millisecond);
        self.app.interrupts.borrow_mut().left = left;
    }

    /// Appends several batches, loses their replies, and restarts the brokers.
    pub fn race_restart(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with a restart"));
        self.warm_up();
        self.fill_window(dice);
        self.simulation.cut_connections();
        self.pass(dice.millis(0, 20) + self.app.setup.latency - Duration::from_millis(1));
        (1..=self.app.setup.brokers).for_each(|broker| self.cluster.restart_broker(broker));
    }

    /// Has a broker that forgot the producer take a batch behind one that is in doubt. A day later it forgets again.
    pub fn race_overtaking(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with a later batch"));
        self.warm_up();
        self.forget_producers();
        let error = dice.pick(&[ResponseError::RequestTimedOut, ResponseError::NotEnoughReplicas]);
        self.cluster.inject(Fault::error(error).topic(TOPICS[0]).partition(0));
        self.fill_window(dice);
        self.suspend(Duration::from_secs(5));
        self.sleep_for_a_day();
    }

    /// A recent success lets the first partition have several batches in flight.
    fn warm_up(&mut self) {
        self.heal();
        self.resume();
        self.send_to_first_partition();
        self.simulation.block_on(self.app.flush(Duration::from_secs(30)));
    }

    fn fill_window(&self, dice: &mut Dice) {
        for _ in 0..2 + dice.below(4) {
            self.send_to_first_partition();
            _ = poll_once(self.app.flush(Duration::MAX));
            self.pass(Duration::ZERO);
        }
    }

    fn send_to_first_partition(&self) {
        self.send_now(Message { partition: Some(0), ..Message::plain(self.next_id(), 0, 4, &self.app.setup) });
    }

    pub fn next_id(&self) -> u32 {
        self.app.journal().next_id()
    }

    /// Gives whether the record was accepted.
    pub fn send_now(&self, message: Message) -> bool {
        poll_once(self.app.send(message, false, Manner::AtOnce)).map(|sent| sent.is_some()) == true.into()
    }
}
