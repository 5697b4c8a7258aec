//! Which records were settled when their topic lost partitions.
//!
//! The reader then goes back to the topic's oldest record that is not settled, and routes by the new count. Other
//! partitions may have got further, and their records must not get a second outcome. Only the routing of that time tells
//! which records those are. So the topic's entries of the state are kept, until the floor has passed them.

use core::mem;

use super::state::{self, Entry};
use crate::common::pool::Chain;
use crate::common::spool::{ControlWriter, Ordinal};
use crate::common::storage::TopicString;
use crate::kafka::partitioner::Route;
use crate::kafka::sender::reserve::Reserve;

/// The entries are in pages of the runner's reserve, so they cost no memory until a topic shrinks.
#[derive(Default)]
pub(super) struct FormerEntries {
    /// A topic that has shrunk several times has entries for each time, oldest first.
    bytes: Chain,
    len: u32,
    /// They speak of no record from here on.
    until: Ordinal,
}

impl FormerEntries {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that [`Self::write`] writes.
    pub fn state_len(&self) -> u32 {
        if self.is_empty() { 0 } else { state::FORMER_LEN + self.len }
    }

    pub fn write(&self, control: &mut ControlWriter) {
        if !self.is_empty() {
            state::write_former(self.bytes.view(self.len), control);
        }
    }

    /// Gives a writer for more entries. Hand it to [`Self::end_adding`].
    pub fn begin_adding(&self, reserve: &mut Reserve) -> ControlWriter {
        let mut writer = ControlWriter::new(reserve.lend_pages());
        writer.bytes(self.bytes.view(self.len));
        writer
    }

    /// Keeps the new entries, which speak of records before `until`, if they have fitted. Gives whether they have.
    pub fn end_adding(&mut self, writer: ControlWriter, until: Ordinal, reserve: &mut Reserve) -> bool {
        let fits = !writer.is_full();
        let (mut bytes, len) = writer.finish(reserve.pages());
        if fits {
            mem::swap(&mut self.bytes, &mut bytes);
            self.len = len;
            self.until = until;
        }
        bytes.free(reserve.pages());
        fits
    }

    /// Forgets the entries once the records before `floor` include all that they speak of.
    pub fn follow_floor(&mut self, floor: Ordinal, reserve: &mut Reserve) {
        if self.until <= floor {
            self.clear(reserve);
        }
    }

    pub fn clear(&mut self, reserve: &mut Reserve) {
        mem::take(self).bytes.free(reserve.pages());
    }

    /// Whether they may speak of the record at `ordinal`.
    pub fn covers(&self, ordinal: Ordinal) -> bool {
        !self.is_empty() && ordinal < self.until
    }

    /// Whether the record at `ordinal` had its outcome when `topic` shrank. Ask for each of the topic's records in order.
    pub fn is_settled(&mut self, topic: &str, route: Route, ordinal: Ordinal) -> bool {
        let (mut entries, mut name) = (self.bytes.view(self.len), TopicString::new());
        let (mut is_settled, mut partition) = (false, None);
        loop {
            let start = self.len as usize - entries.len();
            match state::read_entry(&mut entries, &mut name) {
                Some(Entry::Topic { next, routing }) if !is_settled => {
                    is_settled = ordinal < next && name == topic;
                    partition = routing.partition_of(route, ordinal).filter(|_| is_settled);
                }
                Some(Entry::Partition { index, lane, .. })
                    if partition == Some(index) && lane.next <= Some(ordinal) =>
                {
                    if let Some(skip) = lane.skip.checked_sub(1) {
                        // The reader may come back to this record, and must not count it twice.
                        state::move_partition(&mut self.bytes, start, ordinal + 1, skip);
                        return true;
                    }
                    is_settled = false;
                }
                Some(Entry::Partition { .. }) => {}
                _ => return is_settled,
            }
        }
    }
}
