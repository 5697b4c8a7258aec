//! A refusal ends a wait, and keeps its records.

use batchling_std::{Cause, Error, ErrorCode, Record};
use batchling_testkit::{Fault, ResponseError};

use crate::support::{PATIENCE, wait_until};
use crate::{Broker, TOPIC, numbers, topic};

#[test]
fn a_receipt_can_be_waited_on_again_after_a_refusal() {
    let broker = Broker::start();
    broker.cluster.deny_writes(TOPIC);
    let topic = topic(broker.builder());
    let receipt = topic.send_tracked(Record::new("0")).unwrap();
    let denied = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    for waited in [receipt.wait().map(drop), receipt.wait().map(drop), topic.producer().flush(PATIENCE)] {
        let Err(Error::Kept(trouble)) = waited else { panic!("{waited:?}") };
        assert_eq!((trouble.topic(), trouble.cause()), (Some(TOPIC), denied));
    }
    broker.cluster.allow(TOPIC);
    wait_until("the record is delivered", || receipt.wait().is_ok());
    assert_eq!(broker.values(), numbers(1));
}

#[test]
fn a_drop_keeps_trying_through_refusals() {
    let broker = Broker::start();
    broker.cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).times(10));
    let topic = topic(broker.builder());
    assert!(matches!(topic.send_tracked(Record::new("0")).unwrap().wait(), Err(Error::Kept(_))));
    drop(topic);
    assert_eq!(broker.values(), numbers(1));
}
