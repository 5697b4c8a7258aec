//! How far a spool's entries are settled.
//!
//! A refused message stays in the spool, and gives up its pages. Its destination gets a *lane*, which is *held* until
//! the next attempt: the reader passes over its messages, and other entries go on. All other entries form the main lane.
//!
//! Each lane is settled in order, so one ordinal says how far. An answer for a later message of a held lane is
//! therefore forgotten, and that message goes again.

use super::refused::{DestinationState, RefusedDestinations};
use crate::Bytes;
use crate::amqp::destination::Destination;
use crate::amqp::entry::{Entry, Kind};
use crate::common::ledger::Tracked;
use crate::common::spool::{ControlWriter, Ordinal, take_number};

/// If more destinations than this are refused, the main lane is held too.
const MAX_LANES: usize = 8;

#[derive(Clone, Copy)]
struct Lane {
    /// The destination's hash. It means nothing for the main lane.
    key: u32,
    /// The lane's entries before this are settled.
    next: Ordinal,
    is_held: bool,
}

pub(super) struct Lanes {
    main: Lane,
    /// None of these is ahead of the main lane.
    others: heapless::Vec<Lane, MAX_LANES, u8>,
    /// An entry before this that is read back may have reached a queue already.
    repeats_until: Ordinal,
    /// How many entries have been settled since the spooler last looked.
    pub settled: u32,
    /// The receipts of the entries that have been left in the spool since then.
    pub left_receipts: Tracked,
    /// Since then, a message has met a lasting refusal.
    pub has_new_refusal: bool,
}

impl Lanes {
    /// Lanes in which no entry from `floor` on is settled.
    pub fn new(floor: Ordinal) -> Self {
        Self {
            main: Lane { key: 0, next: floor, is_held: false },
            others: heapless::Vec::new(),
            repeats_until: floor,
            settled: 0,
            left_receipts: Tracked::default(),
            has_new_refusal: false,
        }
    }

    /// Takes in what [`Self::write`] has put in a state, for a log that ends at `stored`. Gives whether it makes sense.
    pub fn restore(&mut self, mut state: Bytes<'_>, stored: Ordinal) -> bool {
        let floor = self.main.next;
        let within = |ordinal: u32, end: Ordinal| floor + (Ordinal(ordinal) - floor).min(end - floor);
        let (main, count) = (take_number(&mut state, 4), usize::from(state.next_byte()));
        let is_valid = count <= MAX_LANES && state.len() == 8 * count;
        if is_valid {
            self.main.next = within(main, stored);
            for _ in 0..count {
                let (key, next) = (take_number(&mut state, 4), take_number(&mut state, 4));
                _ = self.others.push(Lane { key, next: within(next, self.main.next), is_held: false });
            }
        }
        is_valid
    }

    pub fn write(&self, control: &mut ControlWriter) {
        control.number(self.main.next.0, 4);
        control.number(self.others.len() as u32, 1);
        self.others.iter().for_each(|lane| control.words(&[lane.key, lane.next.0]));
    }

    /// Every entry before this is settled.
    pub fn floor(&self) -> Ordinal {
        self.others.iter().map(|lane| lane.next).fold(self.main.next, Ordinal::min)
    }

    /// Every entry before this is settled or held.
    pub fn first_wanted(&self) -> Ordinal {
        self.others.iter().filter(|lane| !lane.is_held).map(|lane| lane.next).fold(self.main.next, Ordinal::min)
    }

    /// Where the main lane is.
    pub fn main_next(&self) -> Ordinal {
        self.main.next
    }

    /// Whether nothing may be read or sent until the next attempt.
    pub fn are_all_held(&self) -> bool {
        self.main.is_held
    }

    pub fn is_held(&self, entry: Entry<'_>) -> bool {
        self.of(entry).is_held
    }

    pub fn is_settled(&self, entry: Entry<'_>, ordinal: Ordinal) -> bool {
        ordinal < self.of(entry).next
    }

    pub fn may_repeat(&self, ordinal: Ordinal) -> bool {
        ordinal < self.repeats_until
    }

    /// The entries before `end` may have reached a queue.
    pub fn flag_repeats(&mut self, end: Ordinal) {
        self.repeats_until = self.repeats_until.max(end);
    }

    /// Every entry before `end` is settled, unless its lane is held. A lane that has caught up joins the main lane.
    pub fn advance(&mut self, end: Ordinal) {
        for lane in self.others.iter_mut().chain([&mut self.main]).filter(|lane| !lane.is_held) {
            lane.next = lane.next.max(end);
        }
        self.others.retain(|lane| lane.is_held || lane.next < self.main.next);
        self.flag_repeats(self.floor());
    }

    /// Leaves the oldest entry of the queue in the spool, and holds its lane.
    pub fn hold(&mut self, entry: Entry<'_>, maybe_written: bool) {
        let Some(ordinal) = entry.prefix.ordinal() else { return };
        if maybe_written {
            self.flag_repeats(ordinal + 1);
        }
        if self.is_held(entry) {
            return;
        }
        self.advance(ordinal);
        let key = Destination::of(entry).hash();
        match self.others.iter_mut().find(|lane| lane.key == key) {
            Some(lane) => lane.is_held = true,
            None => self.main.is_held = self.others.push(Lane { key, next: ordinal, is_held: true }).is_err(),
        }
    }

    /// Lets go of the lanes that are due for another attempt.
    pub fn release(&mut self, refused: &RefusedDestinations) {
        self.main.is_held = false;
        self.others.iter_mut().for_each(|lane| lane.is_held = refused.state(lane.key) == DestinationState::Refused);
    }

    fn of(&self, entry: Entry<'_>) -> &Lane {
        if self.others.is_empty() || entry.prefix.kind != Kind::Confirmed {
            return &self.main;
        }
        let key = Destination::of(entry).hash();
        self.others.iter().find(|lane| lane.key == key).unwrap_or(&self.main)
    }
}
