//! Consumers and requesters on a producer that gets another profile.

use batchling::consumer::{
    Consumer, ConsumerMemory, Event, GroupProtocol, Position, Replies, Requester, RequesterMemory, Responder,
    Subscription,
};
use batchling::{Cause, Error, Profile, Record};
use batchling_testkit::{ApiKey, Fault, Foreign};

use crate::rig::*;

const OTHER_CLUSTER: Error = Error::Unavailable(Cause::OtherCluster);

fn next(rig: &Rig, consumer: &mut Consumer) -> Result<String, Error> {
    let record = rig.simulation.block_on(consumer.next_within(secs(120)))?.unwrap();
    Ok(String::from_utf8(record.value().unwrap().to_vec()).unwrap())
}

fn with_records() -> Rig {
    let rig = Rig::new(1, 1);
    rig.old.append(TOPIC, 0, Foreign::of(["old 0", "old 1", "old 2"]));
    rig.new.append(TOPIC, 0, Foreign::of(["new 0", "new 1", "new 2", "new 3"]));
    rig.new.set_leader(TOPIC, 0, 2);
    rig
}

fn subscriptions() -> [Subscription; 5] {
    let all = || Subscription::new(TOPIC).start_at(Position::Earliest);
    let member = |protocol| all().group("g").group_protocol(protocol);
    [all(), all().partition(0), all().commit_as("g"), member(GroupProtocol::Classic), member(GroupProtocol::Consumer)]
}

#[test]
fn in_another_cluster_a_consumer_says_so_and_starts_again() {
    for (index, subscription) in subscriptions().into_iter().enumerate() {
        let rig = with_records();
        let (producer, _) = rig.start(OLD, if index < 3 { DEVICE } else { HOST });
        let mut consumer = match index {
            ..3 => Consumer::new(&producer, subscription, leak(ConsumerMemory::<512>::new())).unwrap(),
            _ => rig.simulation.consumer(&producer, subscription),
        };
        assert_eq!([(); 2].map(|()| next(&rig, &mut consumer).unwrap()), ["old 0", "old 1"]);
        producer.provision(Profile::new(NEW)).unwrap();
        rig.simulation.advance(secs(60));
        assert_eq!(rig.new.committed("g", TOPIC, 0).unwrap_or(0), 0, "{index}");

        assert_eq!(next(&rig, &mut consumer), Err(OTHER_CLUSTER), "{index}");
        assert_eq!([(); 4].map(|()| next(&rig, &mut consumer).unwrap()), ["new 0", "new 1", "new 2", "new 3"]);
        rig.simulation.block_on(consumer.close(HOUR)).unwrap();
        assert_eq!(rig.new.committed("g", TOPIC, 0), (index >= 2).then_some(4), "{index}");
    }
}

#[test]
fn within_one_cluster_a_consumer_goes_on_and_its_group_does_not_rebalance() {
    for subscription in subscriptions() {
        let rig = with_records();
        let (producer, _) = rig.start(OLD, HOST);
        let mut consumer = rig.simulation.consumer(&producer, subscription);
        (0..3).for_each(|_| drop(next(&rig, &mut consumer).unwrap()));
        rig.simulation.advance(secs(10));
        let group = (rig.old.members("g"), rig.old.rebalances("g"));
        producer.provision(Profile::new("old-2.test").client_id("renamed")).unwrap();
        rig.simulation.advance(secs(60));
        rig.old.append(TOPIC, 0, Foreign::of(["old 3"]));
        assert_eq!(next(&rig, &mut consumer).unwrap(), "old 3");
        assert_eq!((rig.old.members("g"), rig.old.rebalances("g")), group);
    }
}

#[test]
fn an_offset_of_the_old_cluster_is_never_committed_to_the_new_one() {
    let rig = with_records();
    let (producer, _) = rig.start(OLD, HOST);
    let mut consumer = rig.simulation.consumer(&producer, Subscription::new(TOPIC).commit_as("g"));
    next(&rig, &mut consumer).unwrap();
    // Only the Metadata reply shows which cluster this is, so no other request may go ahead of it.
    rig.new.inject(Fault::delay(secs(10)).on(ApiKey::Metadata));
    producer.provision(Profile::new(NEW)).unwrap();
    assert_eq!(rig.simulation.block_on(consumer.commit(HOUR)), Err(Error::NotCommitted(Cause::OtherCluster)));
    assert_eq!(requests(&rig.new, ApiKey::OffsetCommit), 0);
}

#[test]
fn a_member_loses_its_partitions_and_gets_those_of_the_new_cluster() {
    let rig = Rig::new(1, 2);
    let (producer, _) = rig.start(OLD, HOST);
    let mut consumer = rig.simulation.consumer(&producer, Subscription::new(TOPIC).group("g"));
    let mut next_event = || match rig.simulation.block_on(consumer.next_event_within(HOUR)) {
        Ok(Some(Event::Assigned(partitions))) => format!("assigned {}", partitions.len()),
        Ok(Some(Event::Lost(partitions))) => format!("lost {}", partitions.len()),
        other => format!("{:?}", other.err()),
    };
    assert_eq!(next_event(), "assigned 1");
    producer.provision(Profile::new(NEW)).unwrap();
    assert_eq!([(); 3].map(|()| next_event()), ["lost 1", &format!("{:?}", Some(OTHER_CLUSTER)), "assigned 2"]);
}

#[test]
fn a_consumer_that_never_read_the_old_cluster_keeps_its_seek_and_reports_nothing() {
    let rig = with_records();
    let (producer, topic) = rig.start(OLD, HOST);
    rig.deliver(&topic, "ours");
    producer.provision(Profile::new(NEW)).unwrap();
    let mut consumer = rig.simulation.consumer(&producer, Subscription::new(TOPIC).partition(0));
    consumer.seek(TOPIC, 0, Position::Offset(2)).unwrap();
    assert_eq!(next(&rig, &mut consumer).unwrap(), "new 2");
}

#[test]
fn a_pending_request_fails_and_the_next_is_answered_in_the_new_cluster() {
    for is_static in [true, false] {
        let rig = Rig::new(1, 1);
        [&rig.old, &rig.new].into_iter().for_each(|cluster| cluster.create_topic("replies", 1));
        // The old position is inside the new log too, so no broker would call it out of range.
        rig.old.append("replies", 0, Foreign::of(["other"; 3]));
        rig.new.append("replies", 0, Foreign::of(["other"; 9]));
        let (service, _) = rig.start(NEW, HOST);
        let mut requests = rig.simulation.consumer(&service, Subscription::new(TOPIC));
        rig.simulation.spawn(async move {
            while let Ok(Some(request)) = requests.next().await {
                Responder::new(&service).reply(request, Record::new("pong")).await.unwrap();
            }
        });
        let (producer, topic) = rig.start(OLD, DEVICE);
        let requester = match is_static {
            true => Requester::new(&topic, Replies::on("replies"), leak(<RequesterMemory>::new())).unwrap(),
            false => rig.simulation.requester(&topic, Replies::on("replies")),
        };
        let pending = rig.simulation.block_on(requester.send(Record::new("ping"), HOUR)).unwrap();
        rig.flush(&producer).unwrap();
        producer.provision(Profile::new(NEW)).unwrap();
        assert_eq!(rig.simulation.block_on(pending).err(), Some(OTHER_CLUSTER));
        let reply = rig.simulation.block_on(requester.request(Record::new("ping"), HOUR)).unwrap();
        assert_eq!(reply.record().value(), Some(&b"pong"[..]));
    }
}
