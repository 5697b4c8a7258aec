//! What a producer takes of its process: allocations, memory, threads, sockets and CPU.
//!
//! Each test measures in a process of its own, so that neither other tests nor the brokers are counted.
#![cfg(target_os = "linux")]

mod allocation;
mod leaks;
mod outage;
mod process;
#[path = "../support/mod.rs"]
mod support;

use batchling_testkit::Cluster;

const TOPIC: &str = "readings";
const PARTITIONS: u32 = 6;

/// Runs `test` in a process of its own.
fn alone(test: impl FnOnce()) {
    match argument() {
        Some(_) => test(),
        None => drop(support::run_alone("")),
    }
}

/// Runs `test` in a process of its own, with the address of three brokers that stay in this one.
fn alone_with_brokers(test: impl FnOnce(&str)) {
    if let Some(address) = argument() {
        return test(&address);
    }
    let cluster = Cluster::new(3).with_topic(TOPIC, PARTITIONS as i32);
    cluster.discard_history();
    let listener = cluster.listen().unwrap();
    support::run_alone(&listener.bootstrap());
    assert_eq!(cluster.violations(), [""; 0]);
}

/// In a test's own process, waits until the test harness has done its own allocating.
fn argument() -> Option<String> {
    support::argument().inspect(|_| support::wait_until("the main thread sleeps", process::main_thread_sleeps))
}
