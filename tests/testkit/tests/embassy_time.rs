//! A firmware's own tasks, written for `embassy-time`, in virtual time.

use batchling::stacks::EmbassyTime;
use batchling::{Config, Memory, Record, Topic};
use batchling_testkit::{Cluster, Simulation};
use embassy_time::{Duration, Instant, Ticker, TimeoutError, Timer, block_for, with_timeout};
use std::{sync::Barrier, thread, time};

/// Sends its uptime in seconds, at each `interval`.
async fn report(readings: Topic, interval: Duration) {
    let mut ticker = Ticker::every(interval);
    loop {
        ticker.next().await;
        readings.send(Record::new(&Instant::now().as_secs().to_string())).await.unwrap();
    }
}

#[test]
fn firmwares_on_several_threads_each_have_their_own_time() {
    let in_step = Barrier::new(4);
    let run = |seconds: u64| {
        let cluster = Cluster::new(1).with_topic("readings", 1);
        let simulation = Simulation::new(&cluster);
        let memory: &mut Memory!(pages: 16, partitions: 1) = Box::leak(Box::new(Memory::new()));
        let (producer, mut runner) = batchling::new(Config::new(Cluster::BOOTSTRAP), memory, &EmbassyTime).unwrap();
        let transport = simulation.transport();
        simulation.spawn(async move { runner.run(transport).await });
        simulation.spawn(report(producer.topic("readings").unwrap(), Duration::from_secs(seconds)));
        for round in 0..6 {
            // The second round is offline, so the runner's own timers must fire too.
            simulation.set_outage_everywhere((round == 1).then_some(batchling_testkit::Outage::BlackHole));
            in_step.wait();
            simulation.advance(time::Duration::from_secs(seconds * 10));
        }
        simulation.block_on(producer.flush(time::Duration::from_secs(5))).unwrap();
        assert_eq!(cluster.values("readings"), Vec::from_iter((1..=60).map(|tick| (tick * seconds).to_string())));
    };
    thread::scope(|scope| {
        [7, 60, 900, 3600].map(|seconds| scope.spawn(move || run(seconds))).map(|it| it.join().unwrap())
    });
}

#[test]
fn timers_fire_on_the_millisecond_and_none_is_left() {
    let simulation = Simulation::new(&Cluster::new(1));
    simulation.block_on(async {
        Timer::after_micros(1).await;
        assert_eq!(Instant::now().as_millis(), 1);
        assert_eq!(with_timeout(Duration::from_secs(2), Timer::at(Instant::MAX)).await, Err(TimeoutError));
    });
    assert_eq!((simulation.elapsed().as_millis(), simulation.stats().pending_timers), (2001, 0));
}

#[test]
fn a_busy_wait_ends() {
    let simulation = Simulation::new(&Cluster::new(1));
    simulation.block_on(async { block_for(Duration::from_millis(20)) });
    assert_eq!(simulation.elapsed().as_millis(), 20);
}

#[test]
fn the_clock_starts_again_when_the_power_comes_on() {
    let simulation = Simulation::new(&Cluster::new(1));
    simulation.advance(time::Duration::from_secs(100));
    simulation.power_on();
    simulation.block_on(Timer::at(Instant::from_secs(5)));
    assert_eq!((Instant::now().as_secs(), simulation.elapsed().as_secs()), (5, 105));
}

#[test]
fn of_two_simulations_on_one_thread_the_one_that_ran_last_gives_the_time() {
    let (first, second) = (Simulation::new(&Cluster::new(1)), Simulation::new(&Cluster::new(1)));
    for (simulation, seconds) in [(&first, 1), (&second, 20), (&first, 2)] {
        simulation.block_on(async { Timer::after_secs(seconds).await });
    }
    assert_eq!(Instant::now().as_secs(), 3);
    drop(first);
    assert_eq!(Instant::now().as_secs(), 20);
}

#[test]
#[should_panic(expected = "embassy-time needs a Simulation")]
fn without_a_simulation_there_is_no_time() {
    Instant::now();
}
