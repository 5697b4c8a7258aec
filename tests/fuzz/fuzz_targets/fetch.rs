//! Replies to Metadata, Fetch, ListOffsets and OffsetForLeaderEpoch, with the batches and records in them.
#![no_main]

use batchling_fuzz::{Aim, Case, consumer, fetching};
use batchling_testkit::ApiKey::{Fetch, ListOffsets, Metadata, OffsetForLeaderEpoch};

batchling_fuzz::target!(Aim::Kafka(&[Metadata, Fetch, ListOffsets, OffsetForLeaderEpoch]), |case: &Case| {
    if case.flag(7) { fetching::scenario(case) } else { consumer::scenario(case, false) }
});
