//! The scenario for an edited spool. [`parsers::spool`] has the form of an input.

use std::time::Duration;

use batchling::{Capacity, Config, Error, Memory, Record};
use batchling_testkit::{Cluster, Disk, Flash, Simulation};
use parsers::spool::Image;

/// Whatever is stored, a start refuses it and changes nothing, or the producer runs and closes.
pub fn drain(input: &[u8]) {
    let Some((&variant, edits)) = input.split_first() else { return };
    let Image { bytes: image, is_flash } = Image::new(variant, edits);
    let cluster = Cluster::new(1).with_topic("readings", 2).with_topic("alarms", 1);
    let simulation = Simulation::with_seed(&cluster, variant.into());
    let config = (Config::new(Cluster::BOOTSTRAP).store_only_late(variant & 2 != 0))
        .on_outcome(|settled| settled.records().for_each(|record| _ = record.headers().count()));
    let capacity = if variant & 4 == 0 { Memory::<16, 8, 16>::CAPACITY } else { Capacity::host(64 << 10) };
    let (started, after) = if is_flash {
        let flash = Flash::<8>::new(&simulation, image.len());
        flash.set_image(&image);
        (simulation.boot(config, capacity, flash.storage()), flash.image())
    } else {
        let disk = Disk::new(&simulation, image.len());
        disk.set_image(&image);
        (simulation.boot(config, capacity, disk.clone()), disk.image())
    };
    let producer = match started {
        Err(Error::Spool(_)) => return assert!(after == image, "a spool that was refused has changed"),
        started => started.expect("only the spool can be at fault"),
    };
    // Forged names may have taken every place for a topic.
    _ = producer.topic("readings").map(|topic| topic.try_send(Record::new("later")));
    simulation.advance(Duration::from_secs(20));
    let closed = simulation.block_on(producer.close(Duration::from_secs(5)));
    // A spool that is full cannot take the new record. The close then hands that back, in its page.
    let handed_back = closed.err().map_or(0, |undelivered| undelivered.batches().count());
    assert!(handed_back <= 1, "{handed_back} batches were handed back");
    assert_eq!(producer.pool_usage().used, handed_back * capacity.page_size);
}
