//! A spool's reader, on stored images with edits that have valid checksums and edits that have not.
//!
//! An input is a byte that picks the image and the settings, and then edits of four bytes: what to change, an offset in
//! it, and the new byte.
#![no_main]

#[path = "../../in-memory/tests/spool/forgery.rs"]
mod forgery;

use std::time::Duration;

use batchling::{Capacity, Config, Error, Memory, Record};
use batchling_testkit::{Cluster, Disk, Flash, Simulation};

const FLASH: &[u8] = include_bytes!("../../in-memory/tests/spool/images/kafka-1.flash");
const DISK: &[u8] = include_bytes!("../../in-memory/tests/spool/images/kafka-1.disk");

/// An edit's first byte is the number of a frame, or from here on that of a segment's header.
const FIRST_HEADER: u8 = 64;
/// From here on an edit changes the image itself, as damage does.
const DAMAGE: u8 = 128;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&variant, edits)) = input.split_first() {
        let is_flash = variant & 1 == 0;
        drain(&edit(if is_flash { FLASH } else { DISK }, edits.as_chunks().0), is_flash, variant);
    }
});

fn edit(image: &[u8], edits: &[[u8; 4]]) -> Vec<u8> {
    let apply = |target: u8, bytes: &mut [u8]| {
        for &[_, low, high, byte] in edits.iter().filter(|edit| edit[0] == target) {
            bytes[usize::from(u16::from_le_bytes([low, high])) % bytes.len()] = byte;
        }
    };
    let (mut image, mut frames) = (image.to_vec(), 0..FIRST_HEADER);
    forgery::forge(&mut image, |frame| frames.next().into_iter().for_each(|number| apply(number, frame)));
    for (segment, target) in forgery::segments(&mut image).zip(FIRST_HEADER..DAMAGE) {
        apply(target, &mut segment[8..44]);
        forgery::mend_header(segment);
    }
    image.chunks_mut(4096).zip(DAMAGE..=u8::MAX).for_each(|(block, target)| apply(target, block));
    image
}

/// Whatever is stored, a start refuses it and changes nothing, or the producer runs and closes.
fn drain(image: &[u8], is_flash: bool, variant: u8) {
    let cluster = Cluster::new(1).with_topic("readings", 2).with_topic("alarms", 1);
    let simulation = Simulation::with_seed(&cluster, variant.into());
    let config = (Config::new(Cluster::BOOTSTRAP).store_only_late(variant & 2 != 0))
        .on_outcome(|settled| settled.records().for_each(|record| _ = record.headers().count()));
    let capacity = if variant & 4 == 0 { Memory::<16, 8, 16>::CAPACITY } else { Capacity::host(64 << 10) };
    let (started, after) = if is_flash {
        let flash = Flash::<8>::new(&simulation, image.len());
        flash.set_image(image);
        (simulation.boot(config, capacity, flash.storage()), flash.image())
    } else {
        let disk = Disk::new(&simulation, image.len());
        disk.set_image(image);
        (simulation.boot(config, capacity, disk.clone()), disk.image())
    };
    let producer = match started {
        Err(Error::Spool(_)) => return assert!(after == image, "a spool that was refused has changed"),
        started => started.expect("only the spool can be at fault"),
    };
    // Forged names may have taken every place for a topic.
    _ = producer.topic("readings").map(|topic| topic.try_send(Record::new("later")));
    simulation.advance(Duration::from_secs(20));
    _ = simulation.block_on(producer.close(Duration::from_secs(5)));
    assert_eq!(producer.pool_usage().used, 0);
}
