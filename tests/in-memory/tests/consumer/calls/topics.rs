//! Lists and patterns of topics.

use std::time::Duration;

use batchling::consumer::{Consumer, ConsumerMemory, GroupProtocol, Position, Retries, Subscription};
use batchling::{Error, Producer};
use batchling_std::consumer::topics_matching;
use batchling_testkit::{ApiKey, Cluster, Fault, Foreign, Simulation};

use crate::{MINUTE, config, leak, numbered, sorted, text};

const LISTING_INTERVAL: Duration = Duration::from_secs(20);

/// Makes a topic whose two partitions each hold one record.
fn create(cluster: &Cluster, topic: &str) {
    cluster.create_topic(topic, 2);
    (0..2).for_each(|partition| cluster.append(topic, partition, Foreign::of([partition.to_string()])));
}

fn start(topics: &[&str]) -> (Cluster, Simulation, Producer) {
    let cluster = Cluster::new(2);
    topics.iter().for_each(|topic| create(&cluster, topic));
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer(config().metadata_max_age(LISTING_INTERVAL));
    (cluster, simulation, producer)
}

/// The topic and the value of each record that the consumers get in two minutes, sorted.
fn read(simulation: &Simulation, consumers: &mut [Consumer]) -> Vec<String> {
    let (mut read, end) = (Vec::new(), simulation.elapsed() + 2 * MINUTE);
    while simulation.elapsed() < end {
        for consumer in &mut *consumers {
            match simulation.block_on(consumer.next_within(Duration::from_secs(1))) {
                Ok(record) => read.extend(record.map(|record| format!("{} {}", record.topic(), text(record)))),
                Err(Error::TopicRecreated(topic)) => read.push(format!("{topic} again")),
                Err(error) => assert!(matches!(error, Error::TimedOut(_)), "{error}"),
            }
        }
    }
    sorted(read)
}

#[test]
fn a_list_of_hundreds_of_topics_is_read_and_a_bad_list_is_refused() {
    let names = Vec::from_iter(numbered("t", 300).into_iter().rev());
    let (_cluster, simulation, producer) = start(&Vec::from_iter(names.iter().map(String::as_str)));
    let mut consumer = simulation.consumer(&producer, Subscription::from_topics(&names).partition(1).stop_at_end());
    let read = std::iter::from_fn(|| simulation.block_on(consumer.next()).unwrap().map(|it| it.topic().to_owned()));
    assert_eq!(sorted(read.collect()), sorted(names));
    let attach = |topics: &[&str]| {
        Consumer::new(&producer, Subscription::from_topics(topics), leak(ConsumerMemory::<128, 4, 4>::new())).err()
    };
    assert!(matches!(attach(&["a", "b", "a"]), Some(Error::Config(_))));
    assert_eq!([attach(&[]), attach(&["a,b"])], [Some(Error::InvalidTopicName); 2]);
}

#[test]
fn a_pattern_matches_whole_names_and_a_later_topic_is_read_from_its_start() {
    let (cluster, simulation, producer) = start(&["in.a", "main.a", "in", "__consumer_offsets"]);
    cluster.inject(Fault::disconnect().on(ApiKey::Metadata));
    let subscription = topics_matching(r"in\..+|__.*").unwrap().start_at(Position::Latest);
    let consumers = &mut [simulation.consumer(&producer, subscription)];
    let monitor = consumers[0].monitor();
    assert_eq!(read(&simulation, consumers), [""; 0]);
    cluster.append("in.a", 0, Foreign::of(["new"]));
    ["in.0", "out.0"].into_iter().for_each(|topic| create(&cluster, topic));
    assert_eq!(read(&simulation, consumers), ["in.0 0", "in.0 1", "in.a new"]);
    assert_eq!(Vec::from_iter(monitor.assignment().into_iter().map(|it| it.topic)), ["in.a", "in.a", "in.0", "in.0"]);
    consumers[0].seek("in.0", 1, Position::Earliest).unwrap();
    assert_eq!(read(&simulation, consumers), ["in.0 1"]);
}

#[test]
fn a_group_follows_topics_that_appear_go_and_come_back() {
    for (members, protocol) in [(1, GroupProtocol::Classic), (2, GroupProtocol::Classic), (2, GroupProtocol::Consumer)]
    {
        let (cluster, simulation, producer) = start(&[]);
        let member =
            |_| simulation.consumer(&producer, topics_matching("t.").unwrap().group("g").group_protocol(protocol));
        let consumers = &mut Vec::from_iter((0..members).map(member));
        assert_eq!(read(&simulation, consumers), [""; 0]);
        create(&cluster, "t1");
        assert_eq!(read(&simulation, consumers), ["t1 0", "t1 1"]);
        create(&cluster, "t2");
        assert_eq!(read(&simulation, consumers), ["t2 0", "t2 1"]);
        cluster.delete_topic("t1");
        cluster.append("t2", 0, Foreign::of(["more"]));
        assert_eq!(read(&simulation, consumers), ["t2 more"]);
        let assigned = consumers.iter().flat_map(Consumer::assignment).map(|partition| partition.topic);
        assert_eq!((Vec::from_iter(assigned), cluster.committed("g", "t2", 0)), (vec!["t2".into(); 2], Some(2)));
        create(&cluster, "t1");
        assert_eq!(read(&simulation, consumers), ["t1 0", "t1 1", "t1 again", "t1 again"][..2 + members]);
        consumers.iter_mut().for_each(|consumer| simulation.block_on(consumer.close(MINUTE)).unwrap());
    }
}

#[test]
fn a_topic_that_is_deleted_is_no_error_and_is_read_again_if_it_comes_back() {
    let (cluster, simulation, producer) = start(&["t1", "t2"]);
    let consumers = &mut [simulation.consumer(&producer, topics_matching("t.").unwrap().commit_as("g"))];
    assert_eq!(read(&simulation, consumers).len(), 4);
    cluster.delete_topic("t1");
    assert_eq!(read(&simulation, consumers), [""; 0]);
    assert_eq!(simulation.block_on(consumers[0].next_within(MINUTE)).err(), Some(Error::TimedOut(None)));
    simulation.block_on(consumers[0].commit(MINUTE)).unwrap();
    create(&cluster, "t1");
    assert_eq!(read(&simulation, consumers), ["t1 0", "t1 1", "t1 again"]);
}

#[test]
fn a_pattern_with_no_match_ends_and_closes_and_a_bad_one_is_refused() {
    let (_cluster, simulation, producer) = start(&["other"]);
    let subscription = topics_matching("t.").unwrap().group("g").stop_at_end();
    let mut consumer = simulation.consumer(&producer, subscription.clone());
    assert!(simulation.block_on(consumer.next_within(MINUTE)).unwrap().is_none());
    simulation.block_on(consumer.close(MINUTE)).unwrap();
    let in_static_memory = Consumer::new(&producer, subscription, leak(ConsumerMemory::<128>::new()));
    assert!(matches!(in_static_memory, Err(Error::Config(_))));
    assert!(["t(", "a)|(b", "(?!x).*"].iter().all(|pattern| matches!(topics_matching(pattern), Err(Error::Config(_)))));
}

#[test]
fn a_listener_on_a_pattern_writes_dead_letters_and_does_not_read_them_back() {
    let (cluster, simulation, producer) = start(&["t1"]);
    cluster.create_topic("t1-dlt", 2);
    let mut listener = simulation.listener(&producer, topics_matching("t.*").unwrap(), Retries::new().attempts(1));
    let mut seen = Vec::new();
    let run = listener.run(async |record| {
        seen.push(record.topic().to_owned());
        Err(Error::Full.into())
    });
    assert_eq!(simulation.run_for(2 * MINUTE, run), None);
    assert_eq!((seen, cluster.values("t1-dlt")), (vec!["t1".into(); 2], vec!["0".into(), "1".into()]));
}
