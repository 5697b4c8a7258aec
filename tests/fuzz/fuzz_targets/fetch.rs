//! Replies to Fetch and ListOffsets, with the batches and records in them.
#![no_main]

use batchling_fuzz::{Aim, consumer};
use batchling_testkit::ApiKey::{Fetch, ListOffsets};

batchling_fuzz::target!(Aim::Kafka(&[Fetch, ListOffsets]), |case| consumer::scenario(case, false));
