//! Replies to Metadata.
#![no_main]

use batchling_fuzz::{Aim, producer};
use batchling_testkit::ApiKey;

batchling_fuzz::target!(Aim::Kafka(&[ApiKey::Metadata]), producer::scenario);
