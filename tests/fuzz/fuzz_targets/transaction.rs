//! Replies to every request that a transaction makes.
#![no_main]

use batchling_fuzz::{Aim, transaction};
use batchling_testkit::ApiKey::{
    AddOffsetsToTxn, AddPartitionsToTxn, EndTxn, FindCoordinator, InitProducerId, Produce, TxnOffsetCommit,
};

batchling_fuzz::target!(
    Aim::Kafka(&[
        FindCoordinator,
        InitProducerId,
        AddPartitionsToTxn,
        Produce,
        AddOffsetsToTxn,
        TxnOffsetCommit,
        EndTxn
    ]),
    transaction::scenario
);
