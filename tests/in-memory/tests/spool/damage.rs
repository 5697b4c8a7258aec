//! Media that have been cut short, zeroed, flipped or filled with something else.

use batchling::spool::{Failure, Status};
use batchling::{Cause, Error, Record};
use batchling_testkit::{Disk, Flash};

use crate::rig::*;

/// Stores so many commits of `each` records, closes, and gives the image.
fn stored(rig: &Rig, commits: usize, each: usize) -> Vec<u8> {
    let producer = rig.boot();
    (0..commits).for_each(|commit| rig.store(&producer, commit * each..(commit + 1) * each));
    rig.wait(producer.close(secs(0))).unwrap();
    rig.image()
}

/// Starts a new rig from `image`, and delivers what it can and one more record. Gives the old records that arrive.
#[track_caller]
fn recover(rig: Rig, image: &[u8]) -> (Vec<usize>, Status) {
    rig.set_image(image);
    let producer = rig.boot();
    rig.send(&producer, 9999..10_000);
    let flushed = rig.wait(producer.flush(secs(600)));
    let (mut delivered, status) = (rig.delivered_to(TOPIC), status(&producer));
    match flushed {
        Err(Error::Undelivered(failures)) => {
            assert_eq!((failures.unknown, failures.cause), (status.lost, Cause::Spool(Failure::Damaged)))
        }
        flushed => assert_eq!((flushed, status.lost), (Ok(()), 0)),
    }
    assert_eq!((delivered.pop(), status.records), (Some(9999), 0));
    assert!(rig.cluster.values(TOPIC).iter().all(|found| *found == value(number_in(found.as_bytes()))));
    (delivered, status)
}

fn small_flash() -> Rig {
    Rig::flash(cluster(1, 1), 16 * KIB)
}

fn small_disk() -> Rig {
    Rig::disk(cluster(1, 1), 128 * KIB)
}

/// Every position under `cargo test` would take minutes, so that takes a sample.
fn stride() -> usize {
    std::env::var("BATCHLING_CUT_STRIDE").map_or(61, |stride| stride.parse().unwrap())
}

#[test]
fn a_last_commit_that_is_cut_at_any_byte_costs_no_synced_record() {
    for make in [small_flash, small_disk] {
        let rig = make().offline();
        let producer = rig.boot();
        rig.store(&producer, 0..3);
        let before = rig.image();
        rig.store(&producer, 3..6);
        let after = rig.image();
        let changed = Vec::from_iter((0..after.len()).filter(|&at| before[at] != after[at]));
        for &cut in changed.iter().step_by(stride()) {
            let (delivered, status) = recover(make(), &[&after[..cut], &before[cut..]].concat());
            assert!(delivered.starts_with(&[0, 1, 2]) && status.damage == 0, "cut at {cut}: {delivered:?}, {status:?}");
        }
    }
}

#[test]
fn a_flipped_bit_costs_at_most_its_frame_and_that_is_counted() {
    for (make, blank) in [(small_flash as fn() -> Rig, 0xff), (small_disk, 0)] {
        let image = stored(&make().offline(), 5, 2);
        let is_near_data =
            |&at: &usize| image[at.saturating_sub(8)..image.len().min(at + 8)].iter().any(|&byte| byte != blank);
        let bits = (0..image.len()).filter(is_near_data).flat_map(|at| (0..8).map(move |bit| (at, bit)));
        let mut losses = 0;
        for (at, bit) in bits.step_by(stride() * 4 - 3) {
            let mut flipped = image.clone();
            flipped[at] ^= 1 << bit;
            let (delivered, status) = recover(make(), &flipped);
            assert!(delivered.is_sorted_by(|a, b| a < b), "byte {at}: {delivered:?}");
            assert!(
                [0, 2].contains(&status.lost) && delivered.len() as u64 + status.lost == 10,
                "byte {at}: {status:?}"
            );
            assert!(status.lost == 0 || status.damage > 0);
            losses += status.lost;
        }
        assert!(losses > 0);
    }
}

#[test]
fn what_is_left_beside_a_block_of_zeros_is_delivered() {
    let image = stored(&small_disk().offline(), 14, 3);
    for (block, bytes) in image.chunks(DISK).enumerate().filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)) {
        let mut zeroed = image.clone();
        zeroed[block * DISK..][..DISK].fill(0);
        let (delivered, status) = recover(small_disk(), &zeroed);
        let is_header = bytes.starts_with(b"batchspl");
        assert!(status.lost <= if is_header { 0 } else { 3 }, "block {block}: {status:?}");
        assert_eq!(delivered.len() as u64 + status.lost, 42, "block {block}");
    }
}

#[test]
fn a_tail_of_zeros_leaves_the_records_before_it() {
    let image = stored(&small_disk().offline(), 14, 3);
    for block in 1..20 {
        let mut zeroed = image.clone();
        zeroed[block * DISK..].fill(0);
        let (delivered, _) = recover(small_disk(), &zeroed);
        let commits = (1..block).filter(|block| block % 4 > 0).count().min(14);
        assert_eq!(delivered, Vec::from_iter(0..3 * commits), "block {block}");
    }
}

#[test]
fn a_file_of_zeros_starts_empty_and_reports_damage() {
    let (delivered, status) = recover(small_disk(), &[0; 128 * KIB]);
    assert_eq!((delivered.len(), status.damage), (0, 1));
}

#[test]
fn a_file_that_is_cut_short_keeps_what_is_left() {
    let image = stored(&small_disk().offline(), 5, 3);
    assert_eq!(recover(small_disk(), &image[..40 * KIB]).0, Vec::from_iter(0..15));
}

#[test]
fn other_data_is_refused_and_left_alone() {
    for rig in [small_flash(), small_disk()] {
        let mut image = rig.image();
        image.iter_mut().take(KIB).for_each(|byte| *byte = b'x');
        image.iter_mut().rev().take(16 * KIB).filter(|_| rig.capacity == GATEWAY).for_each(|byte| *byte = 0);
        rig.set_image(&image);
        assert_eq!(rig.try_boot().err(), Some(Error::Spool(Failure::NotASpool)));
        assert!(rig.image() == image);
    }
}

#[test]
fn formatting_makes_an_empty_spool_of_anything() {
    let (rig, flash) = Rig::on(cluster(1, 1), DEVICE, |simulation| Flash::<4>::new(simulation, 16 * KIB));
    flash.set_image(&[7; 16 * KIB]);
    for round in 0..2 {
        rig.simulation.power_on();
        rig.wait(batchling::spool::format(flash.storage(), 0)).unwrap();
        rig.simulation.go_offline();
        rig.store(&rig.boot(), 0..10 - 5 * round);
    }
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..5);
}

#[test]
fn a_torn_word_that_cannot_be_read_does_not_prevent_a_start() {
    for cut in 0..12 {
        let (rig, _) = Rig::on(cluster(1, 1), DEVICE, |simulation| Flash::<16>::new(simulation, 16 * KIB).with_ecc());
        let rig = rig.offline();
        let producer = rig.boot();
        rig.store(&producer, 0..3);
        rig.simulation.cut_power_after(cut);
        rig.send(&producer, 3..9);
        rig.simulation.advance(secs(2));
        assert!(!rig.simulation.has_power());
        rig.store(&rig.boot(), 9..12);
        rig.drain(&rig.boot());
        let delivered = rig.delivered_to(TOPIC);
        assert!(delivered.starts_with(&[0, 1, 2]) && delivered.ends_with(&[9, 10, 11]), "{delivered:?}");
    }
}

#[test]
fn the_receipt_of_a_damaged_record_says_so() {
    let (rig, disk) = Rig::on(cluster(1, 1), GATEWAY, |simulation| Disk::new(simulation, 512 * KIB));
    let rig = rig.offline();
    let producer = rig.boot();
    let receipts = [0, 1, 2].map(|number| {
        let receipt = producer.topic(TOPIC).unwrap().try_send_tracked(Record::new(&value(number))).unwrap();
        rig.wait(producer.sync(secs(1))).unwrap();
        receipt
    });
    let mut image = disk.image();
    let at = image.windows(40).position(|bytes| bytes == value(1).as_bytes()).unwrap();
    image[at] ^= 1;
    disk.set_image(&image);
    rig.simulation.go_online();
    let offsets = receipts.map(|receipt| rig.wait(receipt).map(|delivery| delivery.offset));
    assert_eq!(offsets, [Ok(Some(0)), Err(Error::Unknown(Cause::Spool(Failure::Damaged))), Ok(Some(1))]);
}

#[test]
fn a_failed_sync_is_reported_and_its_records_are_written_again() {
    let (rig, disk) = Rig::on(cluster(1, 2), GATEWAY, |simulation| Disk::new(simulation, 512 * KIB));
    let producer = rig.boot();
    rig.store(&producer, 0..20);
    disk.set_failing(true);
    rig.send(&producer, 20..40);
    let synced = rig.wait(producer.sync(secs(30)));
    assert!(
        matches!(synced, Err(Error::TimedOut(Some(it))) if it.cause() == Cause::Spool(Failure::Storage)),
        "{synced:?}"
    );
    disk.set_failing(false);
    rig.store(&producer, 40..60);
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..60);
}

#[test]
fn a_close_hands_back_what_cannot_be_stored() {
    let (rig, disk) = Rig::on(cluster(1, 2), GATEWAY, |simulation| Disk::new(simulation, 512 * KIB));
    let rig = rig.offline();
    let producer = rig.boot();
    rig.store(&producer, 0..20);
    disk.set_failing(true);
    rig.send(&producer, 20..25);
    let left = rig.wait(producer.close(secs(0))).unwrap_err();
    let values =
        left.batches().flat_map(|batch| batch.records()).map(|record| number_in(&record.value().unwrap().to_vec()));
    assert_eq!(Vec::from_iter(values), [20, 21, 22, 23, 24]);
    assert_eq!(status(&producer).records, 20);
}

#[test]
fn a_segment_that_is_worn_out_is_passed_over() {
    let (rig, flash) = Rig::on(cluster(1, 1), DEVICE, |simulation| Flash::<4>::new(simulation, 32 * KIB));
    flash.wear_out(8 * KIB + 500..12 * KIB);
    for round in 0..10 {
        rig.simulation.go_offline();
        rig.store(&rig.boot(), 100 * round..100 * (round + 1));
        rig.drain(&rig.boot());
    }
    rig.assert_delivered_once(0..1000);
    assert!(flash.erases()[2] > 1);
}
