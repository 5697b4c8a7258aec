//! What a look at a spool's file says.

use std::io::ErrorKind;
use std::time::UNIX_EPOCH;

use batchling_std::Record;
use batchling_std::spool::{Failure, inspect};

use super::{SIZE, Site, close, commit, readings};
use crate::Broker;
use crate::support::{PATIENCE, wait_until};

#[test]
fn it_agrees_with_the_owner_and_changes_nothing() {
    let site = Site::new();
    site.store(&[], 1);
    let unused = inspect(&site.path).unwrap();
    assert_eq!((unused.protocol, unused.version, unused.size, unused.records, unused.oldest), (None, 1, SIZE, 0, None));

    let started = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let producer = site.offline().connect().unwrap();
    producer.topic("other").unwrap().send(Record::new("1")).unwrap();
    commit(&producer, &readings(200));
    close(&producer);
    site.set_mode(0o444);
    let (bytes, found) = (site.bytes(), inspect(&site.path).unwrap());
    assert!(site.bytes() == bytes && site.mode() == 0o444);
    assert_eq!((found.protocol, found.records, found.is_exact, found.damage), (Some("kafka"), 201, true, 0));
    assert_eq!(found.topics, [("other".into(), 1), ("readings".into(), 200)].into());
    assert!((20_000..24_000).contains(&found.bytes), "{found:?}");
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    assert!((started - 2000..now + 2000).contains(&found.oldest.unwrap().as_unix_millis()));
    site.set_mode(0o600);
    assert_eq!(site.offline().connect().unwrap().spool_status().unwrap().room, found.room);
}

#[test]
fn topics_have_upper_bounds_once_records_have_overtaken_older_ones() {
    let (site, broker) = (Site::new(), Broker::start());
    let producer = site.online(&broker).connect().unwrap();
    let missing = producer.topic("missing").unwrap();
    (0..2).for_each(|_| missing.send(Record::new("1")).unwrap());
    producer.sync(PATIENCE).unwrap();
    commit(&producer, &readings(5));
    wait_until("the others are delivered", || producer.spool_status().unwrap().records == 2);
    close(&producer);
    let found = inspect(&site.path).unwrap();
    assert_eq!((found.records, found.is_exact, found.topics["missing"]), (2, false, 2));

    broker.cluster.create_topic("missing", 1);
    let producer = site.online(&broker).connect().unwrap();
    producer.flush(PATIENCE).unwrap();
    close(&producer);
    let found = inspect(&site.path).unwrap();
    assert_eq!((found.records, found.bytes, found.is_exact, found.topics.len(), found.oldest), (0, 0, true, 0, None));
}

#[test]
fn it_makes_no_spool() {
    let site = Site::new();
    assert_eq!(inspect(&site.path).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(site.names(), [""; 0]);
    for bytes in [String::new(), "text".into(), "text\n".repeat(20_000)] {
        let site = Site::holding(&bytes);
        assert_eq!(inspect(&site.path).unwrap_err().downcast::<Failure>().unwrap(), Failure::NotASpool);
        assert!(site.bytes() == bytes.as_bytes());
    }
    let site = Site::holding([0; 64 << 10]);
    assert_eq!(inspect(&site.path).unwrap().damage, 1);
    assert!(site.bytes() == [0; 64 << 10]);
}
