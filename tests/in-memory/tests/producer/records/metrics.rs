use batchling::{LinkState, Record};
use batchling_testkit::{ApiKey, Fault, ResponseError};

use super::*;

#[test]
fn records_and_bytes_are_counted_by_outcome() {
    let (cluster, sim, producer) = start(config().batch_size(1061).discard_refused(true), HOST);
    let topic = producer.topic("t").unwrap();
    let send = |count| (0..count).for_each(|_| topic.try_send(Record::new(&[0; 43])).unwrap());
    sim.block_on(topic.partitions(PATIENCE)).unwrap();

    cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).on(ApiKey::Produce).times(2));
    send(10);
    assert_eq!(producer.metrics().pending(), 10);
    let started = sim.elapsed();
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    let latency = sim.elapsed() - started;
    cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).on(ApiKey::Produce));
    send(3);
    sim.block_on(producer.flush(PATIENCE)).unwrap_err();
    cluster.inject(Fault::error(ResponseError::UnknownServerError).on(ApiKey::Produce));
    send(2);
    sim.block_on(producer.flush(PATIENCE)).unwrap_err();

    // Each record takes 7 bytes beside its value.
    let metrics = producer.metrics();
    let volumes = [metrics.delivered, metrics.not_written, metrics.unknown, metrics.sent];
    let counts = volumes.map(|volume| (volume.records, volume.bytes, volume.batches));
    assert_eq!(counts, [(10, 500, 1), (3, 150, 1), (2, 100, 1), (35, 1750, 5)]);
    assert_eq!((metrics.accepted, metrics.pending(), metrics.retries), (15, 0, 2));
    assert_eq!(metrics.batch_fill(), 0.5);
    assert!(latency > Duration::from_millis(100));
    assert_eq!((metrics.mean_latency(), metrics.latency_max_millis.into()), (latency, latency.as_millis()));
    assert_eq!((metrics.pool.used, metrics.pool.peak, metrics.link), (0, 4096, LinkState::Connected));
}
