//! Pages that a sender fills outside the lock, because what it sends is large or runs the user's code.

use core::mem;

use super::{Rank, Share, Supply};
use crate::Error;
use crate::common::ledger::{Access, Ledger, Need, WakeReasons};
use crate::common::pool::{Draft, PAGE_SIZE, Paged, Pool};
use crate::common::tuning::LARGEST_DEVICE_PAGE;

/// The most that is copied under the lock, which on a device holds off interrupts. Anything larger leaves the rest of
/// its last page unused.
pub(crate) fn inline_len(page_size: u32) -> u32 {
    if page_size > LARGEST_DEVICE_PAGE { page_size.saturating_mul(4).min(65_536) } else { page_size }
}

/// The way to a supply of pages, under the same lock as its ledger.
pub(crate) trait Supplier: Access + Sized {
    /// Runs `work` under the lock, with the share of `topic`.
    fn lock_supply<R>(&self, topic: u16, work: impl FnOnce(&mut Supply, &mut Share, &mut Ledger) -> R) -> R;

    /// As [`Self::lock_supply`], and then wakes the runner if `work` has given it a reason.
    fn supply(&self, topic: u16, work: &mut dyn FnMut(&mut Supply, &mut Share, &mut Ledger) -> bool) -> bool {
        let (result, wake) =
            self.lock_supply(topic, |supply, share, ledger| (work(supply, share, ledger), ledger.signal.is_notified()));
        if wake {
            self.wake_runner();
        }
        result
    }

    /// Adds the name of `topic` to an error about a refusal, or about a wait that has timed out because of one.
    fn name_topic(&self, _topic: u16, _error: &mut Error) {}
}

/// Unless the draft is taken from it, the pages go back, even after a panic.
pub(crate) struct OwnPages<'a, S: Supplier> {
    supplier: &'a S,
    topic: u16,
    blank: Pool,
    draft: Draft,
}

impl<'a, S: Supplier> OwnPages<'a, S> {
    pub fn new(supplier: &'a S, topic: u16) -> Self {
        Self { supplier, topic, blank: Pool::empty(PAGE_SIZE as u32), draft: Draft::default() }
    }

    /// Takes pages for `len` bytes, the first `headroom` of which are left for a prefix. Sets the pages of `need` to
    /// how many that is.
    #[inline]
    pub fn take(&mut self, headroom: u32, len: u32, rank: Rank, need: &mut Need) -> Result<Paged<'_>, Error> {
        if need.receipt {
            self.supplier.ledger(|ledger| ledger.check_open().and(ledger.receipts.check_room()))?;
        }
        let is_open = self.supplier.supply(self.topic, &mut |supply, share, ledger| {
            // The size of a page can change, so it is read under the lock.
            self.blank = Pool::empty(supply.pool.page_size());
            need.pages = self.blank.pages_for(len, 0);
            let mut reasons = WakeReasons::NONE;
            if supply.grant(need.pages, share, rank, &mut reasons) {
                supply.pool.give(need.pages, &mut self.blank);
            }
            _ = ledger.signal.notify(reasons);
            ledger.check_open().is_ok()
        });
        if self.blank.free_pages() == 0 {
            return Err(if is_open { Error::Full } else { Error::Closed });
        }
        self.draft = Draft::with_headroom(headroom, &mut self.blank);
        Ok(Paged(&mut self.draft, &mut self.blank))
    }
}

impl<S: Supplier> Drop for OwnPages<'_, S> {
    fn drop(&mut self) {
        mem::take(&mut self.draft).free(&mut self.blank);
        if self.blank.free_pages() > 0 {
            self.supplier.supply(self.topic, &mut |supply, share, ledger| {
                let before = supply.pool.free_pages();
                supply.take_back(&mut self.blank, u32::MAX);
                supply.release(share, (supply.pool.free_pages() - before) as i32);
                _ = ledger.signal.notify(WakeReasons::WAITERS);
                true
            });
        }
    }
}
