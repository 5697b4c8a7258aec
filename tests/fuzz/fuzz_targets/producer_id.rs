//! Replies to InitProducerId.
#![no_main]

use batchling_fuzz::{Aim, producer};
use batchling_testkit::ApiKey;

batchling_fuzz::target!(Aim::Kafka(&[ApiKey::InitProducerId]), producer::scenario);
