//! The entries that have no outcome yet, and writing them to the connection.
//!
//! An entry is copied into the write, so its pages stay readable for the outcome callback and for a resend.

use super::confirms::{Admission, OutstandingConfirms};
use super::connection::Connection;
use super::context::Context;
use super::entry_queue::EntryQueue;
use super::lease::Lease;
use super::refused::{DestinationState, RefusedDestinations};
use super::transaction::TxChannel;
use super::unconfirmed_bytes::UnconfirmedBytes;
use crate::Cause;
use crate::amqp::destination::Destination;
use crate::amqp::entry::{Entry, Kind, Prefix};
use crate::amqp::shared::{OpenBatch, Shared, State};
use crate::amqp::wire::{Channel, write_entry};
use crate::common::codec::Writer;
use crate::common::spool::IfSpooled;

/// Enough bytes for the methods that open a channel.
const OPEN_CHANNEL_LEN: usize = 32;

pub(super) struct PendingEntries {
    pub queue: EntryQueue,
    /// Its slots stand for the oldest entries of the queue, in the same order.
    pub confirms: OutstandingConfirms,
    pub bytes: UnconfirmedBytes,
    /// The publishers have entries that are not in the queue yet.
    pub has_open_batch: bool,
    /// With a spool, only the spool takes the publishers' entries, and this says which may be sent.
    pub lease: IfSpooled<Lease>,
    /// The byte of the queue at which the next entry to write begins.
    write_offset: u32,
    /// How many bytes of that entry's frames have been written, if they did not all fit.
    partly_written: Option<usize>,
}

impl PendingEntries {
    pub fn new(queue: EntryQueue, confirms: OutstandingConfirms) -> Self {
        let bytes = UnconfirmedBytes::new();
        let lease = IfSpooled::default();
        Self { queue, confirms, bytes, has_open_batch: false, lease, write_offset: 0, partly_written: None }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_open_batch && self.queue.is_empty()
    }

    /// Whether the next write would find no entry in the queue.
    pub fn is_all_written(&self) -> bool {
        self.queue.starting_at(self.write_offset).is_none()
    }

    /// Whether the last write ended in the middle of an entry.
    pub fn is_partly_written(&self) -> bool {
        self.partly_written.is_some()
    }

    /// Whether that entry is the oldest, which then has to stay until the rest of it is written.
    pub fn is_oldest_partly_written(&self) -> bool {
        self.is_partly_written() && self.confirms.admitted() == 1
    }

    /// Moves the publishers' open batch to the queue. Gives whether there was one, and room for it.
    pub fn take_open_batch(&mut self, shared: &Shared) -> bool {
        let takes = self.has_open_batch && !self.queue.is_full() && !self.lease.is_some();
        if takes {
            self.has_open_batch = false;
            self.queue.push(shared.lock(State::take_open));
        }
        takes
    }

    /// See [`EntryQueue::remove_oldest`].
    pub fn remove_oldest(&mut self, prefix: &Prefix, target: Option<&mut OpenBatch>) {
        self.queue.remove_oldest(prefix, target);
        self.confirms.remove_oldest();
        self.write_offset = self.write_offset.saturating_sub(prefix.entry_len());
    }

    /// Has the next write start from the oldest entry again. That resends unconfirmed entries on a new channel.
    pub fn rewind(&mut self) {
        self.confirms.rewind();
        self.write_offset = 0;
        self.partly_written = None;
    }

    pub fn connection_ended(&mut self, failure: Option<Cause>) {
        self.confirms.connection_ended();
        self.rewind();
        if let Some(cause) = failure {
            self.bytes.lost(cause == Cause::NoReply);
        }
        self.bytes.clear_unconfirmed();
    }

    /// Writes entries until `out` is full, none is left, or one has to wait.
    pub fn write(
        &mut self,
        out: &mut Writer<'_>,
        context: &mut Context,
        connection: &mut Connection,
        transaction: &mut TxChannel,
        refused: &RefusedDestinations,
    ) {
        let start = out.len();
        'batches: loop {
            let Some(mut entries) = self.queue.starting_at(self.write_offset) else {
                // Refused messages are retried only from an empty queue, so it takes nothing new while a retry is due.
                if connection.takes_entries() && !refused.is_retry_due() && self.take_open_batch(&context.shared) {
                    continue;
                }
                break;
            };
            while let Some(entry) = Entry::first(entries) {
                let mut leased = self.lease.get_mut().zip(entry.prefix.ordinal());
                let admission = match self.partly_written {
                    Some(_) => Admission::Send,
                    None if leased.as_mut().is_some_and(|(lease, at)| !lease.allows(*at, &mut context.again)) => {
                        Admission::Wait
                    }
                    None => admit(entry, &mut self.confirms, &mut self.bytes, out, connection, transaction, refused),
                };
                entries = match admission {
                    Admission::Wait => break 'batches,
                    Admission::Skip => {
                        // The entry can be settled or kept aside now, and no reply will start a turn for that.
                        context.again = true;
                        entry.rest()
                    }
                    Admission::Send => {
                        leased.into_iter().for_each(|(lease, ordinal)| lease.note_sent(ordinal));
                        let (skip, before) = (self.partly_written.unwrap_or(0), out.len());
                        let rest = write_entry(out, entry, self.confirms.newest_number(), connection.frame_max, skip);
                        self.partly_written = rest.is_none().then(|| skip + out.len() - before);
                        let Some(rest) = rest else { break 'batches };
                        rest
                    }
                };
                self.write_offset += entry.prefix.entry_len();
            }
        }
        if out.len() > start {
            self.bytes.begin_measurement(context.timer.now);
        }
    }
}

/// Decides whether `entry` is sent now. It opens the entry's channel if that is needed.
fn admit(
    entry: Entry<'_>,
    confirms: &mut OutstandingConfirms,
    bytes: &mut UnconfirmedBytes,
    out: &mut Writer<'_>,
    connection: &mut Connection,
    transaction: &mut TxChannel,
    refused: &RefusedDestinations,
) -> Admission {
    if !connection.takes_entries() || out.room() < OPEN_CHANNEL_LEN || bytes.is_full() && confirms.has_in_flight() {
        return Admission::Wait;
    }
    let is_transacted = entry.prefix.kind == Kind::Transacted;
    // A transaction does not outlive its channel, so its messages are never resent.
    let is_new_to_transaction = is_transacted && !confirms.was_next_admitted_before();
    let is_wanted = !is_transacted || is_new_to_transaction && !transaction.is_aborted();
    if is_transacted && is_wanted {
        transaction.note_at_broker();
    }
    let channel = if is_transacted { Channel::Transactions } else { Channel::Confirms };
    if is_wanted && !connection.open_channel(out, channel) {
        return Admission::Wait;
    }
    let destination = match entry.prefix.kind {
        Kind::Confirmed if !refused.is_empty() => refused.state(Destination::of(entry).hash()),
        _ => DestinationState::Accepting,
    };
    let admission = confirms.admit(&entry.prefix, destination);
    if is_new_to_transaction && admission != Admission::Wait {
        transaction.count_handled();
    }
    match admission {
        Admission::Send if is_wanted => bytes.add(&entry.prefix),
        Admission::Send => return Admission::Skip,
        _ => {}
    }
    admission
}
