//! How much is written.

use batchling::Record;
use batchling_testkit::{Disk, Flash};

use crate::rig::*;

fn on_flash(only_late: bool) -> (Rig, Flash<8>) {
    let (rig, flash) = Rig::on(cluster(1, 2), DEVICE, |simulation| Flash::new(simulation, 64 * KIB));
    rig.simulation.set_latency(secs(1) / 20);
    (rig.with(|config| config.store_only_late(only_late)), flash)
}

/// Sends a record of 10 and 100 bytes every ten seconds, and gives the bytes that are written for each.
fn trickle(rig: &Rig, flash: &Flash<8>, producer: &batchling::Producer, numbers: std::ops::Range<usize>) -> u64 {
    let (before, topic) = (flash.bytes_written(), producer.topic(TOPIC).unwrap());
    for number in numbers.clone() {
        topic.try_send(Record::new(&format!("{number:0100}")).key("sensor-007")).unwrap();
        rig.simulation.advance(secs(10));
    }
    (flash.bytes_written() - before).div_ceil(numbers.len() as u64)
}

#[test]
fn a_healthy_link_wears_nothing_if_only_late_records_are_stored() {
    let (rig, flash) = on_flash(true);
    let producer = rig.boot();
    assert_eq!(trickle(&rig, &flash, &producer, 0..50), 0);
    rig.simulation.go_offline();
    assert!(trickle(&rig, &flash, &producer, 50..100) > 118);
    let producer = rig.boot();
    rig.drain(&producer);
    assert_eq!(trickle(&rig, &flash, &producer, 100..150), 0);
    rig.assert_delivered_once(0..150);
}

#[test]
fn the_bytes_for_each_reading_are_those_of_the_manual_and_wear_is_even() {
    let (rig, flash) = on_flash(false);
    let producer = rig.boot();
    let online = trickle(&rig, &flash, &producer, 0..500);
    rig.simulation.go_offline();
    let offline = trickle(&rig, &flash, &producer, 500..700);
    println!("{online} bytes online, {offline} offline");
    assert!(online <= 320 && offline <= 200, "{online} bytes online, {offline} offline");
    let erases = flash.erases();
    assert!(erases.iter().max().unwrap() - erases.iter().min().unwrap() <= 2, "{erases:?}");
}

#[test]
fn a_start_that_stores_and_sends_nothing_writes_nothing() {
    let (rig, _) = on_flash(false);
    rig.simulation.go_offline();
    rig.store(&rig.boot(), 0..100);
    let before = rig.simulation.storage_operations();
    for _ in 0..3 {
        let producer = rig.boot();
        rig.simulation.advance(secs(60));
        rig.wait(producer.close(secs(0))).unwrap();
    }
    assert_eq!(rig.simulation.storage_operations(), before);
}

#[test]
fn a_device_that_starts_for_each_reading_erases_only_what_it_fills() {
    let (rig, flash) = on_flash(false);
    rig.simulation.go_offline();
    (0..100).for_each(|number| rig.store(&rig.boot(), number..number + 1));
    assert!(flash.erases().iter().sum::<u32>() as u64 <= 3 + flash.bytes_written() / 3900, "{:?}", flash.erases());
}

#[test]
fn a_send_and_a_sync_take_one_sync_of_the_disk() {
    for is_online in [false, true] {
        let (rig, disk) = Rig::on(cluster(1, 2), GATEWAY, |simulation| Disk::new(simulation, 16 * 1024 * KIB));
        let producer = rig.boot();
        rig.send(&producer, 0..10);
        rig.drain(&producer);
        if !is_online {
            rig.simulation.go_offline();
        }
        let before = disk.syncs();
        (10..110).for_each(|number| rig.store(&producer, number..number + 1));
        assert_eq!(disk.syncs() - before, 100);
    }
}
