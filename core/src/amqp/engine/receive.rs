//! Acting on what the broker says, and on the end of a connection.

use core::mem;

use super::Engine;
use super::connection::{ChannelState, Phase};
use super::transaction::Ending;
use crate::amqp::Reason;
use crate::amqp::shared::ReplyText;
use crate::amqp::wire::{Channel, Closing, Event};
use crate::common::link::Hangup;
use crate::common::logging::emit;
use crate::{Cause, Trouble};

impl Engine {
    pub(super) fn take_event(&mut self, event: Event<'_>) -> Result<(), Cause> {
        let connection = &mut self.connection;
        match event {
            Event::Start => connection.proceed(Phase::Greeting, Phase::LoggingIn)?,
            Event::Tune { channel_max, frame_max } => connection.tune(channel_max, frame_max)?,
            Event::Opened => {
                connection.proceed(Phase::Opening, Phase::Open)?;
                self.dialler.admitted = true;
                self.is_connecting = false;
                self.denial.lasting = None;
                self.end_fault();
            }
            Event::CloseAccepted if connection.phase == Phase::Leaving => connection.ending = Some(Hangup::Done),
            _ if matches!(connection.phase, Phase::Leaving | Phase::Dismissed(_)) => {}
            Event::Closed(closing) => self.dismissed(&closing),
            _ if connection.phase != Phase::Open => return Err(Cause::Malformed),
            Event::Blocked(text) => {
                connection.blocked = true;
                self.note_reply(text);
                self.report_fault(Reason::Blocked.into());
            }
            Event::Unblocked => {
                connection.blocked = false;
                self.end_fault();
            }
            Event::Selected(channel) if *connection.channel(channel) == ChannelState::Opening => {
                *connection.channel(channel) = ChannelState::Open;
                if channel == Channel::Confirms {
                    self.backlog.clear();
                }
            }
            Event::ChannelClosed(channel, closing) => self.channel_closed(channel, &closing)?,
            Event::Returned(Channel::Transactions, closing) => self.transaction.returned(closing.reason),
            Event::Committed => self.transaction.answered(&self.shared, Ending::Commit)?,
            Event::RolledBack => self.transaction.answered(&self.shared, Ending::Rollback)?,
            Event::Stamp(number) => {
                self.window.returned(number, connection.returning.take().ok_or(Cause::Malformed)?)?
            }
            // After a return that cannot be placed, any ack may be that of the unroutable message.
            _ if connection.returning.is_some() => return Err(Cause::Malformed),
            Event::Returned(Channel::Confirms, closing) => connection.returning = Some(closing.reason),
            Event::Answered { tag, multiple, accepted } => self.window.answer(tag, multiple, accepted)?,
            Event::Declared => self.window.declared()?,
            Event::Selected(_) | Event::CloseAccepted => return Err(Cause::Malformed),
        }
        Ok(())
    }

    fn channel_closed(&mut self, channel: Channel, closing: &Closing<'_>) -> Result<(), Cause> {
        self.note_reply(closing.text);
        // A channel that cannot even be opened is left to the back-off.
        if mem::replace(self.connection.channel(channel), ChannelState::Broken) != ChannelState::Open {
            return Err(closing.reason.into());
        }
        match channel {
            Channel::Confirms => self.window.objected(closing.reason, true),
            Channel::Transactions => {
                self.transaction.interrupt(&self.shared, closing.reason.into(), closing.about_publish);
            }
        }
        Ok(())
    }

    fn dismissed(&mut self, closing: &Closing<'_>) {
        self.note_reply(closing.text);
        // Some faults in a message close the whole connection. A transaction's would not be the window's.
        if closing.reason != Reason::Forced && !self.transaction.at_broker {
            self.window.objected(closing.reason, closing.reason.is_inherent());
        }
        self.connection.dismiss(closing, self.timer.now);
        if self.half_written.is_some() {
            self.connection.ending = Some(Hangup::Done);
        }
    }

    pub(super) fn link_ended(&mut self, how: Hangup) {
        let failure = mem::take(&mut self.connection).blame(how);
        let cause = match (failure, how) {
            (Some(cause), _) => cause,
            (None, Hangup::Abandoned) if !self.winding_down => Cause::Disconnected,
            _ if self.control.close_by.is_some() => Cause::Closed,
            _ => Cause::Suspended,
        };
        // Losing an idle connection is routine.
        let mattered = self.is_busy() || self.transaction.at_broker;
        self.transaction.interrupt(&self.shared, cause, false);
        self.window.interrupt();
        self.window.forget_routes();
        self.rewind();
        if let Some(cause) = failure {
            self.backlog.lost(cause == Cause::NoReply);
            self.is_connecting = false;
            if mattered {
                self.report_fault(cause);
                self.new_denial = Some(cause).filter(|cause| cause.is_refusal());
            } else {
                self.end_fault();
            }
            self.dialler.failed(self.timer.now, &self.shared.config);
        }
        self.backlog.clear();
    }

    fn report_fault(&mut self, cause: Cause) {
        self.faulty_broker = self.dialler.broker;
        self.troubles.report(cause, None, false, self.timer.now);
        if self.troubles.fault_log.should_log(cause, self.faulty_broker) {
            emit!(warn, "{}", self.trouble_with_broker(self.faulty_broker, cause));
        }
    }

    fn end_fault(&mut self) {
        self.troubles.end_at(self.timer.now, self.timer.now);
    }

    pub(super) fn trouble_with_broker(&self, broker: u16, cause: Cause) -> Trouble {
        let (host, port) = self.shared.config.broker(broker).unwrap_or_default();
        let mut trouble = Trouble::new(cause);
        trouble.set_address(host, port, false);
        trouble
    }

    /// Keeps the broker's words, without any that could drive a terminal.
    fn note_reply(&self, text: &[u8]) {
        let mut kept = ReplyText::new();
        let valid = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        _ = valid.chars().filter(|letter| !letter.is_control()).try_for_each(|letter| kept.push(letter));
        let is_new = self.shared.lock(|state| mem::replace(&mut state.last_reply, kept.clone())) != kept;
        // During an outage the same few replies take turns.
        if is_new && self.holds.is_empty() && self.troubles.standing().is_none() {
            emit!(warn, "the broker says: {}", kept.as_str());
        }
    }
}
