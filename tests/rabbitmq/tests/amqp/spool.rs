//! A publisher with a spool in a real file.

use std::time::Duration;

use batchling_std::amqp::{Builder, Header};

use super::*;

#[test]
fn a_backlog_that_was_stored_without_a_broker_arrives_once_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let builder = Builder::from_url(NODE.url()).unwrap().buffer_memory(256 << 10);
        builder.spool(folder.path().join("spool")).spool_size(8 << 20).connect().unwrap().within(PATIENCE)
    };
    let publisher = start();
    futures_lite::future::block_on(publisher.core().suspend(Duration::ZERO));
    let arguments = [Header::new("x-max-length", 100_000)];
    let declared =
        publisher.within(Duration::from_millis(10)).declare(Declaration::queue("spooled").arguments(&arguments));
    assert!(matches!(declared, Err(Error::TimedOut(_))), "{declared:?}");
    (0..10_000).for_each(|number| publisher.publish("", "spooled", Message::new(&number.to_string())).unwrap());
    publisher.sync(PATIENCE).unwrap();
    publisher.close(PATIENCE).unwrap();
    assert_eq!(publisher.spool_status().unwrap().records, 10_001);

    let publisher = start();
    assert_eq!(outcome_of(&publisher, "", "spooled", Message::new("10000")), Ok(()));
    publisher.close(PATIENCE).unwrap();
    assert_eq!(start().spool_status().unwrap().records, 0);
    assert!(NODE.drain_texts("spooled").into_iter().eq((0..=10_000).map(|number| number.to_string())));
}
