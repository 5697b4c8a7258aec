//! How records are fetched: from logs that change, from followers, rarely, in large batches and from many partitions.

mod changed_logs;
mod commands;
mod followers;
mod large_batches;
mod random;
mod scale;

use batchling_testkit::Foreign;

use crate::*;

/// Appends a batch for each value, so that the log can be cut after any.
fn append_each(cluster: &Cluster, partition: i32, values: &[String]) {
    values.iter().for_each(|value| cluster.append("t", partition, Foreign::of([value])));
}

/// Every value and every error until none has come for 20 seconds. An error is in brackets.
fn history(simulation: &Simulation, consumer: &mut Consumer) -> Vec<String> {
    let events = std::iter::from_fn(|| match simulation.block_on(consumer.next_within(ms(20_000))) {
        Ok(record) => record.map(text),
        Err(Error::TimedOut(_)) => None,
        Err(Error::Truncated { topic, partition, offset, resumes_at }) => {
            Some(format!("[{topic}/{partition} cut from {offset} to {resumes_at}]"))
        }
        Err(Error::TopicRecreated(topic)) => Some(format!("[{topic} made again]")),
        Err(error) => Some(format!("[{error:?}]")),
    });
    events.take(100_000).collect()
}

fn after(event: &str, values: &[String]) -> Vec<String> {
    [&[event.to_owned()], values].concat()
}

/// Has the cluster offer no more than Kafka 2.1 does.
fn act_as_kafka_2_1(cluster: &Cluster) {
    use ApiKey::*;
    for (api, version) in
        [(Metadata, 7), (Fetch, 10), (ListOffsets, 4), (OffsetForLeaderEpoch, 2), (OffsetCommit, 6), (OffsetFetch, 5)]
    {
        cluster.cap_version(api, version);
    }
}
