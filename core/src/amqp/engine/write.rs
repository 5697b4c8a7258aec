//! Filling the next write. Entries are copied into it, so their pages stay at hand for outcomes.

use super::Engine;
use super::connection::{ChannelState, Phase};
use super::holds::Clearance;
use super::window::Admission;
use crate::amqp::destination::Destination;
use crate::amqp::entry::{Entry, Kind};
use crate::amqp::wire::{Channel, methods, write_entry};
use crate::common::codec::Writer;

/// Enough for the methods that open a channel.
const METHODS_ROOM: usize = 32;

impl Engine {
    pub(super) fn write(&mut self, out: &mut Writer<'_>) {
        // Nothing may come between the frames of one message.
        if self.half_written.is_none() {
            self.connection.write_own(out, &self.shared.config);
            if self.connection.phase != Phase::Open {
                return;
            }
            self.write_channel_methods(out);
            if !self.window.invites_write() {
                return;
            }
        }
        let start = out.len();
        while self.write_run(out).is_some() {}
        if out.len() > start {
            self.backlog.measure(self.timer.now);
        }
    }

    fn write_channel_methods(&mut self, out: &mut Writer<'_>) {
        for channel in [Channel::Confirms, Channel::Transactions] {
            match (self.connection.channel(channel), channel) {
                (state @ ChannelState::Broken, _) => {
                    methods::accept_channel_close(out, channel);
                    *state = ChannelState::Closed;
                    if channel == Channel::Confirms {
                        self.rewind();
                    }
                }
                (ChannelState::Open, Channel::Transactions) => self.transaction.write_ending(&self.shared, out),
                _ => {}
            }
        }
    }

    /// Writes entries from the cursor on. Gives `None` unless it got to the end of their run.
    fn write_run(&mut self, out: &mut Writer<'_>) -> Option<()> {
        let may_begin = !self.connection.blocked && !self.winding_down && self.connection.phase == Phase::Open;
        let Some(mut entries) = self.outbox.starting_at(self.cursor) else {
            return (may_begin && !self.retry_waits && self.take_run()).then_some(());
        };
        while let Some(entry) = Entry::first(entries) {
            let mut sends = true;
            if self.half_written.is_none() {
                if !may_begin || out.room() < METHODS_ROOM {
                    return None;
                }
                let transacted = entry.prefix.kind == Kind::Transacted;
                let clearance = match entry.prefix.kind {
                    Kind::Confirmed if !self.holds.is_empty() => self.holds.clearance(&Destination::of(entry)),
                    _ => Clearance::Free,
                };
                if self.backlog.is_full() && self.window.has_in_flight() {
                    return None;
                }
                let is_new_to_transaction = transacted && !self.window.is_repeating();
                let channel = if transacted { Channel::Transactions } else { Channel::Confirms };
                sends = !transacted || is_new_to_transaction && !self.transaction.is_doomed();
                self.transaction.at_broker |= transacted && sends;
                match self.connection.channel(channel) {
                    state @ ChannelState::Closed if sends => {
                        methods::open_channel(out, channel);
                        *state = ChannelState::Opening;
                        return None;
                    }
                    ChannelState::Opening | ChannelState::Broken if sends => return None,
                    _ => {}
                }
                match self.window.admit(&entry.prefix, clearance) {
                    Admission::Send if sends => self.backlog.add(&entry.prefix),
                    Admission::Send => {}
                    Admission::Skip => sends = false,
                    Admission::Wait => return None,
                }
                self.transaction.passed = self.transaction.passed.wrapping_add(is_new_to_transaction.into());
            }
            entries = if sends {
                let (skip, start) = (self.half_written.unwrap_or(0), out.len());
                let rest = write_entry(out, entry, self.window.current_number(), self.connection.frame_max, skip);
                self.half_written = rest.is_none().then(|| skip + out.len() - start);
                rest?
            } else {
                self.again = true;
                entry.rest()
            };
            self.cursor += entry.prefix.entry_len();
        }
        Some(())
    }

    pub(super) fn rewind(&mut self) {
        self.window.rewind();
        (self.cursor, self.half_written) = (0, None);
    }
}
