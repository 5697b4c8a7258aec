//! The harness itself, checked with other clients, so that a failure elsewhere is batchling's.

use std::io::Write;
use std::process::{Command, Stdio};

use batchling_kafka::{Cluster, Listener, java, shared, wait_for};

fn feed(producer: &mut Command, lines: &[u8]) {
    let mut producer = producer.stdin(Stdio::piped()).spawn().unwrap();
    producer.stdin.take().unwrap().write_all(lines).unwrap();
    assert!(producer.wait().unwrap().success());
}

fn produce(mut kcat: Command, topic: &str, lines: &[u8]) {
    feed(kcat.args(["-P", "-t", topic, "-p0", "-K:"]), lines);
}

#[test]
fn read_back_keeps_binary_null_and_empty_apart() {
    let kafka = shared();
    let topic = kafka.new_topic(2, &[]);
    let mut kcat = kafka.kcat();
    kcat.args(["-H", "empty=", "-H", "null"]);
    produce(kcat, &topic, b"\xff\0:\0\xfe\nkeyless\n:\n");

    let records = Vec::from_iter(kafka.read_back(&topic));
    let fields = records.iter().map(|record| {
        let content = &record.content;
        (record.offset, content.key.as_deref(), content.value.as_deref())
    });
    let expected =
        [(0, Some(&b"\xff\0"[..]), Some(&b"\0\xfe"[..])), (1, None, Some(b"keyless")), (2, Some(b""), Some(b""))];
    assert_eq!(Vec::from_iter(fields), expected);
    let headers = [("empty".into(), Some(vec![])), ("null".into(), None)];
    assert_eq!(records[0].content.headers, headers);
}

#[test]
fn a_topic_grows_and_comes_back_empty_after_deletion() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[("retention.ms", "-1")]);
    produce(kafka.kcat(), &topic, b"a:1\n");
    kafka.grow_topic(&topic, 3);
    assert_eq!(kafka.end_offsets(&topic), [1, 0, 0]);
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 2, &[]);
    assert_eq!(kafka.end_offsets(&topic), [0, 0]);
}

#[test]
fn leadership_moves_off_frozen_and_killed_brokers_behind_a_secure_proxied_listener() {
    let login = "org.apache.kafka.common.security.scram.ScramLoginModule required";
    let cluster = Cluster::with_brokers(3)
        .listener(Listener::new("CLIENT", "SASL_PLAINTEXT").proxied())
        .property("listener.name.client.sasl.enabled.mechanisms", "SCRAM-SHA-256")
        .property("listener.name.client.scram-sha-256.sasl.jaas.config", &format!("{login};"))
        .format_arguments(&["--add-scram", "SCRAM-SHA-256=[name=ada,password=test]"])
        .start();
    let topic = cluster.new_topic(1, &[]);
    let send = || {
        let mut java = java::command("org.apache.kafka.tools.ConsoleProducer");
        java.args(["--sync", "--topic", &topic, "--bootstrap-server"])
            .arg(cluster.address("CLIENT"))
            .arg("--command-property=security.protocol=SASL_PLAINTEXT")
            .arg("--command-property=sasl.mechanism=SCRAM-SHA-256")
            .arg(format!("--command-property=sasl.jaas.config={login} username=ada password=test;"));
        feed(&mut java, b"value\n");
    };
    let leader = || cluster.broker(cluster.leader(&topic, 0));

    let first = leader();
    send();
    assert!(first.proxy("CLIENT").connections() > 0);

    first.freeze();
    wait_for("a new leader", || (leader().id() != first.id()).then_some(()));
    first.thaw();
    cluster.wait_in_sync(&topic);

    let second = leader();
    second.kill();
    assert_ne!(leader().id(), second.id());
    second.restart();
    cluster.wait_in_sync(&topic);
    send();
    assert_eq!(cluster.read_back(&topic).count(), 2);
}
