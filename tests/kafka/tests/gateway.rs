//! `examples/gateway` as its users run it, on a broker that freezes.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use batchling_kafka::{Cluster, wait_for};
use rustix::process::{Pid, Signal, kill_process};

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

struct Gateway {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    address: String,
}

impl Gateway {
    fn start(brokers: &str, spool: &Path) -> Self {
        let program = std::env::var_os("BATCHLING_GATEWAY").expect("`tests/run kafka-gateway` builds the gateway");
        let mut command = Command::new(program);
        command
            .env("KAFKA_BOOTSTRAP_SERVERS", brokers)
            .env("GATEWAY_SPOOL", spool)
            .env("GATEWAY_LISTEN", "127.0.0.1:0");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let address = output.next().unwrap().unwrap().strip_prefix("listening on ").unwrap().into();
        Self { child, output, address }
    }

    /// The status and the body of the answer.
    fn ask(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let (mut stream, mut answer, len) = (TcpStream::connect(&self.address).unwrap(), String::new(), body.len());
        let head = format!("{request} HTTP/1.1\r\nHost: test\r\nConnection: close\r\nContent-Length: {len}\r\n");
        stream.write_all(format!("{head}{headers}\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn post(&self, topic: &str, value: &str) -> u16 {
        self.ask(&format!("POST /topics/{topic}"), "", value).0
    }

    fn health(&self) -> (u16, String) {
        self.ask("GET /health", "", "")
    }

    fn metric(&self, series: &str) -> Option<f64> {
        let (_, text) = self.ask("GET /metrics", "", "");
        text.lines().find_map(|line| Some(line.strip_prefix(series)?.strip_prefix(' ')?.parse().unwrap()))
    }

    fn wait_for_metric(&self, series: &str, value: f64) {
        wait_for(series, || (self.metric(series) == Some(value)).then_some(()));
    }

    /// Sends SIGTERM, and gives the last line.
    fn terminate(mut self) -> String {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert!(wait_for("the gateway's end", || self.child.try_wait().unwrap()).success());
        self.output.next().unwrap().unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn every_record_that_got_202_arrives_once_through_a_freeze_a_missing_topic_a_stop_and_a_kill() {
    let kafka = Cluster::with_brokers(1).property("auto.create.topics.enable", "true").start();
    kafka.create_topic("readings", 1, &[]);
    let folder = tempfile::tempdir().unwrap();
    let start = || Gateway::start(kafka.bootstrap(), &folder.path().join("spool"));

    let gateway = start();
    wait_for("health", || (gateway.health().0 == 200).then_some(()));
    let headers =
        format!("Key: sensor-7\r\nTraceparent: {TRACE}\r\nTracestate: a=1\r\nTracestate: b=2\r\nCookie: c\r\n");
    assert_eq!(gateway.ask("POST /topics/readings", &headers, "0").0, 202);
    gateway.wait_for_metric("kafka_topic_delivered_records_total{topic=\"readings\"}", 1.0);
    assert_eq!(gateway.post("no%20name", "-"), 400);
    assert_eq!(gateway.post("readings", &"-".repeat(1_500_000)), 413);
    assert_eq!(gateway.post("alarms", "-"), 404);

    // The producer is idle, so only the check can find this out.
    kafka.broker(1).freeze();
    let frozen_at = Instant::now();
    let (status, cause) = gateway.health();
    println!("after {:?}: {cause}", frozen_at.elapsed());
    assert!(status == 503 && cause.contains(kafka.bootstrap()) && cause.contains("did not answer"), "{cause}");
    assert_eq!(gateway.post("alarms", "fire"), 202);
    (1..50).for_each(|number| assert_eq!(gateway.post("readings", &number.to_string()), 202));
    assert_eq!(gateway.health().0, 503);

    // This client never finishes its request.
    let mut stalled = TcpStream::connect(&gateway.address).unwrap();
    stalled.write_all(b"POST /topics/readings HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n-").unwrap();
    assert_eq!(gateway.metric("kafka_pending_records"), Some(50.0));
    assert!(gateway.metric("kafka_oldest_record_age_seconds").unwrap() >= 3.0);
    assert_eq!(gateway.terminate(), "stopped with 50 records in the spool");
    let gateway = start();
    assert_eq!(gateway.post("readings", "50"), 202);
    drop(gateway);

    kafka.broker(1).thaw();
    let gateway = start();
    gateway.wait_for_metric("kafka_topic_refused{topic=\"alarms\"}", 1.0);
    gateway.wait_for_metric("kafka_pending_records", 1.0);
    assert_eq!(gateway.health(), (200, "ok\n".into()));
    assert_eq!(gateway.metric("kafka_topic_refused{topic=\"readings\"}"), Some(0.0));
    kafka.create_topic("alarms", 1, &[]);
    gateway.wait_for_metric("kafka_pending_records", 0.0);
    gateway.wait_for_metric("kafka_oldest_record_age_seconds", 0.0);
    assert_eq!(gateway.post("readings", "51"), 202);
    assert_eq!(gateway.terminate(), "stopped with 0 records in the spool");

    assert_eq!(kafka.committed_values("alarms"), ["fire"]);
    assert_eq!(kafka.committed_values("readings"), Vec::from_iter((0..52).map(|number| number.to_string())));
    let first = Vec::from_iter(kafka.read_back("readings")).remove(0).content;
    let traces = [("traceparent", TRACE), ("tracestate", "a=1"), ("tracestate", "b=2")];
    assert_eq!(first.headers, traces.map(|(name, value)| (name.into(), Some(value.into()))));
    assert_eq!(first.key, Some("sensor-7".into()));
}
