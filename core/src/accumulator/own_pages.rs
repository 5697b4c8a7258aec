//! Pages that a sender fills outside the lock, because what it sends is large or runs the user's code.

use core::mem;

use super::Supply;
use crate::Error;
use crate::ledger::{Access, Ledger, News};
use crate::pool::{Draft, LARGEST_DEVICE_PAGE, Pool};
use crate::wire::record::Paged;

/// The most that is copied under the lock, which on a device holds off interrupts. Anything larger leaves the rest of
/// its last page unused.
pub(crate) fn inline_len(page_size: u32) -> u32 {
    if page_size > LARGEST_DEVICE_PAGE { page_size.saturating_mul(4).min(65_536) } else { page_size }
}

/// The way to a supply of pages, under the same lock as its ledger.
pub(crate) trait Supplier: Access {
    fn supply<R>(&self, work: impl FnOnce(&mut Supply, &mut Ledger) -> R) -> R;

    /// Gives up pages, and a claim on some.
    #[cold]
    fn give_back(&self, pages: &mut Pool, claim: u32) {
        self.supply(|supply, _| {
            supply.take_back(pages, u32::MAX);
            supply.claimed -= claim;
        });
        self.stir();
    }
}

/// Unless the draft is taken from it, the pages go back, even after a panic.
pub(crate) struct OwnPages<'a, S: Supplier> {
    supplier: &'a S,
    blank: Pool,
    draft: Draft,
}

impl<'a, S: Supplier> OwnPages<'a, S> {
    pub fn new(supplier: &'a S, page_size: u32) -> Self {
        Self { supplier, blank: Pool::empty(page_size), draft: Draft::default() }
    }

    /// Takes pages for `len` bytes, the first `headroom` of which are left for a prefix. If there are too few, a sender
    /// that `will_wait` gets a `claim` on them, which it must release or bring back here.
    #[inline]
    pub fn take(
        &mut self,
        headroom: u32,
        len: u32,
        tracked: bool,
        will_wait: bool,
        claim: &mut u32,
    ) -> Result<Paged<'_>, Error> {
        if tracked {
            self.supplier.ledger(|ledger| ledger.receipts.check_room())?;
        }
        let (needed, mut news) = (self.blank.pages_for(len, 0), News::NONE);
        let is_open = self.supplier.supply(|supply, ledger| {
            supply.claimed -= mem::take(claim);
            if supply.has(needed, &mut news) {
                supply.pool.give(needed, &mut self.blank);
                supply.note_use();
            } else if will_wait && supply.claimed == 0 {
                (supply.claimed, *claim) = (needed, needed);
            }
            ledger.check_open().is_ok()
        });
        if news != News::NONE {
            self.supplier.call_runner();
        }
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
            self.supplier.give_back(&mut self.blank, 0);
        }
    }
}
