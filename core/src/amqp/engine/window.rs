//! What has become of each entry since it was first sent, and which may go next.
//!
//! A message that the broker will not take closes the channel, without saying which it was, and ends all confirms. So a
//! message goes alone whenever it may be that one: while its exchange and user id have not been seen to work, and when
//! it was among several in flight at such a close. One that closes the channel while alone is refused.

use super::holds::Clearance;
use crate::Cause;
use crate::amqp::entry::{Kind, Prefix};
use crate::amqp::{Outcome, Reason};
use crate::common::storage::Table;

const ROUTE_BYTES: usize = if cfg!(heap) { 512 } else { 8 };

#[derive(Clone, Copy, Default)]
pub(in crate::amqp) struct Slot {
    /// The low bits of its delivery tag or, if it has none, of the last before it.
    tag: u32,
    route: u16,
    /// An attempt ended in a way that leaves open whether the broker took it.
    pub(super) maybe_written: bool,
    pub(super) fate: Fate,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Unsent,
    Published,
    /// A declaration awaits its answer.
    Asked,
    /// The broker has refused it, though not for its content.
    Refused(Reason),
    /// It was not sent, because its destination is refused.
    Held,
    Ended(Outcome),
}

pub(super) enum Admission {
    Send,
    /// It has its answer from an earlier attempt, or is held.
    Skip,
    Wait,
}

/// A ring with a slot for each of the outbox's oldest entries.
pub(super) struct Window {
    slots: Table<Slot>,
    head: usize,
    len: usize,
    /// The number of the oldest entry. Entries are numbered in order, and keep their numbers while in the outbox.
    first_number: u32,
    /// How many have had their turn on this channel.
    passed: usize,
    in_flight: usize,
    /// The one in flight must stay alone.
    solo: bool,
    /// How many of the oldest were in flight when the broker objected to one.
    suspects: usize,
    /// How many of the oldest it takes to include every refused one. Later ones wait until those have left, since they
    /// may have the same destination.
    through_refused: usize,
    /// The most that may be in flight. It grows by one with each answer.
    ramp: usize,
    last_tag: u64,
    /// A bit for each hash of a route that has worked. A collision costs only a repeat or a less certain outcome.
    proven: [u8; ROUTE_BYTES],
}

impl Window {
    pub fn new(mut slots: Table<Slot>, limit: u16) -> Self {
        while slots.len() < limit.into() && slots.push(Slot::default()).is_some() {}
        let proven = [0; _];
        Self {
            slots,
            head: 0,
            len: 0,
            first_number: 0,
            passed: 0,
            in_flight: 0,
            solo: false,
            suspects: 0,
            through_refused: 0,
            ramp: usize::MAX,
            last_tag: 0,
            proven,
        }
    }

    pub fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn passed(&self) -> usize {
        self.passed
    }

    /// The number of the entry that was last admitted.
    pub fn current_number(&self) -> u32 {
        self.first_number.wrapping_add(self.passed as u32).wrapping_sub(1)
    }

    /// Whether enough may go to be worth a write. Topping up after each confirm would cost a system call for each.
    pub fn invites_write(&self) -> bool {
        !(self.solo && self.has_in_flight()) && self.slots.len() - self.passed > self.slots.len() / 4
    }

    /// Whether the next entry has had a turn before.
    pub fn is_repeating(&self) -> bool {
        self.passed < self.len
    }

    /// Decides on the next entry. Unless it is to wait, it has had its turn.
    pub fn admit(&mut self, prefix: &Prefix, clearance: Clearance) -> Admission {
        let (byte, bit) = route_bit(prefix.route);
        let solo = match prefix.kind {
            Kind::Confirmed => {
                self.proven[byte] & bit == 0 || self.passed < self.suspects || clearance == Clearance::Probe
            }
            Kind::Transacted => false,
            Kind::Declaration => true,
        };
        let is_held = clearance == Clearance::Held;
        let must_wait = self.has_in_flight() && !is_held && (solo || self.solo || self.in_flight >= self.ramp);
        if must_wait || self.passed == self.slots.len() || (1..=self.passed).contains(&self.through_refused) {
            return Admission::Wait;
        }
        let new = Slot { maybe_written: prefix.maybe_written, ..Slot::default() };
        let mut slot = self.get(self.passed).map_or(new, |slot| *slot);
        if slot.fate == Fate::Unsent && is_held {
            slot.fate = Fate::Held;
        }
        let admission = if slot.fate == Fate::Unsent { Admission::Send } else { Admission::Skip };
        if slot.fate == Fate::Unsent {
            slot.fate = match prefix.kind {
                Kind::Confirmed => Fate::Published,
                Kind::Declaration => Fate::Asked,
                // Its commit answers for it.
                Kind::Transacted => Fate::Ended(Outcome::Confirmed { may_repeat: false }),
            };
            self.last_tag += u64::from(prefix.kind == Kind::Confirmed);
            self.in_flight += usize::from(prefix.kind != Kind::Transacted);
            self.solo = solo;
        }
        self.passed += 1;
        self.len = self.len.max(self.passed);
        let tag = self.last_tag as u32;
        if let Some(place) = self.get(self.passed - 1) {
            *place = Slot { tag, route: prefix.route, ..slot };
        }
        admission
    }

    /// Takes in an ack or a nack.
    pub fn answer(&mut self, tag: u64, multiple: bool, accepted: bool) -> Result<(), Cause> {
        let tag = if multiple && tag == 0 { self.last_tag } else { tag };
        let (age, last) = (self.last_tag.checked_sub(tag).ok_or(Cause::Malformed)?, self.last_tag as u32);
        let age_of = |slot: &Slot| u64::from(last.wrapping_sub(slot.tag));
        // Tags rise by at most one from slot to slot, so this one's is at least so far in.
        let Some(nearest) = self.get(0).and_then(|oldest| age_of(oldest).checked_sub(age)) else { return Ok(()) };
        for index in if multiple { 0 } else { nearest.min(u16::MAX.into()) as usize }..self.passed {
            let Some(&mut slot) = self.get(index).filter(|slot| age_of(slot) >= age) else { break };
            if slot.fate == Fate::Published && (multiple || age_of(&slot) == age) {
                match accepted {
                    true => self.end(index, Fate::Ended(Outcome::Confirmed { may_repeat: slot.maybe_written }), true),
                    false => self.end(index, Fate::Refused(Reason::Rejected), true),
                }
            }
        }
        Ok(())
    }

    /// Takes in the return of the entry with this number. The ack that follows it will mean nothing.
    pub fn returned(&mut self, number: u32, reason: Reason) -> Result<(), Cause> {
        let index = number.wrapping_sub(self.first_number) as usize;
        let slot = self.get(index).filter(|slot| slot.fate == Fate::Published).ok_or(Cause::Malformed)?;
        let outcome = if slot.maybe_written { Outcome::Unknown(reason.into()) } else { Outcome::Returned(reason) };
        self.end(index, Fate::Ended(outcome), true);
        Ok(())
    }

    pub fn declared(&mut self) -> Result<(), Cause> {
        let index = self.lone().filter(|(_, slot)| slot.fate == Fate::Asked).ok_or(Cause::Malformed)?.0;
        self.end(index, Fate::Ended(Outcome::Confirmed { may_repeat: false }), false);
        Ok(())
    }

    /// The broker has objected to something in flight. Unless the objection is `specific` to what was sent, it takes a
    /// second one to blame an entry.
    pub fn objected(&mut self, reason: Reason, specific: bool) {
        match self.lone() {
            Some((index, slot)) if specific || slot.maybe_written => {
                let fate = match slot.fate {
                    Fate::Published if !reason.is_inherent() => Fate::Refused(reason),
                    _ => Fate::Ended(Outcome::failed(reason.into(), slot.maybe_written && !reason.is_inherent())),
                };
                self.end(index, fate, false);
                self.suspects = 0;
            }
            _ => self.suspects = self.suspects.max(self.passed),
        }
        self.interrupt();
    }

    /// No more answers will come on this channel.
    pub fn interrupt(&mut self) {
        for index in 0..self.passed {
            if let Some(slot) = self.get(index).filter(|slot| matches!(slot.fate, Fate::Published | Fate::Asked)) {
                (slot.fate, slot.maybe_written) = (Fate::Unsent, true);
            }
        }
        self.in_flight = 0;
    }

    /// Starts again from the oldest, for a new channel.
    pub fn rewind(&mut self) {
        (self.passed, self.last_tag) = (0, 0);
    }

    /// Sends few at first. A queue that has just made room may have little, and each rejection can make a repeat.
    pub fn slow_start(&mut self) {
        self.ramp = 1;
    }

    /// A broker that has restarted may have lost exchanges.
    pub fn forget_routes(&mut self) {
        self.proven = [0; _];
    }

    pub fn oldest(&mut self) -> Slot {
        self.get(0).map_or_else(Slot::default, |slot| *slot)
    }

    /// Forgets the oldest entry, which need not have been sent.
    pub fn remove_oldest(&mut self) {
        self.head = if self.head + 1 < self.slots.len() { self.head + 1 } else { 0 };
        self.first_number = self.first_number.wrapping_add(1);
        for count in [&mut self.len, &mut self.passed, &mut self.suspects, &mut self.through_refused] {
            *count = count.saturating_sub(1);
        }
    }

    /// The entry in flight, if there is exactly one.
    fn lone(&mut self) -> Option<(usize, Slot)> {
        (0..if self.in_flight == 1 { self.passed } else { 0 }).rev().find_map(|index| {
            Some((index, *self.get(index).filter(|slot| matches!(slot.fate, Fate::Published | Fate::Asked))?))
        })
    }

    fn end(&mut self, index: usize, fate: Fate, route_works: bool) {
        let Some(slot) = self.get(index) else { return };
        let (was, (byte, bit)) = (core::mem::replace(&mut slot.fate, fate), route_bit(slot.route));
        if let Fate::Refused(reason) = fate {
            // A queue that fails may have stored the message, and so may any other that it was routed to.
            slot.maybe_written |= reason.may_pass();
            self.through_refused = self.through_refused.max(index + 1);
        }
        self.ramp = self.ramp.saturating_add(1);
        if was == Fate::Published {
            self.proven[byte] = self.proven[byte] & !bit | if route_works { bit } else { 0 };
        }
        self.in_flight -= 1;
    }

    fn get(&mut self, index: usize) -> Option<&mut Slot> {
        let place = self.head + Some(index).filter(|&index| index < self.len)?;
        let place = place.checked_sub(self.slots.len()).unwrap_or(place);
        self.slots.get_mut(place)
    }
}

fn route_bit(route: u16) -> (usize, u8) {
    (usize::from(route / 8) % ROUTE_BYTES, 1 << (route % 8))
}
