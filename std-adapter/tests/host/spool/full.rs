//! A spool that is full still drains. A test cannot fill a disk without mounting one, so this shows what makes a full
//! disk harmless: the spool needs no new block and no other file.

use std::fs;
use std::os::unix::fs::MetadataExt;

use batchling_std::spool::Failure;
use batchling_std::{Cause, Error, Record};

use super::{SEGMENT, SIZE, Site, close, commit, readings};
use crate::support::{PATIENCE, wait_until};
use crate::{BRIEF, Broker, TOPIC};

#[test]
fn a_full_spool_drains_in_place_and_gets_its_room_back() {
    let (site, broker, values) = (Site::new(), Broker::stopped(), readings(5000));
    let producer = site.online(&broker).connect().unwrap();
    let (topic, room) = (producer.topic(TOPIC).unwrap(), producer.spool_status().unwrap().room);
    let is_full = || producer.trouble().is_some_and(|trouble| trouble.cause() == Cause::Spool(Failure::Full));
    let mut sent = 0;
    wait_until("the spool is full", || {
        sent += values[sent..].iter().take_while(|value| topic.try_send(Record::new(value)).is_ok()).count();
        is_full()
    });
    let Err(Error::TimedOut(Some(trouble))) = producer.sync(BRIEF) else { panic!("all {sent} records were stored") };
    assert_eq!(trouble.cause(), Cause::Spool(Failure::Full));

    broker.cluster.start_broker(1);
    producer.flush(PATIENCE).unwrap();
    // The segment that is being written counts only as far as it is unused.
    assert!(producer.spool_status().unwrap().room >= room - SEGMENT as u64);
    commit(&producer, &values[sent..sent + 10]);
    producer.flush(PATIENCE).unwrap();
    assert_eq!(close(&producer).records, 0);
    assert!(broker.values() == values[..sent + 10]);
    let file = fs::metadata(&site.path).unwrap();
    assert_eq!((file.len(), site.names()), (SIZE, vec!["spool".into()]));
    assert!(file.blocks() * 512 >= SIZE);
}
