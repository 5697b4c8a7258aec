//! Publisher confirms: what has become of each entry since it was first sent, and whether the next may go.
//!
//! When the broker will not take a message, it closes the channel. It does not say which message that was, and it sends
//! no more confirms. So a message is sent *alone*, with nothing else in flight, whenever it may be such a message:
//!
//! - the broker has not been seen to accept its exchange and user id;
//! - it was one of several in flight when the broker closed the channel;
//! - it probes a destination that was refused.
//!
//! If the channel closes while a message is alone, that message is the one that the broker refuses.

use core::mem;

use super::refused::DestinationState;
use super::routes::ProvenRoutes;
use crate::Cause;
use crate::amqp::entry::{Kind, Prefix};
use crate::amqp::{Outcome, Reason};
use crate::common::storage::Table;

/// What is known of one entry.
#[derive(Clone, Copy, Default)]
pub(in crate::amqp) struct Slot {
    /// The low bits of the entry's delivery tag. An entry that has none has that of the last message before it.
    tag: u32,
    route: u16,
    /// An attempt has ended in a way that leaves open whether the broker took the entry.
    pub(super) maybe_written: bool,
    pub(super) state: EntryState,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum EntryState {
    #[default]
    Unsent,
    AwaitingConfirm,
    AwaitingDeclareOk,
    /// The broker has refused the message, though not for its content.
    Refused(Reason),
    /// The message was not sent, because its destination is refused.
    Withheld,
    Ended(Outcome),
}

impl EntryState {
    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::AwaitingConfirm | Self::AwaitingDeclareOk)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Admission {
    Send,
    /// The entry is passed over: it has its answer from an earlier attempt, or is withheld.
    Skip,
    /// Neither this entry nor a later one can go yet.
    Wait,
}

/// A ring with a slot for each of the oldest entries. Indexes and counts start from the oldest entry.
pub(super) struct OutstandingConfirms {
    slots: Table<Slot>,
    /// The place in `slots` of the oldest entry.
    head: usize,
    /// How many entries have a slot.
    len: usize,
    /// The number of the oldest entry. Entries are numbered in order, and keep their numbers while in the queue.
    first_number: u32,
    /// How many entries have been sent or skipped on this channel.
    admitted: usize,
    in_flight: usize,
    /// The entry in flight must stay alone.
    is_alone: bool,
    /// How many entries may be the one over which the broker closed the channel.
    suspects: usize,
    /// How many entries it takes to include every refused one. Later entries may have the same destination, so they
    /// wait until those have left.
    through_refused: usize,
    /// The most that may be in flight. It grows by one with each answer.
    in_flight_limit: usize,
    /// The delivery tag of the last message that was sent on this channel.
    last_tag: u64,
    routes: ProvenRoutes,
}

impl OutstandingConfirms {
    pub fn new(mut slots: Table<Slot>, max_in_flight: u16, routes: Table<u8>) -> Self {
        while slots.len() < max_in_flight.into() && slots.push(Slot::default()).is_some() {}
        Self {
            slots,
            head: 0,
            len: 0,
            first_number: 0,
            admitted: 0,
            in_flight: 0,
            is_alone: false,
            suspects: 0,
            through_refused: 0,
            in_flight_limit: usize::MAX,
            last_tag: 0,
            routes: ProvenRoutes::new(routes),
        }
    }

    pub fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn max_in_flight(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn admitted(&self) -> usize {
        self.admitted
    }

    /// The number of the entry that was admitted last.
    pub fn newest_number(&self) -> u32 {
        self.first_number.wrapping_add(self.admitted as u32).wrapping_sub(1)
    }

    /// Whether over a quarter of the slots can be filled. Writing after each confirm would cost a system call for each.
    pub fn is_worth_a_write(&self) -> bool {
        !(self.is_alone && self.has_in_flight()) && self.slots.len() - self.admitted > self.slots.len() / 4
    }

    /// Whether the next entry has been admitted on an earlier channel.
    pub fn was_next_admitted_before(&self) -> bool {
        self.admitted < self.len
    }

    /// Decides on the next entry. Unless it has to wait, it is *admitted*, and the next call is for the one after it.
    pub fn admit(&mut self, prefix: &Prefix, destination: DestinationState) -> Admission {
        let goes_alone = match prefix.kind {
            Kind::Confirmed => {
                !self.routes.contains(prefix.route)
                    || self.admitted < self.suspects
                    || destination == DestinationState::Probing
            }
            Kind::Transacted => false,
            Kind::Declaration => true,
        };
        let is_withheld = destination == DestinationState::Refused;
        let needs_answers = goes_alone || self.is_alone || self.in_flight >= self.in_flight_limit;
        let follows_refused = (1..=self.admitted).contains(&self.through_refused);
        if needs_answers && self.has_in_flight() && !is_withheld || follows_refused || self.admitted == self.slots.len()
        {
            return Admission::Wait;
        }
        let new = Slot { maybe_written: prefix.maybe_written, ..Slot::default() };
        let mut slot = self.get(self.admitted).map_or(new, |slot| *slot);
        if slot.state == EntryState::Unsent && is_withheld {
            slot.state = EntryState::Withheld;
        }
        let sends = slot.state == EntryState::Unsent;
        if sends {
            slot.state = match prefix.kind {
                Kind::Confirmed => EntryState::AwaitingConfirm,
                Kind::Declaration => EntryState::AwaitingDeclareOk,
                // The commit answers for a transaction's messages, so their pages can be freed at once.
                Kind::Transacted => EntryState::Ended(Outcome::Confirmed { may_repeat: false }),
            };
            self.last_tag += u64::from(prefix.kind == Kind::Confirmed);
            self.in_flight += usize::from(prefix.kind != Kind::Transacted);
            self.is_alone = goes_alone;
        }
        self.admitted += 1;
        self.len = self.len.max(self.admitted);
        let tag = self.last_tag as u32;
        if let Some(place) = self.get(self.admitted - 1) {
            *place = Slot { tag, route: prefix.route, ..slot };
        }
        if sends { Admission::Send } else { Admission::Skip }
    }

    /// Takes in an ack or a nack. With `multiple`, it is also for every earlier delivery tag.
    pub fn confirm(&mut self, tag: u64, multiple: bool, is_ack: bool) -> Result<(), Cause> {
        let tag = if multiple && tag == 0 { self.last_tag } else { tag };
        // Slots keep only the low bits of tags, so tags are compared by their age: how far they are behind the last.
        let age = self.last_tag.checked_sub(tag).ok_or(Cause::Malformed)?;
        let last = self.last_tag as u32;
        let age_of = |slot: &Slot| u64::from(last.wrapping_sub(slot.tag));
        // Tags rise by at most one from slot to slot, so the slot with this tag cannot come before `earliest`.
        let Some(earliest) = self.get(0).and_then(|oldest| age_of(oldest).checked_sub(age)) else { return Ok(()) };
        let first = if multiple { 0 } else { earliest.min(u16::MAX.into()) as usize };
        for index in first..self.admitted {
            let Some(&mut slot) = self.get(index).filter(|slot| age_of(slot) >= age) else { break };
            if slot.state == EntryState::AwaitingConfirm && (multiple || age_of(&slot) == age) {
                let state = match is_ack {
                    true => EntryState::Ended(Outcome::Confirmed { may_repeat: slot.maybe_written }),
                    false => EntryState::Refused(Reason::Rejected),
                };
                self.answer(index, state, true);
            }
        }
        Ok(())
    }

    /// Takes in the return of the entry with this number. The ack that follows a return is then ignored.
    pub fn returned(&mut self, number: u32, reason: Reason) -> Result<(), Cause> {
        let index = number.wrapping_sub(self.first_number) as usize;
        let slot = self.get(index).filter(|slot| slot.state == EntryState::AwaitingConfirm).ok_or(Cause::Malformed)?;
        let outcome = if slot.maybe_written { Outcome::Unknown(reason.into()) } else { Outcome::Returned(reason) };
        self.answer(index, EntryState::Ended(outcome), true);
        Ok(())
    }

    pub fn declared(&mut self) -> Result<(), Cause> {
        let declaration = self.only_in_flight().filter(|(_, slot)| slot.state == EntryState::AwaitingDeclareOk);
        let (index, _) = declaration.ok_or(Cause::Malformed)?;
        self.answer(index, EntryState::Ended(Outcome::Confirmed { may_repeat: false }), false);
        Ok(())
    }

    /// The broker has closed the channel or the connection. An entry that was alone gets the blame if the close is
    /// certainly `about_entry`, or if an earlier attempt of that entry ended without an answer too.
    pub fn closed_by_broker(&mut self, reason: Reason, about_entry: bool) {
        match self.only_in_flight() {
            Some((index, slot)) if about_entry || slot.maybe_written => {
                let state = match slot.state {
                    EntryState::AwaitingConfirm if !reason.is_inherent() => EntryState::Refused(reason),
                    _ => EntryState::Ended(Outcome::failed(reason.into(), slot.maybe_written && !reason.is_inherent())),
                };
                self.answer(index, state, false);
                self.suspects = 0;
            }
            _ => self.suspects = self.suspects.max(self.admitted),
        }
        self.abandon_in_flight();
    }

    pub fn connection_ended(&mut self) {
        self.abandon_in_flight();
        // A broker that has restarted may have lost exchanges.
        self.routes.clear();
    }

    /// Starts again from the oldest entry, for a new channel.
    pub fn rewind(&mut self) {
        self.admitted = 0;
        self.last_tag = 0;
    }

    /// Sends few messages at first. A queue that was full may have little room, and each nack can cause a repeat.
    pub fn slow_start(&mut self) {
        self.in_flight_limit = 1;
    }

    /// The slot of the oldest entry, or a blank one if that entry has never been admitted.
    pub fn oldest(&mut self) -> Slot {
        self.get(0).map_or_else(Slot::default, |slot| *slot)
    }

    /// Forgets the oldest entry, which need not have been admitted.
    pub fn remove_oldest(&mut self) {
        self.head = if self.head + 1 < self.slots.len() { self.head + 1 } else { 0 };
        self.first_number = self.first_number.wrapping_add(1);
        for count in [&mut self.len, &mut self.admitted, &mut self.suspects, &mut self.through_refused] {
            *count = count.saturating_sub(1);
        }
    }

    /// No more answers will come on this channel, so the entries in flight have to be sent again.
    fn abandon_in_flight(&mut self) {
        for index in 0..self.admitted {
            if let Some(slot) = self.get(index).filter(|slot| slot.state.is_in_flight()) {
                slot.state = EntryState::Unsent;
                slot.maybe_written = true;
            }
        }
        self.in_flight = 0;
    }

    /// The index and the slot of the entry in flight, if there is exactly one.
    fn only_in_flight(&mut self) -> Option<(usize, Slot)> {
        if self.in_flight != 1 {
            return None;
        }
        (0..self.admitted).rev().find_map(|index| Some((index, *self.get(index).filter(|it| it.state.is_in_flight())?)))
    }

    /// Records the broker's answer for an entry in flight.
    fn answer(&mut self, index: usize, state: EntryState, proves_route: bool) {
        let Some(slot) = self.get(index) else { return };
        let was_message = mem::replace(&mut slot.state, state) == EntryState::AwaitingConfirm;
        let route = slot.route;
        if let EntryState::Refused(reason) = state {
            // A queue that fails may have stored the message, and so may any other queue that it was routed to.
            slot.maybe_written |= reason.may_pass();
            self.through_refused = self.through_refused.max(index + 1);
        }
        if was_message {
            self.routes.set(route, proves_route);
        }
        self.in_flight_limit = self.in_flight_limit.saturating_add(1);
        self.in_flight -= 1;
    }

    fn get(&mut self, index: usize) -> Option<&mut Slot> {
        if index >= self.len {
            return None;
        }
        let place = self.head + index;
        let place = place.checked_sub(self.slots.len()).unwrap_or(place);
        self.slots.get_mut(place)
    }
}
