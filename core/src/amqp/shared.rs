//! All that publishers and the runner have in common.

use core::mem;

use super::Config;
use super::last_reply::LastReply;
use crate::common::admission::{Share, Supplier, Supply, inline_len};
use crate::common::errors::TopicName;
use crate::common::ledger::{Access, Flush, Ledger, Tracked};
use crate::common::linked;
use crate::common::platform::BasicPlatform;
use crate::common::pool::{Draft, Pool};
use crate::common::spool::{IfSpooled, Mailbox, Spooled};
use crate::common::storage::{Lock, Ref};
use crate::common::tuning::Tuning;
use crate::{Error, Failures, Instant, Limit};

pub(super) struct Shared {
    pub state: Ref<Lock<State>>,
    pub platform: Ref<dyn BasicPlatform>,
    pub config: Config,
    pub page_size: u32,
    /// The most of the pool that one entry can have.
    pub pool_len: u32,
    /// The largest entry that is copied under the lock.
    pub inline_len: u32,
    pub tuning: Tuning,
}

/// What the lock guards.
pub(super) struct State {
    pub supply: Supply,
    /// All messages form one queue, so they count as one topic.
    pub share: Share,
    pub ledger: Ledger,
    /// The entries that the runner has not taken yet. After a close, it holds the messages that were left.
    pub open: OpenBatch,
    /// The receipts of all entries that have one, in order.
    pub tracked: Tracked,
    pub transaction: TransactionState,
    pub last_reply: LastReply,
    /// The destination of the message that failed last.
    pub last_failed: TopicName,
    pub mailbox: IfSpooled<Mailbox>,
    /// The most bytes of an entry that the spool takes.
    pub max_stored_len: IfSpooled<u32>,
}

/// Entries that more may be added to.
#[derive(Default)]
pub(super) struct OpenBatch {
    pub draft: Draft,
    pub len: u32,
    /// The number of flushes before its first entry.
    pub generation: u32,
}

impl OpenBatch {
    /// The flush generation of the first entry, if there is one.
    pub fn generation(&self) -> Option<u32> {
        (self.len > 0).then_some(self.generation)
    }
}

/// The publisher's one transaction.
#[derive(Clone, Copy)]
pub(super) struct TransactionState {
    pub phase: TransactionPhase,
    /// A `Transaction` still exists, and may ask for the result.
    pub has_handle: bool,
    /// How many messages it has been given.
    pub queued: u32,
    /// It is an error as soon as the transaction has failed.
    pub result: Result<(), Error>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum TransactionPhase {
    #[default]
    Ended,
    Open,
    CommitWanted,
    /// The commit has left, and cannot be withdrawn.
    Committing,
    RollbackWanted,
}

impl State {
    pub fn new(supply: Supply, mut ledger: Ledger, last_reply: LastReply) -> Self {
        ledger.signal.is_idle = true;
        Self {
            supply,
            share: Share::default(),
            ledger,
            open: OpenBatch::default(),
            tracked: Tracked::default(),
            transaction: TransactionState {
                phase: TransactionPhase::Ended,
                has_handle: false,
                queued: 0,
                result: Ok(()),
            },
            last_reply,
            last_failed: TopicName::NONE,
            mailbox: IfSpooled::default(),
            max_stored_len: IfSpooled::default(),
        }
    }

    pub fn end_flush(&mut self, flush: &Flush, is_close: bool) -> Result<(), Failures> {
        self.ledger
            .end_flush(flush, is_close, None)
            .map_err(|failures| Failures { topic: self.last_failed, ..failures })
    }

    /// Fails if there is a spool, and an entry of this `size` is too large for it.
    #[inline(always)]
    pub fn check_storable(&self, size: usize) -> Result<(), Error> {
        let limit = self.max_stored_len.get().map(|&limit| limit as usize).filter(|&limit| size > limit);
        limit.map_or(Ok(()), |limit| Err(Error::TooLarge { size, limit, of: Limit::Spool }))
    }

    pub fn take_open(&mut self) -> OpenBatch {
        mem::take(&mut self.open)
    }
}

impl Shared {
    pub fn new(
        state: Ref<Lock<State>>,
        platform: Ref<dyn BasicPlatform>,
        config: Config,
        pages: usize,
        page_size: usize,
    ) -> Self {
        let (page_size, pool_len) = (page_size as u32, ((pages - 1) * page_size) as u32);
        let tuning = state.lock(|state| state.ledger.tuning);
        Self { state, platform, config, page_size, pool_len, inline_len: inline_len(page_size), tuning }
    }

    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.state.lock(work)
    }

    /// Gives all but `keep` of `pages` back to the publishers. Gives whether there were any.
    pub fn return_pages(&self, pages: &mut Pool, keep: u32) -> bool {
        let has_surplus = pages.free_pages() > keep;
        while let Some(surplus @ 1..) = pages.free_pages().checked_sub(keep) {
            self.lock(|State { supply, share, ledger, .. }| {
                let count = surplus.min(ledger.tuning.pages_at_once());
                supply.release(share, count as i32);
                supply.take_back(pages, count);
            });
        }
        has_surplus
    }

    #[inline(always)]
    pub fn has_spool(&self) -> bool {
        linked::HAS_SPOOL && linked::SPOOL.is_linked() && self.lock(|state| state.mailbox.is_some())
    }
}

impl Access for Shared {
    #[inline(always)]
    fn ledger<R>(&self, work: impl FnOnce(&mut Ledger) -> R) -> R {
        self.lock(|state| work(&mut state.ledger))
    }

    fn now(&self) -> Instant {
        self.platform.now()
    }

    fn end_flush(&self, flush: &Flush) -> Result<(), Failures> {
        self.lock(|state| state.end_flush(flush, false))
    }
}

impl Spooled for Shared {
    #[inline(always)]
    fn mailbox<R>(&self, work: impl FnOnce(&mut Mailbox, &mut Ledger) -> R) -> Option<R> {
        self.lock(|State { mailbox, ledger, .. }| Some(work(mailbox.get_mut()?, ledger)))
    }
}

impl Supplier for Shared {
    fn lock_supply<R>(&self, _: u16, work: impl FnOnce(&mut Supply, &mut Share, &mut Ledger) -> R) -> R {
        self.lock(|state| work(&mut state.supply, &mut state.share, &mut state.ledger))
    }
}
