//! How several topics share one pool. A memory for one topic links none of this.

use super::{Rank, Share};

/// A topic may hold this many times the pages that are free. So one topic leaves an eighth of the pool, a second leaves
/// an eighth of that, and topics that all keep sending end up with equal parts.
const HELD_PER_FREE_PAGE: u32 = 7;

/// In a small pool an eighth is next to nothing. There, a page is also left for each topic that holds none, up to this
/// many and a quarter of the pool.
const IDLE_TOPICS_RESERVED: u32 = 8;

/// The runner may need this many pages beyond a topic's limit, to send the first of its records.
const OVERDRAFT: u32 = 2;

/// What it takes to leave room for every topic.
pub(crate) struct Reserves {
    /// Pages that senders have in all.
    pub(super) capacity: u32,
    /// How many topics there can be that hold no page.
    pub(super) idle_topics: u32,
    /// The one claim that a topic has, so that other topics cannot starve its large record.
    pub(super) claimed: u32,
}

impl Reserves {
    /// Whether a topic may take `pages` of the `free` ones. If the first of its waiting sends may not, it may get a
    /// claim on them.
    pub fn admit(&mut self, pages: u32, free: u32, drops_oldest: bool, share: &mut Share, rank: Rank) -> bool {
        // A claim may never be met, while a refused topic holds the pages. So it does not bar a topic's first page.
        let claimed = if share.held == 0 && pages == 1 { 0 } else { self.claimed - share.claim };
        let Some(left) = free.checked_sub(pages.saturating_add(claimed)) else {
            // Until the topic holds nothing, its own pages are the ones to wait for.
            if rank == Rank::First && share.held == 0 && self.claimed == 0 {
                self.claimed = pages;
                share.claim = pages;
            }
            return false;
        };
        share.held == 0 || drops_oldest || left >= self.for_others(share.held + pages)
    }

    /// The pages that the runner leaves free when it routes and splits a topic's batches. In a large pool that is
    /// about half of the reserve, because a topic that has filled its part must still be able to fill a link.
    pub fn beyond_moves(&self) -> u32 {
        self.for_others(self.capacity / 2)
    }

    /// The pages that the runner leaves free even for a topic whose batches the broker takes. The broker may refuse the
    /// next one, and a batch may then have to be split before it can be tried.
    pub fn least(&self) -> u32 {
        self.for_idle_topics() + 1
    }

    /// The pages that a topic must leave free when it holds `held`.
    fn for_others(&self, held: u32) -> u32 {
        (held / HELD_PER_FREE_PAGE).max((self.for_idle_topics() + OVERDRAFT).min(held))
    }

    fn for_idle_topics(&self) -> u32 {
        self.idle_topics.min(IDLE_TOPICS_RESERVED).min(self.capacity / 4)
    }
}
