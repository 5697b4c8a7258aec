//! The examples for a super-loop and for RTIC, on a Cortex-M0 and on RISC-V under QEMU, against real Kafka.

use std::collections::BTreeMap;

use batchling_kafka::qemu::{Board, DialFault, Image, Modem};
use batchling_kafka::{shared, wait_for};

/// Each of the `sensors` must have its readings arrive once and in order, through a modem that fails in every way.
fn delivers(image: &Image, sensors: &[&str]) {
    let kafka = shared();
    let (topic, modem) = (kafka.new_topic(6, &[]), Modem::reaching(kafka.bootstrap()));
    // The pool fills meanwhile.
    modem.fail_dials(&[DialFault::AnswerTooLate, DialFault::Refuse]);
    let mut device = image.machine().storing("topic", &topic).serial_to(modem.address()).start();
    device.wait_for("ConnectTimedOut");

    let stored = || kafka.end_offsets(&topic).iter().sum::<u64>();
    let mut wait_until_stored = |goal| {
        wait_for("more readings", || {
            device.assert_running();
            (stored() >= goal).then_some(())
        });
    };
    wait_until_stored(200);
    for _ in 0..3 {
        modem.lose_a_reply();
        wait_until_stored(stored() + 50);
    }
    drop(device);

    let mut counts = BTreeMap::<String, u32>::new();
    for stored in kafka.read_back(&topic) {
        let sensor = String::from_utf8(stored.content.key.unwrap()).unwrap();
        let count = counts.entry(sensor.clone()).or_default();
        assert_eq!(stored.content.value.unwrap(), count.to_be_bytes(), "{sensor} at {}", stored.offset);
        *count += 1;
    }
    println!("{}: {} bytes of flash; read back {counts:?}", image.path().display(), image.flash_bytes());
    assert_eq!(Vec::from_iter(counts.keys()), sensors);
    assert!(counts.values().sum::<u32>() >= 350);
}

#[test]
fn a_super_loop_delivers_from_a_cortex_m0() {
    // With the same features as the other image for this board, the two share their dependencies.
    delivers(&Image::build_for(Board::Microbit, "runtimes", "super-loop", "rtic"), &["temperature"]);
}

#[test]
fn a_super_loop_delivers_from_risc_v() {
    delivers(&Image::build_for(Board::RiscV, "runtimes", "super-loop", ""), &["temperature"]);
}

#[test]
fn rtic_delivers_from_a_task_and_an_interrupt_of_a_cortex_m0() {
    delivers(&Image::build_for(Board::Microbit, "runtimes", "rtic", "rtic"), &["pulses", "temperature"]);
}
