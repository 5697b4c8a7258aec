//! The hot path: one entry on its way into the pool.

use core::future::poll_fn;
use core::mem;

use crate::amqp::entry::{Kind, Prefix};
use crate::amqp::shared::{Shared, State};
use crate::amqp::wire::Content;
use crate::common::admission::{OwnPages, Rank, RoomWait};
use crate::common::enqueue::Enqueue;
use crate::common::ledger::{Access, Need, WakeReasons};
use crate::common::linked;
use crate::common::pool::{Draft, Paged};
use crate::common::time::Span;
use crate::common::typed::{self, Typed};
use crate::{Error, Limit};

/// An entry that has been checked and measured, outside the lock.
pub(super) struct Queueing<'a> {
    shared: &'a Shared,
    content: Content<'a>,
    prefix: Prefix,
    rank: Rank,
    /// What the last attempt needed.
    need: Need,
    has_tried: bool,
    /// The receipt's number, once a tracked entry is accepted.
    receipt: Option<u32>,
}

enum Source<'a> {
    /// The entry has yet to be written, with this body.
    Body(&'a [u8]),
    /// All but the prefix has been written to pages of the entry's own.
    Written(&'a mut Draft),
}

impl<'a> Queueing<'a> {
    #[inline]
    pub fn new(shared: &'a Shared, content: Content<'a>, kind: Kind, tracked: bool) -> Result<Self, Error> {
        linked::RECEIPTS.link_if(tracked);
        let prefix = Prefix { tracked, ..content.measure(kind)? };
        let need = Need { pages: 0, receipt: tracked };
        Ok(Self { shared, content, prefix, rank: Rank::Passing, need, has_tried: false, receipt: None })
    }

    /// Tries until the entry is accepted. Gives its receipt's number, if it is tracked.
    #[inline]
    pub async fn enqueue(&mut self, limit: Span) -> Result<Option<u32>, Error> {
        linked::TIMED_WAITS.link();
        let mut wait = RoomWait::new(self.shared, 0, limit);
        self.rank = wait.rank();
        poll_fn(|cx| self.poll_enqueue(&mut wait, cx)).await.map(|()| self.receipt)
    }

    /// As [`Self::enqueue`], but fails with [`Error::Full`] where that would wait.
    #[inline]
    pub fn try_once(&mut self) -> Result<Option<u32>, Error> {
        self.attempt().map(|()| self.receipt)
    }

    #[inline]
    fn attempt_bytes(&mut self, body: &[u8]) -> Result<(), Error> {
        self.set_body_len(body.len())?;
        if self.prefix.entry_len() <= self.shared.inline_len {
            return self.append(Source::Body(body));
        }
        self.attempt_large(&|pages| {
            pages.0.put(body, pages.1);
            Ok(())
        })
    }

    #[inline(never)]
    fn attempt_typed(&mut self, value: Typed<'_>) -> Result<(), Error> {
        typed::with_scratch(self.shared.tuning, |scratch| {
            let len = value.measure(scratch)?;
            if len == scratch.len() {
                return self.attempt_bytes(scratch);
            }
            self.set_body_len(len)?;
            self.attempt_large(&|pages| value.write_again(len, pages))
        })
    }

    fn set_body_len(&mut self, len: usize) -> Result<(), Error> {
        let size = len.saturating_add(Prefix { body_len: 0, ..self.prefix }.entry_len() as usize);
        // A large entry takes its pages before it is appended, and must not wait for more than it can ever have.
        if linked::HAS_SPOOL && linked::SPOOL.is_linked() && size > self.shared.inline_len as usize {
            self.shared.lock(|state| state.check_storable(size))?;
        }
        let limit = self.shared.pool_len as usize;
        if size > limit {
            return Err(Error::TooLarge { size, limit, of: Limit::Pool });
        }
        self.prefix.body_len = len as u32;
        Ok(())
    }

    /// Has the entry written to pages of its own outside the lock, and then links those in.
    #[inline(never)]
    fn attempt_large(&mut self, write_body: &dyn Fn(&mut Paged<'_>) -> Result<(), Error>) -> Result<(), Error> {
        let mut own = OwnPages::new(self.shared, 0);
        let mut pages = own.take(Prefix::LEN, self.prefix.entry_len(), self.rank, &mut self.need)?;
        self.content.write_head(&self.prefix, &mut pages);
        write_body(&mut pages)?;
        self.append(Source::Written(pages.0))
    }

    fn append(&mut self, source: Source<'_>) -> Result<(), Error> {
        let shared = self.shared;
        let wake = shared.lock(|state| self.append_locked(state, source))?;
        if wake {
            shared.wake_runner();
        }
        Ok(())
    }

    /// Gives whether the runner has to be woken.
    #[inline(always)]
    fn append_locked(&mut self, state: &mut State, source: Source<'_>) -> Result<bool, Error> {
        if state.mailbox.is_some() {
            state.check_storable(self.prefix.entry_len() as usize)?;
        }
        let State { supply, share, ledger, open, tracked, transaction, mailbox, .. } = state;
        let prefix = &self.prefix;
        ledger.check_open()?;
        if prefix.tracked {
            ledger.receipts.check_room()?;
        }
        if prefix.kind == Kind::Transacted {
            transaction.result?;
        }
        match source {
            Source::Body(body) => {
                self.need.pages = supply.pool.pages_for(prefix.entry_len(), open.draft.room().len() as u32);
                if !supply.grant(self.need.pages, share, self.rank, &mut WakeReasons::default()) {
                    return Err(Error::Full);
                }
                open.draft.put(&prefix.to_bytes(), &mut supply.pool);
                self.content.write_head(prefix, &mut Paged(&mut open.draft, &mut supply.pool));
                open.draft.put(body, &mut supply.pool);
            }
            Source::Written(draft) => {
                let splice = open.draft.begin_splice(mem::take(draft), Prefix::LEN);
                open.draft.put(&prefix.to_bytes(), &mut supply.pool);
                open.draft.end_splice(splice);
            }
        }
        let opened = open.len == 0;
        if opened {
            open.generation = ledger.control.generation;
        }
        open.len += prefix.entry_len();
        transaction.queued = transaction.queued.wrapping_add((prefix.kind == Kind::Transacted).into());
        if prefix.tracked {
            self.receipt = ledger.receipts.issue(tracked, 0);
        }
        // A spool stores the batch before the pool is full.
        let is_due = mailbox.is_some() && supply.is_half_used() && ledger.signal.notify(WakeReasons::SEALED);
        Ok(opened && ledger.signal.notify(WakeReasons::OPENED) || is_due)
    }
}

impl Enqueue for Queueing<'_> {
    fn attempt(&mut self) -> Result<(), Error> {
        self.has_tried = true;
        match self.content.typed_body() {
            Some(value) => self.attempt_typed(value),
            None => self.attempt_bytes(self.content.body()),
        }
    }

    fn lacks(&self) -> Option<Need> {
        self.has_tried.then_some(self.need)
    }

    fn set_rank(&mut self, rank: Rank) {
        self.rank = rank;
    }
}
