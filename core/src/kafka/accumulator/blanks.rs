//! Unused batches. There are at least as many batches as pages, and one in use holds a page.

use super::{Batch, Entry, Mark, TopicPartition};
use crate::common::gated::Gated;
use crate::common::heap;
use crate::common::storage::{Item, Stack};

pub(crate) struct Blanks {
    unused: Stack<Batch>,
    in_use: Gated<u32, { heap::IS_PRESENT as usize }>,
}

impl Blanks {
    pub fn new(unused: Stack<Batch>) -> Self {
        Self { unused, in_use: Gated::default() }
    }

    /// So many new batches on the heap.
    pub fn allocate(count: u32) -> Stack<Batch> {
        let mut batches = Stack::default();
        (0..count).for_each(|_| batches.push(Item::boxed(Batch::default())));
        batches
    }

    /// Adds `more` batches, for new pages.
    pub fn add(&mut self, more: Stack<Batch>) {
        self.unused.rest_on(more);
    }

    /// How many batches are in use. Only a build with a heap counts them.
    pub(super) fn in_use(&self) -> u32 {
        self.in_use.get().copied().unwrap_or(0)
    }

    /// An empty batch, for `first` to go in.
    pub fn open_batch(&mut self, tp: TopicPartition, first: &Entry, mark: Mark) -> Option<Item<Batch>> {
        let mut batch = self.unused.pop()?;
        *batch = Batch::new(tp, first, mark);
        self.in_use.get_mut().into_iter().for_each(|count| *count += 1);
        Some(batch)
    }

    #[inline(always)]
    pub fn put(&mut self, batch: Item<Batch>) {
        self.unused.push(batch);
        self.in_use.get_mut().into_iter().for_each(|count| *count -= 1);
    }
}
