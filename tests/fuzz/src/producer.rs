//! The scenario for the producer's replies.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchling::{Acks, Capacity, Config, Error, Memory, Producer, Record};
use batchling_testkit::{Cluster, Simulation};

use crate::{Case, MAX_FORGERIES};

/// Enough for every forged reply to throttle for as long as is believed, and then to time out.
const PATIENCE: Duration = Duration::from_secs(3 * 3600);
const RECORDS: u8 = 24;

/// Sends to two topics. Whatever is answered, each accepted record gets one outcome, every page comes back, and no
/// request is malformed.
pub fn scenario(case: &Case) {
    let cluster = Cluster::new(2).with_topic("a", 3).with_topic("b", 1);
    let simulation = case.simulate(&cluster);
    let settled = Arc::new(Mutex::new(Vec::new()));
    let witness = Arc::clone(&settled);
    let config = config(case).on_outcome(move |batch| {
        let values = batch.records().filter_map(|record| record.value()?.chunks().flatten().next().copied());
        witness.lock().unwrap().extend(values);
    });
    let producer = start(case, &simulation, config);

    let accepted = simulation.block_on(send(&producer));
    simulation.block_on(flush(&producer));
    assert_eq!(producer.pool_usage().used, 0);
    simulation.block_on(producer.close(PATIENCE)).expect("nothing left to close");

    let mut settled = settled.lock().unwrap();
    settled.sort_unstable();
    assert_eq!(*settled, accepted);
    assert_eq!(cluster.violations(), [""; 0]);
}

fn config(case: &Case) -> Config {
    let config = Config::new(Cluster::BOOTSTRAP).batch_size(if case.flag(0) { 200 } else { 1000 });
    let config = if case.flag(1) { config.metadata_max_age(Duration::from_millis(4)) } else { config };
    match (case.flag(2), case.flag(3)) {
        (false, false) => config,
        (false, true) => config.retries(2).expiry(Duration::from_secs(20)),
        (true, false) => config.acks(Acks::Leader),
        (true, true) => config.acks(Acks::None),
    }
}

fn start(case: &Case, simulation: &Simulation, config: Config) -> Producer {
    let device = Capacity { topics: 2, brokers: if case.flag(4) { 1 } else { 3 }, ..Memory::<8, 6>::CAPACITY };
    let capacity = if case.flag(5) { Capacity { buffer: 1024, ..Capacity::host(4096) } } else { device };
    let (producer, mut runner) = simulation.producer_and_runner(config, capacity);
    let (duplex, turn_taking) = (simulation.transport(), simulation.turn_taking_transport());
    if case.flag(6) {
        simulation.spawn(async move { runner.run(turn_taking).await });
    } else {
        simulation.spawn(async move { runner.run_with(|| duplex.clone()).await });
    }
    simulation.set_wall_clock_known(!case.flag(7));
    producer
}

/// Waits until every record has its outcome. Each forged reply may be a refusal, which ends one flush early.
async fn flush(producer: &Producer) {
    for _ in 0..=MAX_FORGERIES {
        match producer.flush(PATIENCE).await {
            Ok(()) | Err(Error::Undelivered(_)) => return,
            Err(Error::Kept(_)) => {}
            Err(error) => panic!("no recovery: {error:?}"),
        }
    }
    panic!("no recovery: the records are still kept");
}

/// Gives the numbers of the records that were accepted.
async fn send(producer: &Producer) -> Vec<u8> {
    let topics = ["a", "a", "b"].map(|name| producer.topic(name).unwrap().within(PATIENCE));
    let mut accepted = Vec::new();
    for number in 0..RECORDS {
        let value = [number; 60];
        let record = match number % 6 {
            0 => Record::new(&value).key(&value[..1]),
            1 => Record::new(&value).partition(2),
            _ => Record::new(&value),
        };
        match topics[usize::from(number % 3)].send(record).await {
            Ok(()) => accepted.push(number),
            Err(error) => assert!(matches!(error, Error::NoSuchPartition { .. }), "no recovery: {error:?}"),
        }
        if number == RECORDS / 2 {
            flush(producer).await;
        }
    }
    accepted
}
