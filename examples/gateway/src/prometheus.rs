//! The producer's metrics, through the `metrics` crate.

use batchling_std::Producer;
use metrics::{counter, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;

/// Each scrape has a recorder of its own, so the series of a topic end when the producer forgets the topic.
pub fn render(producer: &Producer) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || record(producer));
    recorder.handle().render()
}

fn record(producer: &Producer) {
    let metrics = producer.metrics();
    counter!("kafka_accepted_records_total").absolute(metrics.accepted);
    counter!("kafka_delivered_records_total").absolute(metrics.delivered.records);
    counter!("kafka_failed_records_total").absolute(metrics.not_written.records + metrics.unknown.records);
    counter!("kafka_retries_total").absolute(metrics.retries);
    counter!("kafka_throttled_milliseconds_total").absolute(metrics.throttled_millis);
    gauge!("kafka_pending_records").set(metrics.pending() as f64);
    gauge!("kafka_oldest_record_age_seconds").set(metrics.oldest_age_millis as f64 / 1000.0);
    if let Some(spool) = metrics.spool {
        gauge!("kafka_spool_free_bytes").set(spool.room as f64);
        counter!("kafka_spool_lost_records_total").absolute(spool.lost);
    }
    for topic in producer.topic_metrics() {
        let label = [("topic", topic.name().to_owned())];
        counter!("kafka_topic_delivered_records_total", &label).absolute(topic.delivered.records);
        counter!("kafka_topic_delivered_bytes_total", &label).absolute(topic.delivered.bytes);
        counter!("kafka_topic_failed_records_total", &label)
            .absolute(topic.not_written.records + topic.unknown.records);
        gauge!("kafka_topic_refused", &label).set(u8::from(topic.refusal.is_some()));
    }
}
