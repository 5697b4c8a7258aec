//! Provisioning a running producer, on two real clusters.

use std::ops::Range;
use std::thread;

use batchling_kafka::{Cluster, Kafka, Listener, PATIENCE};
use batchling_std::consumer::{Consumer, Subscription};
use batchling_std::{Cause, Config, Error, Producer, Profile, Receipt, Record, SaslFailure, Topic, sasl};

const TOPIC: &str = "readings";
const USER: &str = "sensor-7";

fn start_with_logins() -> Cluster {
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
    Cluster::with_brokers(1)
        .format_arguments(&["--add-scram", &format!("SCRAM-SHA-256=[name={USER},password=first]")])
        .listener(Listener::new("LOGIN", "SASL_PLAINTEXT").proxied())
        .property("listener.name.login.sasl.enabled.mechanisms", "SCRAM-SHA-256")
        .property("listener.name.login.scram-sha-256.sasl.jaas.config", module)
        .start()
}

fn start_with_another_id() -> Cluster {
    Cluster::with_brokers(1).format_arguments(&["--cluster-id", "YW5vdGhlci1jbHVzdGVyIQ"]).start()
}

fn send(topic: &Topic, numbers: Range<u32>) -> Vec<Receipt> {
    numbers.map(|number| topic.send_tracked(Record::new(&number.to_string())).unwrap()).collect()
}

fn stored(kafka: &Kafka) -> Vec<String> {
    kafka.read_back(TOPIC).map(|record| String::from_utf8(record.content.value.unwrap()).unwrap()).collect()
}

fn next(consumer: &mut Consumer) -> Result<String, Error> {
    Ok(String::from_utf8(consumer.next_within(PATIENCE)?.unwrap().value().unwrap().to_vec()).unwrap())
}

#[test]
fn a_producer_takes_a_new_password_and_then_another_cluster_without_losing_a_record() {
    let (old, new) = thread::scope(|scope| {
        let new = scope.spawn(start_with_another_id);
        (start_with_logins(), new.join().unwrap())
    });
    [&old, &new].into_iter().for_each(|cluster| cluster.create_topic(TOPIC, 1, &[]));
    let (address, link) = (old.address("LOGIN"), old.broker(1).proxy("LOGIN"));
    let producer = Producer::builder(Config::new(Config::UNPROVISIONED)).connect().unwrap();
    let log_in = |password| producer.provision(Profile::new(&address).sasl(&sasl::scram_sha_256(USER, password)));
    let topic = producer.topic(TOPIC).unwrap();
    // Sends a record that the old cluster stores, and whose answer is lost.
    let send_in_doubt = |number| {
        link.lose_replies();
        let receipt = send(&topic, number..number + 1).remove(0);
        old.wait_for_records(TOPIC, u64::from(number) + 1);
        link.take_down();
        receipt
    };

    drop(send(&topic, 0..100));
    log_in("first").unwrap();
    producer.flush(PATIENCE).unwrap();

    // Within the cluster, the batch in doubt keeps its numbers.
    let in_doubt = send_in_doubt(100);
    old.set_password(USER, "second");
    link.heal();
    let Err(Error::Kept(refusal)) = producer.flush(PATIENCE) else { panic!("the old password was not refused") };
    assert_eq!(refusal.cause(), Cause::Sasl(SaslFailure::WrongCredentials));
    log_in("second").unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!(in_doubt.wait().map(|delivery| (delivery.offset, delivery.may_repeat)), Ok((Some(100), false)));
    let mut consumer = Consumer::new(&producer, Subscription::new(TOPIC).group("readers")).unwrap();
    (0..=100).for_each(|number| assert_eq!(next(&mut consumer), Ok(number.to_string())));

    // In the new cluster, a stranger has the producer's id and has used its next sequence numbers.
    let stranger = Producer::connect(new.bootstrap()).unwrap();
    let theirs = stranger.topic(TOPIC).unwrap();
    for numbers in [1000..1101, 1101..1102] {
        drop(send(&theirs, numbers));
        stranger.flush(PATIENCE).unwrap();
    }
    let first_id = old.batches(TOPIC, 0)[0].producer_id;
    assert_eq!(new.batches(TOPIC, 0)[0].producer_id, first_id);

    let in_doubt = send_in_doubt(101);
    let waiting = send(&topic, 102..200);
    producer.provision(Profile::new(new.bootstrap())).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert!(in_doubt.wait().unwrap().may_repeat);
    assert!(waiting.iter().all(|receipt| !receipt.wait().unwrap().may_repeat));

    let in_new = Vec::from_iter((1000..1102).chain(101..200).map(|number| number.to_string()));
    assert_eq!(stored(&old), Vec::from_iter((0..102).map(|number| number.to_string())));
    assert_eq!(stored(&new), in_new);
    assert_ne!(new.batches(TOPIC, 0).pop().unwrap().producer_id, first_id);
    assert_eq!(next(&mut consumer), Err(Error::Unavailable(Cause::OtherCluster)));
    in_new.into_iter().for_each(|value| assert_eq!(next(&mut consumer), Ok(value)));
}
