//! Copies a batch into a fetch buffer record by record, for as long as the records fit.

use crate::common::errors::Flaw;
use crate::common::storage::Table;
use crate::kafka::consumer::completed_fetch::CompletedFetch;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::Header;
use crate::kafka::wire::record::MAX_PREFIX_LEN;

/// What a fetch buffer holds before its first record.
pub(super) const HEADERS_LEN: usize = CompletedFetch::LEN + HEADER_LEN;

pub(super) struct RecordFilter {
    /// The bytes that are left of the current record.
    record_left: u32,
    /// Whether those bytes are kept.
    is_keeping: bool,
    /// The current record's index in the fetch buffer.
    record_at: usize,
    /// The offset after the last whole record, and at least the first that is wanted.
    pub next: i64,
    /// What `next` will be once the current record is whole.
    after_record: i64,
    /// Why the record at `next` is not kept, nor any later one.
    pub stop: Option<Flaw>,
}

impl RecordFilter {
    /// Records before `position` are passed over.
    pub fn new(position: i64) -> Self {
        Self { record_left: 0, is_keeping: false, record_at: 0, next: position, after_record: position, stop: None }
    }

    /// Takes what `bytes` hold of one record, and gives how many that is. It is zero if the filter stops or needs more.
    pub fn take(&mut self, header: &Header, bytes: &[u8], is_last: bool, buffer: &mut Table<u8>) -> usize {
        if self.record_left == 0 {
            let start = bytes.get(..MAX_PREFIX_LEN as usize);
            let Some(prefix) = header.read_prefix(start.unwrap_or(bytes)) else {
                self.stop = (is_last || start.is_some()).then_some(Flaw::Malformed);
                return 0;
            };
            self.is_keeping = prefix.offset >= self.next;
            self.next = self.next.max(prefix.offset);
            if self.is_keeping && prefix.len as usize > buffer.room() {
                self.stop = Some(Flaw::TooLarge((HEADERS_LEN as u32).saturating_add(prefix.len)));
                return 0;
            }
            self.record_left = prefix.len;
            self.record_at = buffer.len();
            self.after_record = self.next + i64::from(self.is_keeping);
        }
        let bytes = bytes.get(..self.record_left as usize).unwrap_or(bytes);
        if self.is_keeping {
            buffer.append(bytes);
        }
        self.record_left -= bytes.len() as u32;
        if self.record_left == 0 {
            self.next = self.after_record;
        }
        bytes.len()
    }

    /// Ends the batch. A record that it has cut short is removed.
    pub fn end(&mut self, buffer: &mut Table<u8>) {
        if self.record_left > 0 {
            buffer.truncate(self.record_at);
            self.stop.get_or_insert(Flaw::Malformed);
        }
    }
}
