//! The chores, checked by Java's Admin client and consumer. Spring writes some of the dead letters.

mod relay;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use batchling_kafka::{PATIENCE, java, shared, wait_for};
use batchling_std::consumer::{Consumer, GroupProtocol, HandlerError, Listener, Subscription};
use batchling_std::{Header, Producer, Record, Timestamp};
use batchling_testkit::ApiKey;
use serde_json::{Value, json};

use self::relay::Relay;

/// Asks `Chores.java`. One JVM serves all the tests, and ends with its input.
fn ask_java(question: String) -> String {
    static JAVA: LazyLock<Mutex<(Child, BufReader<ChildStdout>)>> = LazyLock::new(|| {
        let mut java = java::command("Chores");
        let mut child = java.arg(shared().bootstrap()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Mutex::new((child, answers))
    });
    let (child, answers) = &mut *JAVA.lock().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "{question}").unwrap();
    answers.lines().next().expect("Java has failed").unwrap()
}

/// Gives the command's JSON, or its message if it fails with 1.
fn chore(line: String) -> Result<Value, String> {
    chore_at(shared().bootstrap(), line)
}

fn chore_at(brokers: &str, line: String) -> Result<Value, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_batchling"));
    let ended = command.args(line.split(' ')).args(["-b", brokers, "--timeout=120", "-J"]).output().unwrap();
    match ended.status.code() {
        Some(0) => Ok(serde_json::from_slice(&ended.stdout).unwrap()),
        Some(1) => Err(String::from_utf8(ended.stderr).unwrap()),
        _ => panic!("{line}: {ended:?}"),
    }
}

#[track_caller]
fn assert_refused(line: String, reason: &str) {
    let result = chore(line);
    assert!(result.as_ref().is_err_and(|message| message.to_lowercase().contains(reason)), "{result:?}");
}

fn column(result: &Value, field: &str) -> Value {
    result["partitions"].as_array().unwrap().iter().map(|partition| partition[field].clone()).collect()
}

fn is_kafka_2_1() -> bool {
    std::env::var("BATCHLING_KAFKA_VERSION").is_ok_and(|version| version == "2.1")
}

/// A topic whose three partitions have 10, 4 and no records. Each is a second later than the last, from the given time on.
fn timed_topic() -> (String, u64) {
    let (name, start) = (shared().new_topic(3, &[]), UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - 60_000);
    let topic = Producer::connect(shared().bootstrap()).unwrap().topic(&name).unwrap();
    for (partition, count) in [(0, 10), (1, 4)] {
        for time in (0..count).map(|index| Timestamp::from_unix_millis(start + index * 1000)) {
            topic.send(Record::new("v").partition(partition).timestamp(time)).unwrap();
        }
    }
    topic.producer().close(PATIENCE).unwrap();
    (name, start)
}

#[test]
fn java_sees_a_topic_created_grown_and_deleted() {
    let topic = format!("chores-{}", UNIX_EPOCH.elapsed().unwrap().as_nanos());
    let seen = || ask_java(format!("topic {topic} cleanup.policy"));
    let create = format!("topic create -t {topic} --partitions 2");
    assert_refused(format!("{create} --replicas 99"), "replication factor");
    assert_refused(format!("{create} --replicas 1 --set retention.millis=1"), "retention.millis");
    assert_refused(format!("topic grow -y -t {topic} --partitions 3"), "there is no topic");
    assert_eq!(seen(), "none");

    let create = format!("{create} --replicas 1 --set cleanup.policy=compact,delete");
    assert_eq!(chore(create.clone()), Ok(json!({ "topic": topic, "created": true })));
    assert_eq!(seen(), "2 1 compact,delete");
    assert_refused(create.clone(), "exists already");
    assert_eq!(chore(format!("{create} --if-not-exists")).unwrap()["created"], false);

    chore(format!("topic grow -y -t {topic} --partitions 5")).unwrap();
    assert_refused(format!("topic grow -y -t {topic} --partitions 4"), "5 partition");
    assert_eq!(seen(), "5 1 compact,delete");

    let delete = format!("topic delete -y -t {topic}");
    assert_eq!((chore(delete.clone()).unwrap()["deleted"].clone(), seen()), (true.into(), "none".into()));
    assert_refused(delete.clone(), "there is no topic");
    assert_eq!(chore(format!("{delete} --if-exists")).unwrap()["deleted"], false);

    let counts = if is_kafka_2_1() { " --partitions 1 --replicas 1" } else { "" };
    chore(format!("topic create -t {topic}{counts}")).unwrap();
    assert!(seen().starts_with("1 ") && seen().ends_with(" delete"));
    chore(delete).unwrap();
}

#[test]
fn a_change_whose_reply_is_lost_is_reported_as_made() {
    let topic = format!("lost-{}", UNIX_EPOCH.elapsed().unwrap().as_nanos());
    // A create and a grow are first tried out, so their second request is the one that counts.
    for (line, (key, count), seen) in [
        ("create --partitions 2 --replicas 1", (ApiKey::CreateTopics, 2), "2 1 delete"),
        ("grow -y --partitions 3", (ApiKey::CreatePartitions, 2), "3 1 delete"),
        ("delete -y", (ApiKey::DeleteTopics, 1), "none"),
    ] {
        let relay = Relay::losing_reply(shared().bootstrap(), key, count);
        chore_at(&relay.address(), format!("topic {line} -t {topic}")).unwrap();
        assert!(relay.has_lost_reply());
        assert_eq!(ask_java(format!("topic {topic} cleanup.policy")), seen);
    }
}

#[test]
fn java_agrees_with_offsets_by_time_and_with_each_kind_of_reset() {
    let (topic, start) = timed_topic();
    for time in [start - 1, start + 3000, start + 3001, start + 50_000] {
        let found = chore(format!("offsets -t {topic} --time {time}")).unwrap();
        assert_eq!((column(&found, "start"), column(&found, "end")), (json!([0, 0, 0]), json!([10, 4, 0])));
        let javas = (0..3).map(|index| ask_java(format!("time {topic} {index} {time}")).parse::<u64>().ok());
        assert_eq!(column(&found, "at_time"), json!(Vec::from_iter(javas)));
    }
    assert_refused(format!("group show -G {topic}"), "there is no group");
    for (flags, [first, second]) in [
        (format!("-t {topic} --to-latest -y"), [10, 4]),
        ("--all-topics --to-earliest --dry-run".into(), [10, 4]),
        (format!("-t {topic} --shift-by -6 -y"), [4, 0]),
        (format!("--all-topics --to-time {} -y", start + 4500), [5, 4]),
        (format!("-t {topic} -p 1 --to-offset 2 -y"), [5, 2]),
        (format!("-t {topic} --to-earliest -y"), [0, 0]),
    ] {
        chore(format!("group reset -G {topic} {flags}")).unwrap();
        let expected = format!("classic Empty {topic}-0@{first} {topic}-1@{second} {topic}-2@0");
        assert_eq!(ask_java(format!("group {topic}")), expected, "{flags}");
    }
}

/// The group in the words of `Chores.java`.
fn as_java(group: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let members = group["members"].as_array().unwrap().iter();
    let mut facts = BTreeSet::from_iter(
        members.map(|it| ["id", "instance_id", "client_id", "host"].map(|f| text(&it[f])).join(",")),
    );
    for it in group["partitions"].as_array().unwrap() {
        let partition = format!("{}-{}", text(&it["topic"]), it["partition"]);
        facts.extend(it["member"].as_str().map(|member| format!("{partition}>{member}")));
        facts.extend(it["committed"].as_u64().map(|offset| format!("{partition}@{offset}")));
    }
    format!("{} {} {}", text(&group["protocol"]), text(&group["state"]), Vec::from_iter(facts).join(" "))
}

fn check_a_group_with_members(protocol: GroupProtocol, name: &str) {
    let (topic, _) = timed_topic();
    let reset = format!("group reset -G {topic} -t {topic} -y --to-offset 3");
    chore(reset.clone()).unwrap();
    let subscription = Subscription::new(&topic).group(&topic).group_protocol(protocol).commit_interval(Duration::MAX);
    let session = Duration::from_secs(10);
    let subscription =
        if protocol == GroupProtocol::Classic { subscription.session_timeout(session) } else { subscription };
    let mut member = Consumer::connect(shared().bootstrap(), subscription).unwrap();
    member.next_within(PATIENCE).unwrap();

    let group = wait_for("a stable group", || {
        chore(format!("group show -G {topic}")).ok().filter(|it| it["state"] == "Stable")
    });
    assert_eq!(as_java(&group), ask_java(format!("group {topic}")));
    assert_eq!((&group["protocol"], &group["lag"], column(&group, "lag")), (&json!(name), &json!(8), json!([7, 1, 0])));
    assert!(column(&group, "member").as_array().unwrap().iter().all(|id| *id == group["members"][0]["id"]));
    assert!(chore("group list".into()).unwrap()["groups"].as_array().unwrap().contains(&group));
    assert_refused(reset, "has members");

    member.close(PATIENCE).unwrap();
    chore(format!("group reset -G {topic} --all-topics -y --shift-by 1")).unwrap();
    let group = chore(format!("group show -G {topic}")).unwrap();
    assert_eq!((as_java(&group), &group["lag"]), (ask_java(format!("group {topic}")), &json!(6)));
}

#[test]
fn java_agrees_about_a_classic_group() {
    check_a_group_with_members(GroupProtocol::Classic, "classic");
}

#[test]
fn java_agrees_about_a_group_under_the_consumer_protocol() {
    check_a_group_with_members(GroupProtocol::Consumer, "consumer");
}

#[test]
fn the_letters_of_the_listener_and_of_spring_go_back_once_as_they_were() {
    let kafka = shared();
    let topic = kafka.new_topic(3, &[]);
    // With fewer partitions, only a letter's headers tell where it was.
    let letters = format!("{topic}-dlt");
    kafka.create_topic(&letters, 1, &[]);
    let source = Producer::connect(kafka.bootstrap()).unwrap().topic(&topic).unwrap();
    let headers = [Header::new("trace", b"\0\xff"), Header::null("flag"), Header::new("trace", "again")];
    for (partition, value) in [(2, "bad 1"), (1, "bad 2"), (2, "bad 3")] {
        source.send(Record::new(value).key("k").headers(&headers).partition(partition)).unwrap();
    }
    source.send(Record::new("bad, and bare").partition(0)).and_then(|()| source.producer().flush(PATIENCE)).unwrap();

    let mut listener = Listener::connect(kafka.bootstrap(), Subscription::new(&topic).stop_at_end()).unwrap();
    listener.run(|_| Err(HandlerError::give_up("it is bad"))).unwrap();
    let classes = std::env::var("BATCHLING_SPRING_CLASSPATH").expect("run this through `tests/run kafka-cli`");
    let mut spring = Command::new("java");
    spring.args([
        "-Xmx256m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
    ]);
    spring.args(["-cp", &classes, "Recover", kafka.bootstrap(), &topic, &topic]);
    let mut spring = spring.stdin(Stdio::piped()).spawn().unwrap();
    kafka.wait_for_records(&letters, 8);

    // Spring is still listening, and sends each replayed record straight back.
    let replay = |flags| chore(format!("replay -t {letters} {flags}")).unwrap();
    assert_eq!(replay("-y")["replayed"], 8);
    kafka.wait_for_records(&letters, 16);
    assert!(spring.wait().unwrap().success());
    assert_eq!(replay("--dry-run")["partitions"], json!([{ "partition": 0, "from": 8, "to": 16 }]));
    assert_eq!([replay("-y"), replay("-y")].map(|result| result["replayed"].clone()), [8, 0]);

    let mut logs = [vec![], vec![], vec![]];
    for stored in kafka.read_back(&topic) {
        logs[stored.partition as usize].push((stored.content.key, stored.content.value, stored.content.headers));
    }
    for (log, originals) in logs.iter().zip([1, 1, 2]) {
        assert_eq!(*log, Vec::from_iter(log[..originals].iter().cycle().take(5 * originals).cloned()));
    }
}
