//! A profile from a buffer, and changing the credentials or the client id within one cluster.

use batchling::{Capacity, Cause, Config, Error, Profile, Record, Sasl, SaslFailure, Size};
use batchling_testkit::{ApiKey, Fault};

use crate::rig::*;

fn random(bytes: &mut [u8]) -> bool {
    bytes.fill(7);
    true
}

#[test]
fn an_unprovisioned_device_keeps_its_records_until_a_buffer_gives_it_a_profile() {
    let rig = Rig::new(1, 1);
    rig.old.require_sasl(&["PLAIN"]);
    rig.old.set_password("sensor", "pässword");
    let (producer, topic) = rig.start_device(Config::new(Config::UNPROVISIONED));
    topic.try_send(Record::new("early")).unwrap();
    let Err(Error::TimedOut(Some(trouble))) = rig.flush(&producer) else { panic!("the flush did not time out") };
    assert_eq!(trouble.cause(), Cause::Unprovisioned);
    let idle = rig.simulation.stats();
    assert!(idle.connects == 0 && idle.polls < 10, "{idle:?}");

    let mut buffer = String::from("old.test:9092 serial-17 sensor pässword");
    let [brokers, id, user, password] = Vec::from_iter(buffer.split(' '))[..] else { unreachable!() };
    producer.provision(Profile::new(brokers).client_id(id).sasl_plain(user, password)).unwrap();
    buffer.clear();

    rig.flush(&producer).unwrap();
    assert_eq!((rig.old.values(TOPIC), producer.trouble()), (vec!["early".to_owned()], None));
    assert!(rig.old.requests().iter().all(|request| request.client_id.as_deref() == Some("serial-17")));
}

#[test]
fn a_profile_alone_opens_no_connection() {
    let rig = Rig::new(1, 1);
    let (producer, topic) = rig.start(OLD, DEVICE);
    rig.deliver(&topic, "first");
    let before = rig.simulation.stats().connects;
    producer.provision(Profile::new(NEW)).unwrap();
    rig.simulation.advance(HOUR);
    let stats = rig.simulation.stats();
    assert_eq!((stats.connects, stats.open_sockets, stats.pending_timers), (before, 0, 0));
}

#[test]
fn a_new_password_delivers_the_records_that_the_old_one_could_not() {
    // SCRAM keeps the hashed password between logins, and the broker keeps its salt.
    for (mechanism, capacity) in [("PLAIN", DEVICE), ("SCRAM-SHA-256", DEVICE), ("SCRAM-SHA-512", HOST)] {
        let profile = |password| match mechanism {
            "PLAIN" => Profile::new(OLD).sasl_plain("sensor", password),
            "SCRAM-SHA-256" => Profile::new(OLD).sasl_scram_sha_256("sensor", password, random),
            _ => Profile::new(OLD).sasl_scram_sha_512("sensor", password, random),
        };
        let rig = Rig::new(1, 1);
        rig.old.require_sasl(&[mechanism]);
        rig.old.set_password("sensor", "first");
        let (producer, topic) = rig.start(Config::UNPROVISIONED, capacity);
        producer.provision(profile("first")).unwrap();
        rig.deliver(&topic, "0");

        rig.old.set_password("sensor", "second");
        rig.simulation.cut_connections();
        topic.try_send(Record::new("1")).unwrap();
        let Err(Error::Kept(trouble)) = rig.flush(&producer) else { panic!("{mechanism} was not refused") };
        assert_eq!(trouble.cause(), Cause::Sasl(SaslFailure::WrongCredentials));

        producer.provision(profile("second")).unwrap();
        rig.simulation.block_on(producer.flush(secs(1))).unwrap();
        assert_eq!(rig.old.values(TOPIC), ["0", "1"], "{mechanism}");
    }
}

#[test]
fn within_one_cluster_a_batch_in_doubt_keeps_its_numbers_and_is_stored_once() {
    let rig = Rig::new(1, 1);
    let (producer, topic) = rig.start(OLD, DEVICE);
    rig.deliver(&topic, "0");
    rig.old.inject(Fault::hang().after_append());
    topic.try_send(Record::new("1")).unwrap();
    rig.simulation.advance(secs(1));

    producer.provision(Profile::new("old-2.test").client_id("renamed")).unwrap();
    rig.deliver(&topic, "2");
    assert_eq!(rig.old.values(TOPIC), ["0", "1", "2"]);
    assert!(!rig.may_repeat("1"));
    assert_eq!(requests(&rig.old, ApiKey::InitProducerId), 1);
    assert_eq!(rig.old.requests().pop().unwrap().client_id.as_deref(), Some("renamed"));
}

#[test]
fn the_old_credentials_never_go_to_the_new_brokers() {
    let rig = Rig::new(1, 1);
    for cluster in [&rig.old, &rig.new] {
        cluster.require_sasl(&["PLAIN"]);
        cluster.set_password("sensor", "secret");
    }
    let sasl = Sasl::plain("sensor", "secret");
    let (producer, topic) = rig.start_device(Config::new(OLD).sasl(sasl.clone()));
    rig.deliver(&topic, "0");
    producer.provision(Profile::new(NEW)).unwrap();
    topic.try_send(Record::new("1")).unwrap();
    let Err(Error::Kept(trouble)) = rig.flush(&producer) else { panic!("the new cluster asked for no login") };
    assert!(matches!(trouble.cause(), Cause::Sasl(SaslFailure::Required(_))), "{trouble}");
    assert_eq!(requests(&rig.new, ApiKey::SaslAuthenticate), 0);

    let profile = Profile::new(NEW).sasl(&sasl);
    assert!(!format!("{profile:?}").contains("secret"));
    producer.provision(profile).unwrap();
    rig.flush(&producer).unwrap();
    assert_eq!(rig.new.values(TOPIC), ["1"]);
}

#[test]
fn a_profile_that_cannot_work_is_refused_and_changes_nothing() {
    let rig = Rig::new(1, 1);
    let (producer, topic) = rig.start(OLD, Capacity { buffer: 128, name: 20, ..DEVICE });
    let too_small = |size, needed| Err(Error::TooSmall { size, needed });
    let (long, huge) = ("x".repeat(21), "x,".repeat(1 << 20));
    assert_eq!(producer.provision(Profile::new(&format!("a,{long}"))), too_small(Size::Name, 21));
    assert_eq!(producer.provision(Profile::new(&huge).client_id("")), too_small(Size::Profile, 2 << 20));
    assert_eq!(producer.provision(Profile::new(NEW).client_id(&long)), too_small(Size::Buffer, 130));
    for invalid in [Profile::new(""), Profile::new("a:b"), Profile::new(NEW).sasl_plain("sensor", "")] {
        assert!(matches!(producer.provision(invalid.clone()), Err(Error::Config(_))), "{invalid:?}");
    }
    rig.deliver(&topic, "0");
    assert_eq!(rig.old.values(TOPIC), ["0"]);

    // A topic that is named later must fit beside the profile's client id too.
    producer.provision(Profile::new(NEW).client_id(&long[..19])).unwrap();
    assert_eq!(producer.topic("readings2").map(drop), too_small(Size::Buffer, 129));
    rig.deliver(&topic, "1");
}

#[test]
fn a_client_id_must_fit_the_buffer_beside_the_transactional_id() {
    for level in [1, 2] {
        let (rig, long) = (Rig::new(1, 1), "x".repeat(20));
        rig.new.set_transaction_version(level);
        let config = rig.config(OLD).transactional_id("teller");
        let producer = rig.simulation.producer_with(config, Capacity { buffer: 138, ..DEVICE });
        let topic = producer.topic(TOPIC).unwrap();
        let too_small = Err(Error::TooSmall { size: Size::Buffer, needed: 139 });
        assert_eq!(producer.provision(Profile::new(NEW).client_id(&long)), too_small);
        producer.provision(Profile::new(NEW).client_id(&long[..19])).unwrap();
        assert_eq!(producer.topic("readings2").map(drop), too_small);

        let transaction = rig.simulation.block_on(producer.begin(HOUR)).unwrap();
        transaction.try_send(&topic, Record::new("0")).unwrap();
        rig.simulation.block_on(transaction.commit(HOUR)).unwrap();
        assert_eq!(rig.new.committed_values(TOPIC), ["0"]);
    }
}

#[test]
fn of_several_profiles_that_come_while_suspended_the_last_holds() {
    let rig = Rig::new(1, 1);
    let (producer, topic) = rig.start_device(rig.config(OLD));
    rig.simulation.block_on(producer.suspend(HOUR));
    producer.provision(Profile::new("a-much-longer-name.test").client_id("first")).unwrap();
    producer.provision(Profile::new(NEW)).unwrap();
    topic.try_send(Record::new("0")).unwrap();
    rig.simulation.advance(HOUR);
    assert_eq!(rig.simulation.stats().connects, 0);
    producer.resume();
    rig.flush(&producer).unwrap();
    assert_eq!(rig.new.requests()[0].client_id.as_deref(), Some("batchling"));
}
