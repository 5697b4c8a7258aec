use batchling::Record;
use batchling::consumer::{Replies, Requester, RequesterMemory, Responder};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

/// With IP and TCP headers of 40 bytes, and an acknowledgement of its own for the request and for its reply.
const BYTES_FOR_REQUEST: usize = 4 * 40;
/// A name's look-up, the handshake and the close, and the longer list of versions that real brokers have.
const BYTES_FOR_CONNECTION: usize = 200 + 7 * 44 + 400;

/// A device that sends a reading every 10 s to broker 1, on its one socket.
fn start_device(cluster: &Cluster, config: Config) -> (Simulation, Producer) {
    let simulation = Simulation::new(cluster);
    let producer = simulation.producer_with(config, DEVICE);
    let (readings, clock) = (producer.topic("readings").unwrap(), simulation.clock());
    simulation.spawn(async move {
        while readings.send(Record::new("21.5")).await.is_ok() {
            clock.sleep(ms(10_000)).await;
        }
    });
    (simulation, producer)
}

/// Partition 0 of the commands is on the readings' leader, and partition 1 on another broker.
fn cluster() -> Cluster {
    Cluster::new(3).with_topic("readings", 1).with_topic("t", 2)
}

fn commands(producer: &Producer, subscription: Subscription) -> Consumer {
    Consumer::new(producer, subscription, leak(ConsumerMemory::<512, 2>::new())).unwrap()
}

/// What crosses the link in the second hour.
fn bytes_an_hour(config: Config, subscription: Option<Subscription>) -> usize {
    let cluster = cluster();
    let (simulation, producer) = start_device(&cluster, config);
    let _consumer = subscription.map(|subscription| commands(&producer, subscription));
    let [first, second] = [(); 2].map(|()| {
        simulation.advance(HOUR);
        let stats = simulation.stats();
        let headers = cluster.requests().len() * BYTES_FOR_REQUEST + stats.connects * BYTES_FOR_CONNECTION;
        stats.bytes_sent + stats.bytes_received + headers
    });
    second - first
}

#[test]
fn an_idle_consumer_adds_at_most_60_kb_an_hour() {
    for base in [config(), Config::battery(Cluster::BOOTSTRAP)] {
        let readings = bytes_an_hour(base.clone(), None);
        for (latency, partition) in [(MINUTE, 0), (15 * MINUTE, 1)] {
            for subscription in [Subscription::new("t"), Subscription::new("t").commit_as("g")] {
                let config = base.clone().command_latency(latency);
                let added = bytes_an_hour(config, Some(subscription.partition(partition))) - readings;
                println!("{latency:?}: {added} bytes an hour");
                assert!((1000..=60_000).contains(&added), "{added} bytes at a latency of {latency:?}");
            }
        }
    }
}

#[test]
fn no_command_is_later_than_the_latency_and_a_backlog_comes_without_pauses() {
    let battery = || Config::battery(Cluster::BOOTSTRAP);
    for (config, latency) in [(config().command_latency(MINUTE), MINUTE), (battery(), 15 * MINUTE)] {
        let cluster = cluster();
        let (simulation, producer) = start_device(&cluster, config);
        simulation.set_latency(ms(150));
        let (mut consumer, mut latest) = (commands(&producer, Subscription::new("t")), Duration::ZERO);
        for turn in 0..6 {
            assert!(simulation.block_on(consumer.next_within(ms(5000) + latency / 7 * turn)).is_err());
            let (written, values) = (simulation.elapsed(), numbered("a command of some length ", 30));
            append_each(&cluster, turn as i32 % 2, &values);
            assert_eq!(simulation.block_on(consumer.next()).unwrap().map(text).as_ref(), values.first());
            latest = latest.max(simulation.elapsed() - written);
            for value in &values[1..] {
                assert_eq!(
                    simulation.block_on(consumer.next_within(ms(5000))).unwrap().map(text).as_ref(),
                    Some(value)
                );
            }
        }
        assert!((latency / 2..=latency).contains(&latest), "{latest:?}");
    }
}

#[test]
fn a_sleeping_device_sets_no_timer_and_fetches_when_it_wakes_only_if_that_is_due() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer_with(Config::battery(Cluster::BOOTSTRAP), DEVICE);
    let mut consumer = commands(&producer, Subscription::new("t").partition(0));
    simulation.advance(ms(5000));
    cluster.append("t", 0, Foreign::of(["reboot"]));
    for (sleep, command) in [(5 * MINUTE, None), (10 * MINUTE, Some("reboot"))] {
        simulation.block_on(producer.suspend(MINUTE));
        simulation.advance(ms(1));
        assert_eq!(simulation.stats().pending_timers, 0);
        simulation.advance(sleep);
        producer.resume();
        let read = simulation.block_on(consumer.next_within(ms(5000))).ok().flatten().map(text);
        assert_eq!(read.as_deref(), command);
    }
}

#[test]
fn replies_are_prompt_whatever_the_command_latency() {
    let cluster = cluster().with_topic("asks", 1).with_topic("replies", 1);
    let (simulation, device) = start_device(&cluster, Config::battery(Cluster::BOOTSTRAP));
    let service = simulation.producer(config());
    let mut asked = simulation.consumer(&service, Subscription::new("asks"));
    simulation.spawn(async move {
        while let Some(request) = asked.next().await.unwrap() {
            Responder::new(&service).reply(request, Record::new("yes")).await.unwrap();
        }
    });
    let _commands = commands(&device, Subscription::new("t"));
    let (asks, replies) = (device.topic("asks").unwrap(), || Replies::on("replies"));
    let in_static = Requester::new(&asks, replies(), leak(<RequesterMemory>::new())).unwrap();
    for requester in [in_static, simulation.requester(&asks, replies())] {
        for _ in 0..3 {
            simulation.advance(MINUTE);
            let reply = simulation.block_on(requester.request(Record::new("awake?"), ms(1000))).unwrap();
            assert_eq!(reply.value(), Some(&b"yes"[..]));
        }
    }
}
