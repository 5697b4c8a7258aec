//! The hot path: one record on its way into the pool.

use core::future::poll_fn;
use core::hint::cold_path;
use core::task::{Poll, ready};

use super::Topic;
use crate::accumulator::{Body, Clock, Entry, Occasion, OwnPages, Supplier};
use crate::ledger::{Access, News, Wait};
use crate::partitioner::{self, Route};
use crate::shared::{Shared, State};
use crate::storage::enter;
use crate::time::Span;
use crate::wire::batch::HEADER_LEN;
use crate::wire::record::{MAX_PREFIX_LEN, Paged, body_len, write_body};
use crate::{Error, Limit, Record};

/// A record that has been measured, routed and stamped, all outside the lock.
pub(super) struct Sending<'a, const TRACKED: bool> {
    shared: &'a Shared,
    record: &'a Record<'a>,
    entry: Entry,
    topic: u16,
    /// Pages that others must leave free while this record waits.
    claim: u32,
    /// The receipt's number, once a tracked record is accepted.
    pub receipt: Option<u32>,
}

impl<'a, const TRACKED: bool> Sending<'a, TRACKED> {
    #[cfg_attr(heap, inline(always))]
    pub fn new(topic: &'a Topic, record: &'a Record<'a>) -> Result<Self, Error> {
        let shared = &*topic.producer.shared;
        let body_len = check_size(shared, body_len(record))?;
        let route = match (record.partition, shared.config.partitioner) {
            (Some(partition), _) => Route::Partition(partition),
            (None, Some(partitioner)) => partitioner(record),
            (None, None) => partitioner::murmur2(record),
        };
        let (clock, time) = match record.timestamp.map(|time| time.0).or_else(|| shared.wall_clock()) {
            Some(time) => (Clock::Wall, time),
            None => (Clock::Uptime, shared.now().as_millis() as i64),
        };
        let entry = Entry { route, clock, time, body_len };
        Ok(Self { shared, record, entry, topic: topic.id, claim: 0, receipt: None })
    }

    /// After an attempt that found the pool full, tries again for as long as room is all that lacks.
    pub fn persist(&mut self, limit: Span) -> impl Future<Output = Result<(), Error>> {
        let mut wait = Wait::new(self.shared, limit);
        poll_fn(move |cx| {
            loop {
                ready!(wait.poll_progress(cx))?;
                match self.attempt(true) {
                    Err(Error::Full) => {}
                    result => return Poll::Ready(result),
                }
            }
        })
    }

    /// Tries once. A caller that `will_wait` gets a claim on pages for a large record.
    #[inline]
    pub fn attempt(&mut self, will_wait: bool) -> Result<(), Error> {
        #[cfg(feature = "typed")]
        if let Some(value) = self.record.typed_value {
            return self.attempt_typed(value, will_wait);
        }
        self.attempt_bytes(self.record, will_wait)
    }

    #[inline(always)]
    fn attempt_bytes(&mut self, record: &Record<'_>, will_wait: bool) -> Result<(), Error> {
        if self.entry.body_len <= self.shared.limits.inline_body {
            return self.append(Body::Borrowed(record));
        }
        self.attempt_large(will_wait, |pages| {
            write_body(record, pages);
            Ok(())
        })
    }

    #[cfg(feature = "typed")]
    #[inline(never)]
    fn attempt_typed(&mut self, value: crate::typed::Typed<'_>, will_wait: bool) -> Result<(), Error> {
        use crate::wire::record::{Sink, count_len, write_headers};

        let (record, mut scratch) = (self.record, crate::typed::Scratch::new());
        let len = value.measure(&mut scratch)?;
        // So far the record has counted an empty value.
        let rest_len = body_len(record) - count_len(0) + count_len(len);
        self.entry.body_len = check_size(self.shared, rest_len.saturating_add(len))?;
        if len == scratch.len() {
            return self.attempt_bytes(&Record { value: Some(&scratch), ..*record }, will_wait);
        }
        self.attempt_large(will_wait, |pages| {
            pages.field(record.key);
            pages.count(len);
            value.write_again(len, pages)?;
            write_headers(record, pages);
            Ok(())
        })
    }

    /// Has the record written to pages of its own outside the lock, and then links those in.
    #[inline(never)]
    fn attempt_large(
        &mut self,
        will_wait: bool,
        write: impl FnOnce(&mut Paged<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut own, len) =
            (OwnPages::new(self.shared, self.shared.limits.page), MAX_PREFIX_LEN + self.entry.body_len);
        let mut pages = own.take(MAX_PREFIX_LEN, len, TRACKED, will_wait, &mut self.claim)?;
        write(&mut pages)?;
        self.append(Body::Written(pages.0))
    }

    // An error is large, so here and in the callers success takes a path of its own, which copies none.
    #[inline]
    fn append(&mut self, mut body: Body<'_>) -> Result<(), Error> {
        let (shared, mut refusal, mut wake) = (self.shared, None, false);
        enter(&*shared.state, |state| {
            let news = match self.append_locked(state, &mut body) {
                Ok((news, receipt)) => {
                    self.receipt = receipt;
                    #[cfg(feature = "metrics")]
                    {
                        state.counters.accepted += 1;
                    }
                    news
                }
                Err(error) => self.refused(state, refusal.insert(error)),
            };
            wake = state.ledger.bell.ring(news);
        });
        if wake {
            shared.wake_runner();
        }
        if let Some(error) = refusal {
            cold_path();
            return Err(error);
        }
        Ok(())
    }

    #[inline(always)]
    fn append_locked(&mut self, state: &mut State, body: &mut Body<'_>) -> Result<(News, Option<u32>), Error> {
        let State { accumulator, ledger, wall_offset, .. } = state;
        ledger.check_open()?;
        if TRACKED {
            ledger.receipts.check_room()?;
        }
        let entry = &mut self.entry;
        if let (Clock::Uptime, Some(offset)) = (entry.clock, *wall_offset) {
            (entry.clock, entry.time) = (Clock::Wall, entry.time + offset);
        }
        let receipts = TRACKED.then_some(&mut ledger.receipts);
        let occasion = Occasion { generation: ledger.orders.generation, platform: &self.shared.platform, receipts };
        accumulator.append(self.topic, entry, body, occasion)
    }

    #[cold]
    fn refused(&self, state: &mut State, error: &Error) -> News {
        match error {
            // Partitions may have been added since the last metadata.
            Error::NoSuchPartition { .. } => state.accumulator.inquire(self.topic),
            Error::Full => return state.accumulator.supply.refusal_news(),
            _ => return News::NONE,
        }
        News::CALL
    }
}

impl<const TRACKED: bool> Drop for Sending<'_, TRACKED> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.claim > 0 {
            self.shared.release_claim(self.claim);
        }
    }
}

#[inline(always)]
fn check_size(shared: &Shared, body_len: usize) -> Result<u32, Error> {
    if body_len <= shared.limits.max_body as usize { Ok(body_len as u32) } else { Err(too_large(shared, body_len)) }
}

/// Sizes a record as the Java client does: with the longest prefix and, in a request, a batch header of its own.
#[cold]
fn too_large(shared: &Shared, body_len: usize) -> Error {
    let size = body_len.saturating_add(MAX_PREFIX_LEN as usize);
    let (in_request, request_limit) = (size.saturating_add(HEADER_LEN), shared.config.max_request_size as usize);
    if in_request > request_limit {
        Error::TooLarge { size: in_request, limit: request_limit, of: Limit::Request }
    } else {
        Error::TooLarge { size, limit: shared.limits.pool as usize, of: Limit::Pool }
    }
}
