//! The hot path: one record on its way into the pool.

use super::Topic;
use crate::accumulator::{Body, Clock, Entry, Occasion};
use crate::ledger::{Access, News, Wait};
use crate::partitioner::Route;
use crate::pool::{Draft, Pool};
use crate::shared::{Shared, State};
use crate::time::Span;
use crate::wire::batch::HEADER_LEN;
use crate::wire::record::{MAX_PREFIX_LEN, Paged, body_len, write_body};
use crate::{Error, Limit, Record};

/// A record that has been measured, routed and stamped, all outside the lock.
pub(super) struct Sending<'a> {
    shared: &'a Shared,
    record: &'a Record<'a>,
    entry: Entry,
    topic: u16,
    tracked: bool,
    /// Pages that others must leave free while this record waits.
    claim: u32,
}

impl<'a> Sending<'a> {
    #[inline(always)]
    pub fn new(topic: &'a Topic, record: &'a Record<'a>, tracked: bool) -> Result<Self, Error> {
        let shared = &*topic.producer.shared;
        let len = body_len(record);
        if len > shared.limits.max_body as usize {
            return Err(too_large(shared, len));
        }
        let route = record.partition.map_or_else(|| (shared.config.partitioner)(record), Route::Partition);
        let (clock, time) = match record.timestamp.map(|time| time.0).or_else(|| shared.wall_clock()) {
            Some(time) => (Clock::Wall, time),
            None => (Clock::Uptime, shared.now().as_millis() as i64),
        };
        let entry = Entry { route, clock, time, body_len: len as u32 };
        Ok(Self { shared, record, entry, topic: topic.id, tracked, claim: 0 })
    }

    /// Tries until the record is accepted. Gives its receipt's number, if it is tracked.
    #[inline(always)]
    pub async fn finish(&mut self, limit: Span) -> Result<Option<u32>, Error> {
        let mut wait = Wait::new(self.shared, limit);
        loop {
            match self.attempt(true) {
                Err(Error::Full) => wait.progress().await?,
                result => return result,
            }
        }
    }

    /// Tries once. A caller that `will_wait` gets a claim on pages for a large record.
    #[inline]
    pub fn attempt(&mut self, will_wait: bool) -> Result<Option<u32>, Error> {
        if self.entry.body_len <= self.shared.limits.inline_body {
            self.append(None)
        } else {
            self.attempt_large(will_wait)
        }
    }

    /// Copies the record to pages of its own outside the lock, and then links those in.
    #[inline(never)]
    fn attempt_large(&mut self, will_wait: bool) -> Result<Option<u32>, Error> {
        let (shared, len) = (self.shared, MAX_PREFIX_LEN + self.entry.body_len);
        let mut pages = Pool::empty(shared.limits.page);
        let needed = pages.pages_for(len, 0);
        let taken = shared.lock(|State { accumulator, ledger, .. }| {
            ledger.check_open()?;
            if self.tracked {
                ledger.receipts.check_room()?;
            }
            let supply = &mut accumulator.supply;
            supply.claimed -= core::mem::take(&mut self.claim);
            let news = supply.check(needed);
            if news.is_ok() {
                supply.pool.give(needed, &mut pages);
                supply.note_use();
            } else if will_wait && supply.claimed == 0 {
                (supply.claimed, self.claim) = (needed, needed);
            }
            news
        });
        if taken != Ok(News::NONE) {
            shared.call_runner();
        }
        taken?;
        let mut draft = Draft::with_headroom(MAX_PREFIX_LEN, &mut pages);
        write_body(self.record, &mut Paged(&mut draft, &mut pages));
        self.append(Some(&mut draft)).inspect_err(|_| {
            shared.lock(|state| core::mem::take(&mut draft).finish().free(&mut state.accumulator.supply.pool));
            shared.stir();
        })
    }

    fn append(&self, mut written: Option<&mut Draft>) -> Result<Option<u32>, Error> {
        let (mut result, mut wake) = (Ok(None), false);
        self.shared.state.enter(&mut |state| {
            let body = written.as_deref_mut().map_or(Body::Borrowed(self.record), Body::Written);
            let news = match self.append_locked(state, body) {
                Ok((news, receipt)) => {
                    result = Ok(receipt);
                    news
                }
                Err(error) => {
                    result = Err(error);
                    self.refused(state, error)
                }
            };
            wake = state.ledger.bell.ring(news);
        });
        if wake {
            self.shared.wake_runner();
        }
        result
    }

    #[inline(always)]
    fn append_locked(&self, state: &mut State, body: Body<'_>) -> Result<(News, Option<u32>), Error> {
        let State { accumulator, ledger, wall_offset, .. } = state;
        ledger.check_open()?;
        if self.tracked {
            ledger.receipts.check_room()?;
        }
        let mut entry = self.entry;
        if let (Clock::Uptime, Some(offset)) = (entry.clock, *wall_offset) {
            (entry.clock, entry.time) = (Clock::Wall, entry.time + offset);
        }
        let receipts = self.tracked.then_some(&mut ledger.receipts);
        let occasion = Occasion { generation: ledger.orders.generation, platform: &self.shared.platform, receipts };
        accumulator.append(self.topic, &entry, body, occasion)
    }

    #[cold]
    fn refused(&self, state: &mut State, error: Error) -> News {
        match error {
            // Partitions may have been added since the last metadata.
            Error::NoSuchPartition { .. } => state.accumulator.inquire(self.topic),
            Error::Full => {}
            _ => return News::NONE,
        }
        News::CALL
    }

    #[cold]
    fn release_claim(&self) {
        self.shared.lock(|state| state.accumulator.supply.claimed -= self.claim);
        self.shared.stir();
    }
}

impl Drop for Sending<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.claim > 0 {
            self.release_claim();
        }
    }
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
