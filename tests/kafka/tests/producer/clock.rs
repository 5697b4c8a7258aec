//! A device whose wall clock is not set yet.

use std::thread::sleep;
use std::time::{Duration, Instant};

use batchling::{Config, Memory, Record, Timestamp};
use batchling_kafka::{Cluster, Listener, PATIENCE, shared, wait_for};

use crate::device::Device;
use crate::{config, unix_millis};

/// Both clocks round down to milliseconds.
const ROUNDING: i64 = 2;

fn start(config: Config) -> Device {
    Device::start(config, Memory::<16, 8>::CAPACITY)
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_unix_millis(millis as u64)
}

/// Gives how far behind the device's clock may be, since setting it takes time.
fn set_clock(device: &Device) -> i64 {
    let started = Instant::now();
    device.producer.set_wall_clock(timestamp(unix_millis())).unwrap();
    started.elapsed().as_millis() as i64 + ROUNDING
}

#[test]
fn records_have_no_timestamp_until_it_is_set_and_unsent_ones_then_get_their_true_time() {
    let kafka = shared();
    let (name, device) = (kafka.new_topic(1, &[]), start(config(&kafka)));
    let topic = device.producer.topic(&name).unwrap();
    let send_slowly = || {
        [(); 3].map(|()| {
            let before = unix_millis();
            topic.try_send(Record::new("21.5")).unwrap();
            let after = unix_millis();
            sleep(Duration::from_millis(200));
            (before, after)
        })
    };

    // These span some uptime in one batch, and none of it may show.
    device.block_on(device.producer.suspend(PATIENCE));
    send_slowly();
    device.producer.resume();
    device.flush();

    device.block_on(device.producer.suspend(PATIENCE));
    let unsent = send_slowly();
    let lag = set_clock(&device);
    device.producer.resume();
    let later = send_slowly();
    device.flush();

    let stored = Vec::from_iter(kafka.read_back(&name).map(|stored| stored.content.timestamp));
    assert_eq!((stored.len(), &stored[..3]), (9, &[-1; 3][..]));
    for (stored, (before, after)) in stored[3..].iter().zip([unsent, later].concat()) {
        assert!((before - lag..=after + ROUNDING).contains(stored), "{stored} is not from {before} to {after}");
    }
}

#[test]
fn the_outcome_warns_of_a_repeat_just_when_the_broker_makes_one() {
    let cluster = Cluster::with_brokers(1)
        .listener(Listener::new("CLIENT", "PLAINTEXT").proxied())
        .property("producer.id.expiration.check.interval.ms", "100")
        .start();
    let (proxy, hour) = (cluster.broker(1).proxy("CLIENT"), 3_600_000);

    for (age, is_forgotten) in [(None, true), (Some(25 * hour), true), (Some(0), false), (Some(22 * hour), false)] {
        let (name, device) = (cluster.new_topic(1, &[]), start(Config::new(cluster.address("CLIENT"))));
        let topic = device.producer.topic(&name).unwrap();
        let mut record = Record::new("21.5");
        if let Some(age) = age {
            set_clock(&device);
            record = record.timestamp(timestamp(unix_millis() - age));
        }
        let send = || topic.try_send_tracked(record).unwrap();
        assert!(!device.block_on(send().within(PATIENCE)).unwrap().may_repeat, "nothing was sent twice yet");

        proxy.lose_replies();
        let mut receipt = send();
        cluster.wait_for_records(&name, 2);
        proxy.take_down();
        if is_forgotten {
            wait_for("the broker to forget the producer", || (cluster.producers(&name, 0) == 0).then_some(()));
        } else {
            sleep(Duration::from_secs(1));
            assert_eq!(cluster.producers(&name, 0), 1);
        }
        proxy.heal();

        let delivery = device.block_on(receipt.within(PATIENCE)).unwrap();
        let copies = cluster.end_offsets(&name)[0] - 1;
        assert_eq!((delivery.may_repeat, copies), (is_forgotten, 1 + u64::from(is_forgotten)), "at age {age:?}");
        assert_eq!(delivery.offset, Some(copies));
    }
}
