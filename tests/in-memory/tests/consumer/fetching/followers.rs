use std::time::SystemTime;

use batchling_testkit::{Fault, Next, Outage, Refusal, ResponseError, Server, Session};

use super::*;

/// Broker 1 leads, and broker 3 is in the rack `near`.
fn start_near(fetch_version: i16) -> (Cluster, Simulation, Consumer) {
    let cluster = Cluster::new(3).with_topic("t", 1);
    cluster.cap_version(ApiKey::Fetch, fetch_version);
    [(1, "far"), (2, "far"), (3, "near")].into_iter().for_each(|(broker, rack)| cluster.set_rack(broker, rack));
    let (simulation, producer) = start(&cluster);
    let consumer = simulation.consumer(&producer, Subscription::new("t").rack("near"));
    (cluster, simulation, consumer)
}

/// Has a record read, and gives the broker that was fetched from last.
fn source(cluster: &Cluster, simulation: &Simulation, consumer: &mut Consumer) -> i32 {
    cluster.append("t", 0, Foreign::of(["record"]));
    assert_eq!(simulation.block_on(consumer.next_within(ms(20_000))).unwrap().map(text).as_deref(), Some("record"));
    cluster.requests().iter().rfind(|request| request.api == ApiKey::Fetch).unwrap().broker
}

#[test]
fn a_consumer_reads_from_the_follower_in_its_rack_where_the_broker_can_say_so() {
    for (version, broker) in [(13, 3), (11, 3), (10, 1)] {
        let (cluster, simulation, mut consumer) = start_near(version);
        assert_eq!(source(&cluster, &simulation, &mut consumer), broker);
        assert_eq!(cluster.violations(), [""; 0]);
    }
}

#[test]
fn a_follower_that_fails_is_left_for_the_leader_without_a_move_and_is_used_again_later() {
    for is_unreachable in [false, true] {
        let (cluster, simulation, mut consumer) = start_near(13);
        assert_eq!(source(&cluster, &simulation, &mut consumer), 3);
        if is_unreachable {
            simulation.set_outage(&cluster.address(3), Outage::Unreachable);
        } else {
            cluster.inject(Fault::error(ResponseError::OffsetOutOfRange).on(ApiKey::Fetch).broker(3).always());
        }
        assert_eq!(source(&cluster, &simulation, &mut consumer), 1);
        simulation.advance(2 * MINUTE);
        assert!(requests(&cluster, ApiKey::Fetch) < 300, "it does not go back and forth");
        simulation.go_online();
        cluster.clear_faults();
        simulation.advance(MINUTE);
        assert_eq!(source(&cluster, &simulation, &mut consumer), 3);
    }
}

#[test]
fn a_cut_is_noticed_while_reading_from_a_follower() {
    let (cluster, simulation, mut consumer) = start_near(13);
    append_each(&cluster, 0, &numbered("old", 5));
    assert_eq!(history(&simulation, &mut consumer).len(), 5);
    cluster.truncate("t", 0, 2, 3);
    append_each(&cluster, 0, &numbered("new", 5));
    assert_eq!(history(&simulation, &mut consumer), after("[t/0 cut from 5 to 3]", &numbered("new", 5)));
}

/// Makes broker 1 name broker 2 as the follower to read from, in the same reply as its records.
#[derive(Clone)]
struct Redirecting<T>(T);

impl Server for Redirecting<Cluster> {
    fn accept(&self, address: &str) -> Result<Box<dyn Session>, Refusal> {
        let session = self.0.accept(address)?;
        Ok(if address == self.0.address(1) { Box::new(Redirecting(session)) } else { session })
    }
}

impl Session for Redirecting<Box<dyn Session>> {
    fn serve(&mut self, now: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        let next = self.0.serve(now, input, output);
        // A reply of version 11 ends with the follower, which is -1 for none, the length of the records, and those.
        let fields = |at: usize| [[0xff; 4], ((output.len() - at - 8) as u32).to_be_bytes()].concat();
        if let Some(at) = (0..output.len().saturating_sub(69)).find(|&at| output[at..].starts_with(&fields(at))) {
            output[at..at + 4].copy_from_slice(&2_i32.to_be_bytes());
        }
        next
    }
}

#[test]
fn records_that_come_with_the_name_of_a_follower_are_read_once_from_the_follower() {
    let cluster = Cluster::new(3).with_topic("t", 1);
    cluster.cap_version(ApiKey::Fetch, 11);
    append_each(&cluster, 0, &["first".into(), "second".into()]);
    let simulation = Simulation::new(&Redirecting(cluster.clone()));
    let producer = simulation.producer(config());
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").rack("near"));
    assert_eq!(history(&simulation, &mut consumer), ["first", "second"]);
    assert_eq!(source(&cluster, &simulation, &mut consumer), 2);
}
