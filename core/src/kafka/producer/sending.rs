//! The hot path: one record on its way into the pool.

use core::hint::cold_path;

use heapless::vec::VecView;

use crate::common::admission::{OwnPages, Rank};
use crate::common::enqueue::Enqueue;
use crate::common::ledger::{Access, Need, WakeReasons};
use crate::common::linked;
use crate::common::pool::Paged;
use crate::common::storage::enter;
use crate::common::typed::{self, Typed};
use crate::kafka::accumulator::{AppendContext, AppendError, Body, Clock, Entry, Router};
use crate::kafka::partitioner::{self, Route};
use crate::kafka::shared::{Shared, State};
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::record::{MAX_PREFIX_LEN, RecordSink, body_len, count_len, write_body, write_headers};
use crate::{Error, Limit, Record, Timestamp};

/// A record that has been measured, routed and stamped, all outside the lock.
pub(super) struct Sending<'a, const TRACKED: bool> {
    shared: &'a Shared,
    record: &'a Record<'a>,
    entry: Entry,
    topic: u16,
    rank: Rank,
    /// What the last attempt needed, if it found no room.
    lacks: Option<Need>,
    /// The receipt's number, once a tracked record is accepted.
    pub receipt: Option<u32>,
}

impl<'a, const TRACKED: bool> Sending<'a, TRACKED> {
    #[cfg_attr(for_speed, inline(always))]
    pub fn new(shared: &'a Shared, topic: u16, record: &'a Record<'a>, rank: Rank) -> Self {
        let route = match (
            record.partition.filter(|_| linked::NAMED_PARTITIONS.is_linked()),
            shared.config.own_partitioner(),
        ) {
            (Some(partition), _) => Route::Partition(partition),
            (None, Some(partitioner)) => partitioner(record),
            (None, None) => partitioner::murmur2(record),
        };
        let (clock, time) = match record.timestamp.or_else(|| shared.wall_clock()) {
            Some(Timestamp(time)) => (Clock::Wall, time),
            None => (Clock::Uptime, shared.now().as_millis() as i64),
        };
        let entry = Entry { route, clock, time, body_len: body_len(record).try_into().unwrap_or(u32::MAX) };
        Self { shared, record, entry, topic, rank, lacks: None, receipt: None }
    }

    #[inline(always)]
    fn attempt_bytes(&mut self, record: &Record<'_>) -> Result<(), Error> {
        if self.entry.body_len <= self.shared.limits.inline_body.get() {
            return self.append(Body::Borrowed(record));
        }
        self.attempt_large(|pages| {
            write_body(record, pages);
            Ok(())
        })
    }

    fn attempt_typed(&mut self, value: Typed<'_>, scratch: &mut VecView<u8>) -> Result<(), Error> {
        let record = self.record;
        let len = value.measure(scratch)?;
        // So far the record has counted an empty value.
        let rest_len = body_len(record) - count_len(0) + count_len(len);
        self.entry.body_len = rest_len.saturating_add(len).try_into().unwrap_or(u32::MAX);
        if len == scratch.len() {
            return self.attempt_bytes(&Record { value: Some(scratch), ..*record });
        }
        self.attempt_large(|pages| {
            pages.field(record.key);
            pages.count(len);
            value.write_again(len, pages)?;
            write_headers(record, pages);
            Ok(())
        })
    }

    /// Has the record written to pages of its own outside the lock, and then links those in.
    #[inline(never)]
    fn attempt_large(&mut self, write: impl FnOnce(&mut Paged<'_>) -> Result<(), Error>) -> Result<(), Error> {
        if self.entry.body_len > self.shared.limits.max_body.get() {
            return Err(too_large(self.shared, self.entry.body_len as usize));
        }
        let mut own = OwnPages::new(self.shared, self.topic);
        let need = self.lacks.insert(Need { pages: 0, receipt: TRACKED });
        let mut pages = own.take(MAX_PREFIX_LEN, MAX_PREFIX_LEN + self.entry.body_len, self.rank, need)?;
        write(&mut pages)?;
        self.append(Body::Written(pages.0))
    }

    // An error is large, so none is made under the lock, and success takes a path of its own.
    #[inline]
    fn append(&mut self, mut body: Body<'_>) -> Result<(), Error> {
        let shared = self.shared;
        let mut appended = Ok(());
        let mut no_receipt = None;
        let mut wake = false;
        enter(&*shared.state, |state| {
            if TRACKED && let Err(error) = state.ledger.check_open().and(state.ledger.receipts.check_room()) {
                no_receipt = Some(error);
                return;
            }
            let mut reasons = WakeReasons::NONE;
            appended = self.append_locked(state, &mut body, &mut reasons);
            match appended {
                Ok(()) => state.counters.count_accepted(1),
                // Partitions may have been added since the last metadata.
                Err(AppendError::NoSuchPartition(_)) if linked::NAMED_PARTITIONS.is_linked() => {
                    state.accumulator.inquire(self.topic);
                    reasons = WakeReasons::CALL;
                }
                Err(_) => state.accumulator.announce_shortage(self.topic),
            }
            wake = state.ledger.signal.notify(reasons);
        });
        if wake {
            shared.wake_runner();
        }
        if TRACKED && let Some(error) = no_receipt {
            self.lacks.get_or_insert(Need { pages: 0, receipt: true });
            return Err(error);
        }
        let Err(error) = appended else { return Ok(()) };
        cold_path();
        Err(match (error, self.entry.route) {
            (AppendError::NoSuchPartition(count), Route::Partition(partition))
                if linked::NAMED_PARTITIONS.is_linked() =>
            {
                Error::NoSuchPartition { partition, count: Router::bound(count).into() }
            }
            (AppendError::Full(pages), _) => {
                self.lacks = Some(Need { pages, receipt: TRACKED });
                Error::Full
            }
            _ if shared.config.is_transactional() => shared
                .lock(|state| state.ledger.check_open().err().unwrap_or_else(|| state.transaction.refuse_record())),
            _ => Error::Closed,
        })
    }

    #[inline(always)]
    fn append_locked(
        &mut self,
        state: &mut State,
        body: &mut Body<'_>,
        reasons: &mut WakeReasons,
    ) -> Result<(), AppendError> {
        let State { accumulator, ledger, wall_origin, transaction, .. } = state;
        ledger.check_open().map_err(|_| AppendError::Closed)?;
        if self.shared.config.is_transactional() && !transaction.admit_record() {
            return Err(AppendError::Closed);
        }
        let entry = &mut self.entry;
        if let (Clock::Uptime, Some(Timestamp(origin))) = (entry.clock, *wall_origin) {
            entry.clock = Clock::Wall;
            entry.time += origin;
        }
        if accumulator.pins_keyless.if_linked() == Some(&true)
            && matches!(entry.route, Route::RoundRobin | Route::Sticky)
        {
            accumulator.pin_keyless(self.topic, entry);
        }
        if TRACKED {
            linked::RECEIPTS.link();
            linked::FLUSHES.link();
        }
        let receipt = TRACKED.then_some((&mut ledger.receipts, &mut self.receipt));
        let generation = ledger.control.generation;
        let context = AppendContext {
            generation,
            rank: self.rank,
            tuning: ledger.tuning,
            platform: &self.shared.platform,
            receipt,
        };
        accumulator.append(self.topic, entry, body, context, reasons)
    }
}

impl<const TRACKED: bool> Enqueue for Sending<'_, TRACKED> {
    #[inline]
    fn attempt(&mut self) -> Result<(), Error> {
        if let Some(&value) = self.record.typed_value.as_ref() {
            return typed::with_scratch(self.shared.limits.tuning, |scratch| self.attempt_typed(value, scratch));
        }
        self.attempt_bytes(self.record)
    }

    #[inline]
    fn lacks(&self) -> Option<Need> {
        self.lacks
    }

    #[inline]
    fn set_rank(&mut self, rank: Rank) {
        self.rank = rank;
    }
}

/// Sizes a record as the Java client does: with the longest prefix and, in a request, a batch header of its own.
#[cold]
fn too_large(shared: &Shared, body_len: usize) -> Error {
    let size = body_len.saturating_add(MAX_PREFIX_LEN as usize);
    let in_request = size.saturating_add(HEADER_LEN);
    let request_limit = shared.config.max_request_size as usize;
    if in_request > request_limit {
        Error::TooLarge { size: in_request, limit: request_limit, of: Limit::Request }
    } else if linked::HAS_SPOOL && shared.lock(|state| state.mailbox.is_some()) {
        Error::TooLarge { size, limit: (shared.limits.max_body.get() + MAX_PREFIX_LEN) as usize, of: Limit::Spool }
    } else {
        Error::TooLarge { size, limit: shared.limits.pool as usize, of: Limit::Pool }
    }
}
