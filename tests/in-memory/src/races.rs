//! Steps that lead up to narrow races, which independent random faults almost never reach.

use crate::{
    application::Manner,
    dice::Dice,
    message::Message,
    run::Run,
    setup::{MAX_PARTITIONS, TOPICS},
};
use batchling::Acks;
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

    /// Has a broker that forgot the producer take a batch behind one that is in doubt. A day later it may forget again.
    pub fn race_overtaking(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with a later batch"));
        self.warm_up();
        self.forget_producers();
        let error = dice.pick(&[ResponseError::RequestTimedOut, ResponseError::NotEnoughReplicas]);
        self.cluster.inject(Fault::error(error).topic(TOPICS[0]).partition(0));
        let sleeps = dice.one_in(2);
        if sleeps && dice.one_in(2) && self.app.journal().is_settled() {
            // The later batch's offset then leaves room for the first, so only its age speaks against a resend.
            self.append_foreign();
        }
        self.fill_window(dice);
        if sleeps {
            self.suspend(Duration::from_secs(5));
            self.sleep_for_a_day();
        }
    }

    /// Loses a batch of several records so often that it outgrows the requests. The broker may hold it, and may
    /// meanwhile forget the producer or begin to refuse one of the records.
    pub fn race_losses(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with repeated losses"));
        self.warm_up();
        if dice.one_in(2) {
            self.cluster.inject(Fault::disconnect().after_append());
        }
        self.cluster.inject(Fault::disconnect().times(3 + dice.below(3)));
        let size = self.app.setup.largest_value().min(100);
        for index in 0..6 {
            let message = self.for_first_partition(size);
            self.send_now(if index == 3 { message.without_key() } else { message });
        }
        _ = poll_once(self.app.flush(Duration::MAX));
        self.pass(2 * self.app.setup.latency);
        match dice.below(4) {
            0 | 1 if self.app.setup.harsh => self.forget_producers(),
            2 if self.app.setup.harsh => self.compact(0),
            _ => {}
        }
        self.simulation.block_on(self.app.flush(Duration::from_secs(120)));
    }

    /// Fills a large pool for one broker, often enough that requests grow as large as they may.
    pub fn race_full_requests(&mut self) {
        self.app.note(format_args!("RACE to the largest request"));
        self.lead_all_from_one_broker();
        for _ in 0..3 {
            _ = (0..240).all(|_| self.send_now(Message::plain(self.next_id(), 0, 10_000, &self.app.setup)));
            self.simulation.block_on(self.app.flush(Duration::from_secs(600)));
        }
    }

    /// Has a host put dozens of small requests in flight to one broker, and then lets a fault strike.
    pub fn race_wide_window(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with many requests in flight"));
        self.lead_all_from_one_broker();
        for _ in 0..3 {
            self.simulation.block_on(self.app.flush(Duration::from_secs(30)));
            for partition in (0..MAX_PARTITIONS as u32).cycle().take(8 + dice.below(40)) {
                self.send_now(Message { partition: Some(partition), ..self.for_first_partition(4) });
                _ = poll_once(self.app.flush(Duration::MAX));
                self.pass(Duration::ZERO);
            }
        }
        self.pass(self.app.setup.latency * dice.below(2) as u32);
        self.disturb(dice);
    }

    fn lead_all_from_one_broker(&mut self) {
        self.grow_topic(0, MAX_PARTITIONS);
        (0..MAX_PARTITIONS).for_each(|partition| self.cluster.set_leader(TOPICS[0], partition, 1));
    }

    /// Stalls the network within the framing of the next request. It stays so until the producer has ended.
    pub fn race_partial_write(&mut self, dice: &mut Dice) {
        self.app.note(format_args!("RACE with a partial write"));
        self.warm_up();
        // A compressed request is one write, all of which counts as given. Under acks=0 no request is counted.
        let setup = &self.app.setup;
        if self.app.journal().is_settled() && !setup.lz4 && setup.acks != Acks::None {
            self.damage.unsent_from = Some(self.app.journal().entries.len());
        }
        self.simulation.stall_after_sending(dice.below(60));
        self.fill_window(dice);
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
        self.send_now(self.for_first_partition(4));
    }

    pub fn for_first_partition(&self, len: usize) -> Message {
        Message { partition: Some(0), ..Message::plain(self.next_id(), 0, len, &self.app.setup) }
    }

    pub fn next_id(&self) -> u32 {
        self.app.journal().next_id()
    }

    /// Gives whether the record was accepted.
    pub fn send_now(&self, message: Message) -> bool {
        poll_once(self.app.send(message, false, Manner::AtOnce)).map(|sent| sent.is_some()) == true.into()
    }
}
