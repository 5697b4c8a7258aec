//! A consumer's calls on partitions, offsets and topics.

mod commits;
mod host;
mod offsets;
mod pauses;
mod resets;
mod times;
mod topics;

use batchling_testkit::{Cluster, Foreign};

use crate::numbered;

/// The topic `t`, whose two partitions hold `a0000`.. and `b0000`.., in batches of ten.
fn two_partitions(records: usize) -> Cluster {
    let cluster = Cluster::new(1).with_topic("t", 2);
    for (partition, prefix) in [(0, "a"), (1, "b")] {
        numbered(prefix, records).chunks(10).for_each(|batch| cluster.append("t", partition, Foreign::of(batch)));
    }
    cluster
}

/// The offset of each fetch for a partition of `t`, with repeats in a row left out.
fn fetched_offsets(cluster: &Cluster, partition: i32) -> Vec<i64> {
    let fetches = cluster.requests().into_iter().flat_map(|request| request.fetches);
    let mut offsets = Vec::from_iter(fetches.filter(|fetch| fetch.1 == partition).map(|fetch| fetch.2));
    offsets.dedup();
    offsets
}
