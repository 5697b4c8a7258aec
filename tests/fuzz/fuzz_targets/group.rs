//! Replies from a group's coordinator.
#![no_main]

use batchling_fuzz::{Aim, consumer};
use batchling_testkit::ApiKey::{
    ConsumerGroupHeartbeat, FindCoordinator, Heartbeat, JoinGroup, LeaveGroup, OffsetCommit, OffsetFetch, SyncGroup,
};

const AIM: Aim = Aim::Kafka(&[
    FindCoordinator,
    JoinGroup,
    SyncGroup,
    Heartbeat,
    LeaveGroup,
    ConsumerGroupHeartbeat,
    OffsetCommit,
    OffsetFetch,
]);

batchling_fuzz::target!(AIM, |case| consumer::scenario(case, true));
