//! The stored format. Users' spools must open in every later release, so the images here are never made again.

use batchling::spool::Failure;
use batchling::{Error, Header, Outcome, Record, Timestamp};
use batchling_testkit::{ApiKey, Fault};
use fastrand::Rng;

use crate::forgery::{forge, mend_header, set_word, word};
use crate::rig::*;

const OTHER: &str = "alarms";
const FLASH_LEN: usize = 16 * KIB;
const DISK_LEN: usize = 128 * KIB;

/// Version 1 on flash with words of 8 bytes, and on a disk. [`write_version_1`] says what they hold.
const IMAGES: [&[u8]; 2] = [include_bytes!("images/kafka-1.flash"), include_bytes!("images/kafka-1.disk")];

fn rigs() -> [Rig; 2] {
    let cluster = || cluster(1, 2).with_topic(OTHER, 1);
    [Rig::flash(cluster(), FLASH_LEN), Rig::disk(cluster(), DISK_LEN)]
}

/// Records 0 to 4 are settled, and 5 to 9 are in doubt. 10 and 11 are of a boot that learnt the time afterwards, and 12
/// is of one that never did. 13 is for another topic, and has a header, a partition and a timestamp of its own.
fn write_version_1(rig: &Rig) {
    let producer = rig.boot();
    rig.send(&producer, 0..5);
    rig.drain(&producer);
    rig.cluster.inject(Fault::hang().on(ApiKey::Produce).always());
    rig.store(&producer, 5..10);
    rig.simulation.go_offline();
    rig.simulation.set_wall_clock_known(false);
    let producer = rig.boot();
    rig.simulation.advance(secs(60));
    rig.store(&producer, 10..12);
    producer.set_wall_clock(rig.simulation.timestamp()).unwrap();
    rig.wait(producer.sync(secs(5))).unwrap();
    let producer = rig.boot();
    rig.send(&producer, 12..13);
    let (last, headers) = (value(13), [Header::new("unit", "C")]);
    let record = Record::new(&last).headers(&headers).partition(0).timestamp(Timestamp::from_unix_secs(1_700_000_000));
    rig.wait(producer.topic(OTHER).unwrap().send(record)).unwrap();
    rig.wait(producer.close(secs(0))).unwrap();
}

#[track_caller]
fn assert_drains_as_version_1(rig: Rig, image: &[u8]) {
    rig.set_image(image);
    let producer = rig.boot();
    assert_eq!((status(&producer).records, status(&producer).damage), (9, 0));
    rig.drain(&producer);
    rig.assert_delivered_once(5..13);
    assert_eq!(
        rig.numbers_with(|outcome| matches!(outcome, Outcome::Delivered(it) if !it.may_repeat)),
        Vec::from_iter(5..14)
    );
    let under_old_id = rig.cluster.batches().into_iter().filter(|batch| batch.sequence > 0 && batch.appended);
    assert!(under_old_id.map(|batch| batch.records).sum::<i32>() >= 5);

    let seconds = |millis: i64| (millis >= 0).then_some(millis / 1000);
    for record in rig.cluster.records(TOPIC) {
        let number = number_in(record.value.as_ref().unwrap());
        assert_eq!(record.key.as_deref(), Some(format!("key-{}", number % 7).as_bytes()));
        let expected = [(5..10, Some(1_800_000_000)), (10..12, Some(1_800_000_060)), (12..13, None)];
        assert_eq!(seconds(record.timestamp), expected.into_iter().find(|it| it.0.contains(&number)).unwrap().1);
    }
    let [alarm] = &rig.cluster.records(OTHER)[..] else { panic!("the alarm is not there once") };
    assert_eq!((seconds(alarm.timestamp), alarm.headers.len()), (Some(1_700_000_000), 1));
}

#[test]
fn the_images_of_version_1_drain() {
    rigs().into_iter().zip(IMAGES).for_each(|(rig, image)| assert_drains_as_version_1(rig, image));
}

#[test]
fn the_same_history_written_now_drains_the_same() {
    for (writer, reader) in rigs().into_iter().zip(rigs()) {
        write_version_1(&writer);
        assert_drains_as_version_1(reader, &writer.image());
    }
}

#[test]
fn a_newer_version_or_another_flash_is_refused_and_left_alone() {
    for (index, failure) in [(2, Failure::NewerVersion), (3, Failure::OtherProtocol), (5, Failure::OtherGeometry)] {
        for (rig, image) in rigs().into_iter().zip(IMAGES).take(if index == 5 { 1 } else { 2 }) {
            let mut image = image.to_vec();
            let header = image.chunks_mut(4096).find(|chunk| chunk.starts_with(b"batchspl") && chunk[12] == 1).unwrap();
            set_word(header, index, word(header, index) + 1);
            mend_header(header);
            rig.set_image(&image);
            assert_eq!(rig.try_boot().err(), Some(Error::Spool(failure)));
            assert!(rig.image() == image);
        }
    }
}

#[test]
fn a_file_whose_segments_are_not_whole_blocks_is_refused() {
    let ([_, rig], mut image) = (rigs(), IMAGES[1].to_vec());
    set_word(&mut image, 4, 16 * KIB as u32 + 133);
    mend_header(&mut image);
    rig.set_image(&image);
    assert!(matches!(rig.try_boot(), Err(Error::Spool(_))) && rig.image() == image);
}

#[test]
fn the_formats_page_gives_the_checksums_that_are_stored() {
    for stored in IMAGES {
        let (mut image, mut frames) = (stored.to_vec(), 0);
        forge(&mut image, |_| frames += 1);
        assert!(frames > 10 && image == stored);
    }
}

#[test]
fn nonsense_with_valid_checksums_does_not_hold_up_later_records() {
    let seeds = std::env::var("BATCHLING_SEEDS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let fails = |&seed: &u64| std::panic::catch_unwind(|| drain_nonsense(seed)).is_err();
    let seeds = (first.parse().unwrap()..end.parse().unwrap()).chain([800]);
    assert_eq!(Vec::from_iter(seeds.filter(fails).take(10)), [0; 0]);
}

fn drain_nonsense(seed: u64) {
    let (mut image, mut random) = (IMAGES[0].to_vec(), Rng::with_seed(seed));
    forge(&mut image, |frame| {
        for _ in 0..random.usize(..12).saturating_sub(7) {
            let at = random.usize(..frame.len());
            frame[at] = [frame[at].wrapping_add(1), frame[at].wrapping_sub(1), random.u8(..), 0xff][random.usize(..4)];
        }
    });
    // The rig's own checks take each record for one that a test has sent.
    let cluster = cluster(1, 2).with_topic(OTHER, 1);
    let simulation = batchling_testkit::Simulation::with_seed(&cluster, seed);
    let flash = batchling_testkit::Flash::<8>::new(&simulation, FLASH_LEN);
    flash.set_image(&image);
    let config = defaults().on_outcome(|settled| settled.records().for_each(|record| _ = record.headers().count()));
    let producer = simulation.boot(config, batchling::Memory::<16, 8, 16>::CAPACITY, flash.storage()).unwrap();
    let mut receipt = producer.topic(TOPIC).unwrap().try_send_tracked(Record::new("later")).unwrap();
    simulation.advance(secs(90));
    simulation.block_on(receipt.within(secs(0))).unwrap_or_else(|error| panic!("{error}: {:?}", producer.trouble()));
    assert!(cluster.records(TOPIC).iter().any(|record| record.value.as_deref() == Some(b"later")));
}
