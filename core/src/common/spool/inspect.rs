//! Saying what a spool holds, without changing it.

use alloc::collections::BTreeMap;
use alloc::string::String;

use super::format::SegmentHeader;
use super::{Geometry, Log, Ordinal, Protocol, Read, RunHead, Storage, StorageError, take_number};
use crate::Timestamp;
use crate::common::errors::SpoolFailure;
use crate::common::pool::allocate::heap_pool;
use crate::common::pool::{Chain, Pool};
use crate::common::storage::TopicString;

const PAGE_SIZE: usize = 4096;

/// What [`inspect`] has found. It is what the next start would send, so after a crash the broker may have some of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inspection {
    /// `"kafka"` or `"amqp"`. A spool that nothing has been stored in has none, and can still serve either.
    pub protocol: Option<&'static str>,
    /// The version of the stored format.
    pub version: u32,
    /// The bytes of the storage.
    pub size: u64,
    /// Records that can be read and have no outcome yet. If some are `lost`, this is only as exact as `topics`.
    pub records: u64,
    /// The stored bytes from the oldest of those records on. That includes any later ones that have been delivered.
    pub bytes: u64,
    /// Bytes that are free for more records, with their framing.
    pub room: u64,
    /// When the oldest record was accepted, to about a second, if that is known.
    pub oldest: Option<Timestamp>,
    /// How many of the records each Kafka topic has.
    pub topics: BTreeMap<String, u64>,
    /// If this is false, records have been delivered ahead of older ones, and the counts of `topics` are upper bounds.
    pub is_exact: bool,
    /// How often damage has been met. Not all damage loses records.
    pub damage: u32,
    /// Records that damage has made unreadable. Some of them may have been delivered before.
    pub lost: u64,
}

/// Reads and checks every record of the spool on `storage` that has no outcome yet. It never writes.
///
/// It fails as opening the spool would, except that either protocol will do. Its time grows with the backlog.
pub async fn inspect(mut storage: impl Storage) -> Result<Inspection, SpoolFailure> {
    match (inspect_as(&mut storage, Protocol::Kafka).await, inspect_as(&mut storage, Protocol::Amqp).await) {
        (Ok(found), Err(SpoolFailure::OtherProtocol)) => Ok(Inspection { protocol: Some("kafka"), ..found }),
        (Err(SpoolFailure::OtherProtocol), Ok(found)) => Ok(Inspection { protocol: Some("amqp"), ..found }),
        (unused, _) => unused,
    }
}

async fn inspect_as(storage: &mut impl Storage, protocol: Protocol) -> Result<Inspection, SpoolFailure> {
    let (size, is_disk) = (storage.geometry().capacity, storage.geometry().erase_size.is_none());
    let mut log = Log::new(ReadOnly(storage), protocol, 0);
    let opened = log.open().await;
    let layout = log.layout();
    let version = SegmentHeader::new(&layout, protocol, 0).version;
    let mut found = Inspection { version, size, is_exact: true, ..Inspection::default() };
    let mut contents = match opened {
        // Opening writes only to make a spool on blank storage. A file that is blank has lost its contents.
        Err(SpoolFailure::Storage) => {
            let room = log.reclaim(Ordinal::default()).await.bytes;
            return Ok(Inspection { room, damage: is_disk.into(), ..found });
        }
        opened => opened?,
    };
    let mut pages = heap_pool((layout.segment_len as usize).div_ceil(PAGE_SIZE), PAGE_SIZE);
    let state = log.read_state(&mut contents, &mut pages).await;
    let (start, end) = (log.start().await, contents.end);
    let (floor, backlog) = match state {
        None => (start, end - start),
        Some((state, len, state_end)) => {
            let mut words = state.view(len);
            let (floor, backlog) = (Ordinal(take_number(&mut words, 4)), take_number(&mut words, 4));
            state.free(&mut pages);
            (if floor <= end { floor } else { start }, backlog.saturating_add(end - state_end))
        }
    };
    found.damage = contents.damage;
    found.room = log.reclaim(floor).await.bytes;
    found.count_runs(&mut log, floor, end, pages).await;

    let backlog = u64::from(backlog);
    found.is_exact = end - floor <= backlog as u32 || found.lost == 0 && found.topics.len() <= 1;
    found.records = found.records.min(backlog);
    found.topics.values_mut().for_each(|count| *count = backlog.min(*count));
    found.topics.retain(|_, count| protocol == Protocol::Kafka && *count > 0);
    Ok(found)
}

impl Inspection {
    /// Counts every record from `wanted` to `end`, as readable or as lost.
    async fn count_runs(&mut self, log: &mut Log<impl Storage>, mut wanted: Ordinal, end: Ordinal, mut pages: Pool) {
        let mut topic = TopicString::new();
        while wanted < end {
            let payload = Chain::default();
            let mut run = Read { wanted, pages, first: end, end, payload, len: 0, origin: None, is_undated: false };
            log.read(&mut run).await;
            self.damage += u32::from(run.first > wanted);
            self.lost += u64::from(run.first - wanted);
            let count = u64::from(run.end - run.first.max(wanted));
            if count > 0 {
                let head = RunHead::read(&mut run.payload.view(run.len), run.is_undated, &mut topic);
                let accepted = match run.is_undated {
                    true => run.origin.map(|origin| origin.0.wrapping_add(head.base_time)),
                    false => Some(i64::from(head.accepted) * RunHead::UNIT),
                };
                if self.records == 0 {
                    self.oldest = accepted.filter(|&millis| millis > 0).map(Timestamp);
                }
                self.records += count;
                self.bytes += u64::from(run.len);
                *self.topics.entry(topic.as_str().into()).or_default() += count;
            }
            (wanted, pages) = (run.end, run.pages);
            run.payload.free(&mut pages);
        }
    }
}

/// A storage whose every write fails.
struct ReadOnly<'a, S>(&'a mut S);

impl<S: Storage> Storage for ReadOnly<'_, S> {
    fn geometry(&self) -> Geometry {
        self.0.geometry()
    }

    async fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.0.read(offset, bytes).await
    }

    async fn write(&mut self, _offset: u64, _bytes: &[u8]) -> Result<(), StorageError> {
        Err(StorageError)
    }

    async fn sync(&mut self) -> Result<(), StorageError> {
        Err(StorageError)
    }

    async fn erase(&mut self, _offset: u64, _len: u32) -> Result<(), StorageError> {
        Err(StorageError)
    }

    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        self.0.crc32c(crc, bytes)
    }
}
