//! The instructions that a record takes with a spool, and without one.

use batchling_kafka::qemu::Image;
use batchling_testkit::Cluster;

const FIGURES: [&str; 5] = ["sending", "running", "storing", "longest_lock", "send_stack"];

/// The figures of the `counts` firmware for its small pool and for its large one.
fn count(features: &str) -> [[u64; FIGURES.len()]; 2] {
    let cluster = Cluster::new(1).with_topic("readings", 8);
    let listener = cluster.listen().unwrap();
    let address = listener.bootstrap();
    let machine = Image::build_with_features("counts", "counts", features).machine().counting_instructions();
    let mut device = machine.serial_to(&address).storing("address", &address).start();
    let counts = ["small", "large"].map(|pool| {
        let figures = FIGURES.map(|name| device.figure(name));
        println!("{pool} pool, features [{features}]: {:?}", Vec::from_iter(FIGURES.iter().zip(figures)));
        figures
    });
    assert!(cluster.records("readings").len() > 4000);
    assert_eq!(cluster.violations(), [""; 0]);
    counts
}

#[test]
fn a_spool_keeps_the_limits_on_the_lock_and_on_the_stack_of_a_send() {
    for ([plain, ..], [sending, _, storing, longest_lock, send_stack]) in count("").into_iter().zip(count("spool")) {
        let verdict = if sending > plain { "missed" } else { "met" };
        println!("a send takes {sending} instructions with a spool (target: the {plain} without one): {verdict}");
        assert!(storing > 0, "the spool's task did no work");
        assert!(longest_lock <= 1000, "the lock is held for {longest_lock} instructions");
        assert!(send_stack <= 1536, "a send takes {send_stack} bytes of stack");
    }
}
