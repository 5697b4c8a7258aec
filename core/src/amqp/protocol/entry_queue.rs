//! The pages of the entries that the runner has taken from the publishers, oldest first.

use crate::Bytes;
use crate::amqp::entry::{Entry, Prefix};
use crate::amqp::shared::{OpenBatch, Shared};
use crate::common::pool::{Chain, Pool};
use crate::common::spool::{Ordinal, SpoolField};
use crate::common::storage::Table;

/// The entries that were taken in one go.
pub(in crate::amqp) struct SealedBatch {
    chain: Chain,
    len: u32,
    /// The flush generation of its first entry.
    generation: u32,
    accepted_at: SpoolField<AcceptedAt>,
}

/// When a batch's first entry was accepted, on this boot's monotonic clock, if that is known.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))] // An alignment of 8 would pad every batch, even in a build without a spool.
struct AcceptedAt(Option<i64>);

pub(super) struct EntryQueue {
    /// While this is full, new entries gather in the publishers' open batch. That fills pages and writes under load,
    /// and needs no linger.
    batches: Table<SealedBatch>,
    /// Pages that are on their way back to the publishers, and one that is kept for moving entries.
    /// A move may use that one up. The batch that was moved to then has room for the rest of the oldest page.
    /// With a spool, these are the pages that entries are read back to.
    spare: Pool,
}

impl EntryQueue {
    pub fn new(batches: Table<SealedBatch>, reserve: Pool) -> Self {
        Self { batches, spare: reserve }
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.batches.is_full()
    }

    /// Check [`Self::is_full`] first.
    pub fn push(&mut self, OpenBatch { draft, len, generation }: OpenBatch) {
        if len > 0 {
            self.batches.push(SealedBatch {
                chain: draft.finish(),
                len,
                generation,
                accepted_at: SpoolField::default(),
            });
        }
    }

    /// As [`Self::push`], for entries that come from a spool. The spool keeps track of their flushes.
    pub fn push_chain(&mut self, chain: Chain, len: u32, accepted_at: Option<i64>) {
        let mut batch = SealedBatch { chain, len, generation: 0, accepted_at: SpoolField::default() };
        *batch.accepted_at = AcceptedAt(accepted_at);
        if len > 0 {
            self.batches.push(batch);
        }
    }

    pub fn spare(&mut self) -> &mut Pool {
        &mut self.spare
    }

    /// The ordinal of the oldest entry, and when the first entry of its batch was accepted.
    pub fn oldest_stored(&self) -> Option<(Ordinal, Option<i64>)> {
        Some((self.oldest()?.prefix.ordinal()?, self.batches.first()?.accepted_at.0))
    }

    /// The flush generation of the oldest entry.
    pub fn generation(&self) -> Option<u32> {
        self.batches.first().map(|batch| batch.generation)
    }

    /// Whether the oldest entry, which has this prefix, is the only one.
    pub fn has_only(&self, prefix: &Prefix) -> bool {
        matches!(&*self.batches, [batch] if batch.len == prefix.entry_len())
    }

    /// The entries from byte `offset` of the queue to the end of their batch.
    pub fn starting_at(&self, mut offset: u32) -> Option<Bytes<'_>> {
        for batch in self.batches.iter() {
            if offset < batch.len {
                let mut entries = batch.chain.view(batch.len);
                entries.split_to(offset as usize);
                return Some(entries);
            }
            offset -= batch.len;
        }
        None
    }

    pub fn oldest(&self) -> Option<Entry<'_>> {
        self.batches.first().and_then(|batch| Entry::first(batch.chain.view(batch.len)))
    }

    /// Frees the oldest entry. If there is a `target`, the entry is first copied there, with `prefix` as its prefix.
    pub fn remove_oldest(&mut self, prefix: &Prefix, target: Option<&mut OpenBatch>) {
        let Some(batch) = self.batches.first_mut() else { return };
        let len = prefix.entry_len();
        if let Some(target) = target {
            if target.len == 0 {
                target.generation = batch.generation;
            }
            batch.chain.drain(Prefix::LEN, None, &mut self.spare);
            target.draft.put(&prefix.to_bytes(), &mut self.spare);
            batch.chain.drain(len - Prefix::LEN, Some(&mut target.draft), &mut self.spare);
            target.len += len;
        } else {
            batch.chain.drain(len, None, &mut self.spare);
        }
        batch.len -= len;
        if batch.len == 0 {
            self.batches.remove(0);
        }
    }

    /// Gives all spare pages but one back to the publishers. Gives whether there were any.
    pub fn return_pages(&mut self, shared: &Shared) -> bool {
        shared.return_pages(&mut self.spare, 1)
    }
}
