//! The scenarios for replies that have topic ids, epochs, followers, sessions and lz4 in them.

use std::time::Duration;

use batchling::consumer::{Consumer, ConsumerMemory, Replies, Requester, RequesterMemory, Subscription};
use batchling::{Producer, Record};
use batchling_testkit::{ApiKey, Cluster, Foreign, Simulation};

use crate::consumer::{ROUND, read_until, start};
use crate::{Case, MAX_FORGERIES};

/// Reads a log that is cut and then made again. Once the brokers are honest, new records arrive.
pub fn scenario(case: &Case) {
    let (is_static, has_option) = (case.flag(2), case.flag(3));
    // So many partitions get a fetch session.
    let partitions = if !is_static && has_option { 32 } else { 1 };
    let cluster = Cluster::new(2).with_topic("t", partitions).with_topic("asks", 1);
    if case.flag(4) {
        cluster.cap_version(ApiKey::Metadata, 7);
        cluster.cap_version(ApiKey::Fetch, 11);
    }
    cluster.set_rack(2, "near");
    // Static memory is leaked, and keeps the cluster alive. So both are kept small.
    cluster.discard_history();
    let simulation = case.simulate(&cluster);
    let producer = start(&simulation, case.flag(1));
    let subscription = Subscription::new("t").fetch_wait(ROUND / 8).rack(if case.flag(5) { "near" } else { "" });
    let lz4_buffer = || vec![0; 160].leak();
    let mut consumer = match (is_static, has_option) {
        (false, _) => simulation.consumer(&producer, subscription),
        (true, false) => {
            let memory = Box::leak(ConsumerMemory::<200>::new().into()).with_lz4(lz4_buffer());
            Consumer::new(&producer, subscription, memory).unwrap()
        }
        (true, true) => {
            let memory = Box::leak(RequesterMemory::<64, 1, 200>::new().into()).with_lz4(lz4_buffer());
            return ask(&cluster, &simulation, &producer, memory);
        }
    };

    cluster.append("t", 0, large_batch());
    let recovered = (0..2 * MAX_FORGERIES).any(|round| {
        match round {
            1 => _ = cluster.truncate("t", 0, 2, 6),
            2 if case.flag(6) => cluster.recreate_topic("t", partitions),
            _ => {}
        }
        let fresh = format!("round {round}");
        cluster.append("t", 0, Foreign::of([&fresh]));
        simulation.run_for(ROUND, read_until(&mut consumer, fresh.as_bytes())).is_some() && round >= 2
    });
    assert!(recovered, "no recovery");
    assert_eq!(cluster.violations(), [""; 0]);
}

/// Several times the fetch buffer, in several blocks.
fn large_batch() -> Foreign {
    Foreign::of([[b'x'; 40]; 6]).lz4(64)
}

/// Asks until a reply comes, with a requester in static memory.
fn ask(
    cluster: &Cluster,
    simulation: &Simulation,
    producer: &Producer,
    memory: &'static mut RequesterMemory<64, 1, 200>,
) {
    let replies = Replies::on("t").timeout(Duration::from_secs(3)).correlation_ids(|_| 1);
    let requester = Requester::new(&producer.topic("asks").unwrap(), replies, memory).unwrap();
    let recovered = (0..4 * MAX_FORGERIES).any(|_| {
        let is_answered = simulation.block_on(requester.send(Record::new("?"), None)).is_ok_and(|pending| {
            cluster.append("t", 0, large_batch());
            cluster.append("t", 0, Foreign::of(["!"]).header("kafka_correlationId", [0]));
            simulation.block_on(pending).is_ok()
        });
        simulation.advance(ROUND / 4);
        is_answered
    });
    assert!(recovered, "no recovery");
}
