//! `perf` sends what it says, and reports it.

use std::collections::BTreeSet;

use batchling_testkit::{Cluster, Fault, ResponseError};

use crate::harness::Site;

#[test]
fn it_sends_exactly_the_records_that_it_reports() {
    let site = Site::of(Cluster::new(3).with_topic("t", 6));
    let ended = site.batchling("perf -b BROKERS -t t --records 5003 --size 30 --keys 12 --threads 3 --json").run();
    let report: serde_json::Value = serde_json::from_str(&ended.succeeds().stdout).unwrap();
    assert_eq!(report["records"], 5003);
    let figures = ["/seconds", "/records_per_second", "/cpu_ns_per_record", "/peak_rss_bytes", "/latency_us/p50"];
    for figure in figures.into_iter().filter(|figure| cfg!(unix) || !figure.contains('_')) {
        assert!(report.pointer(figure).unwrap().as_f64().unwrap() > 0.0, "{figure} in {report}");
    }
    assert!(["p50", "p99", "max"].map(|rank| report["latency_us"][rank].as_u64().unwrap()).is_sorted());

    let records = site.cluster.records("t");
    assert_eq!(records.len(), 5003);
    assert!(records.iter().all(|record| record.value.as_deref() == Some(b"abcdefghijklmnopqrstuvwxyzabcd")));
    let keys: BTreeSet<_> = records.into_iter().map(|record| record.key.unwrap()).collect();
    assert_eq!(keys, (0..12).map(|key| format!("{key:010}").into_bytes()).collect());
    assert!(site.cluster.batches().iter().all(|batch| batch.producer_id >= 0));
    assert!(site.cluster.requests().iter().filter_map(|request| request.acks).all(|acks| acks == -1));
}

#[test]
fn it_reports_for_people_and_sends_no_keys_unless_asked() {
    let site = Site::new();
    let report = site.batchling("perf -b BROKERS -t t --records 2 --size 0 --threads 4").run().succeeds().stdout;
    assert!(report.contains("2 acknowledged") && report.contains("from a sample of 2"), "{report}");
    assert_eq!(site.pairs(), ["null=", "null="]);
}

#[test]
fn a_run_with_a_failure_prints_no_figures() {
    let site = Site::new();
    let ended = site.batchling("perf -b BROKERS -t t --records 5000 --size 2000000").run();
    assert_eq!(ended.exits(1).saying("max.request.size").saying("0 undelivered").stdout, "");
    site.cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).always());
    let ended = site.batchling("perf -b BROKERS -t t --records 10 --size 1 --timeout 1").run();
    assert_eq!(ended.exits(1).saying("may not use the topic").stdout, "");
}

#[test]
fn a_refusal_that_passes_counts_as_latency() {
    let site = Site::new();
    site.cluster.deny_writes("t");
    let running = site.batchling("perf -b BROKERS -t t --records 10 --size 1 --json --timeout 1000").start();
    running.wait_to_say("may not use the topic");
    std::thread::sleep(std::time::Duration::from_millis(500));
    site.cluster.allow("t");
    let report: serde_json::Value = serde_json::from_str(&running.finish().succeeds().stdout).unwrap();
    assert_eq!(report["records"], 10);
    assert!(report["latency_us"]["p50"].as_u64().unwrap() >= 500_000, "{report}");
}
