//! All or nothing, and an honest answer when it is neither.

use batchling::Error;
use batchling::amqp::Transaction;
use batchling_testkit::amqp::Confirms;

use super::*;

impl Rig {
    pub fn begin(&self, bodies: &[&str]) -> Transaction {
        let transaction = self.simulation.block_on(self.publisher.within(MINUTE).begin()).unwrap();
        for body in bodies {
            self.simulation.block_on(transaction.publish("", QUEUE, Message::new(body))).unwrap();
        }
        transaction
    }

    pub fn commit(&self, transaction: Transaction) -> Result<(), Error> {
        self.simulation.block_on(transaction.commit())
    }
}

#[test]
fn transactions_and_confirms_share_a_connection_but_never_a_channel() {
    let rig = Rig::new();
    let transaction = rig.begin(&["held"]);
    rig.publish("confirmed");
    assert_eq!(rig.settle(), [CONFIRMED]);
    assert_eq!(rig.bodies(), ["confirmed"]);
    assert_eq!(rig.commit(transaction), Ok(()));
    assert_eq!(rig.bodies(), ["confirmed", "held"]);
    assert_eq!((rig.settle().len(), rig.broker.seen().connections), (0, 1));
}

#[test]
fn a_transaction_that_is_dropped_or_rolled_back_leaves_nothing_for_the_next() {
    let rig = Rig::new();
    let transaction = rig.begin(&["sent, then dropped"]);
    rig.simulation.advance(SECOND);
    drop(transaction);
    rig.begin(&["never sent"]).rollback();
    assert_eq!(rig.commit(rig.begin(&[])), Ok(()));
    assert_eq!(rig.commit(rig.begin(&["kept"])), Ok(()));
    assert_eq!((rig.bodies(), rig.broker.seen().rollbacks), (vec!["kept".into()], 1));
}

#[test]
fn a_transaction_may_be_larger_than_the_pool() {
    let (rig, body) = (Rig::new(), "x".repeat(1000));
    assert_eq!(rig.commit(rig.begin(&[&*body; 500])), Ok(()));
    assert_eq!(rig.bodies().len(), 500);
}

#[test]
fn a_connection_lost_during_the_commit_is_unknown_and_is_not_repeated() {
    let rig = Rig::new();
    rig.broker.set_confirms(Confirms::Each, 10 * SECOND);
    let mut commit = Box::pin(rig.begin(&["a"]).commit());
    assert_eq!(rig.simulation.run_for(SECOND, &mut commit), None);
    rig.simulation.cut_connections();
    assert_eq!(rig.simulation.block_on(commit), Err(Error::Unknown(Cause::Disconnected)));
    rig.simulation.advance(MINUTE);
    assert_eq!(rig.bodies(), ["a"]);
}

#[test]
fn a_connection_lost_earlier_fails_the_rest_rather_than_committing_half() {
    let rig = Rig::new();
    let transaction = rig.begin(&["a"]);
    rig.simulation.advance(SECOND);
    rig.simulation.cut_connections();
    rig.simulation.block_on(transaction.publish("", QUEUE, Message::new("b"))).unwrap();
    assert_eq!(rig.commit(transaction), Err(Error::NotWritten(Cause::Disconnected)));
    assert_eq!(rig.commit(rig.begin(&["next"])), Ok(()));
    assert_eq!(rig.bodies(), ["next"]);
}

#[test]
fn a_commit_that_times_out_before_it_leaves_never_happens() {
    let rig = Rig::new();
    rig.simulation.go_offline();
    assert!(matches!(rig.commit(rig.begin(&["a"])), Err(Error::TimedOut(Some(_)))));
    // The next one need not wait for the broker either.
    drop(rig.begin(&["b"]));
    rig.simulation.go_online();
    rig.simulation.advance(MINUTE);
    assert_eq!((rig.settle().len(), rig.bodies().len()), (0, 0));
}

#[test]
fn a_commit_tells_apart_a_refusal_a_return_and_a_full_queue() {
    let rig = Rig::new();
    let commit_with = |exchange, key| {
        let transaction = rig.begin(&["good"]);
        rig.simulation.block_on(transaction.publish(exchange, key, Message::new("other"))).unwrap();
        rig.commit(transaction).unwrap_err()
    };
    assert_eq!(commit_with("missing", QUEUE), Error::NotWritten(Reason::NoSuchExchange.into()));
    assert_eq!(rig.bodies(), [""; 0]);
    let Error::Undelivered(failures) = commit_with("", "unbound") else { panic!() };
    assert_eq!((failures.not_written, failures.cause, rig.bodies().len()), (1, Reason::NoRoute.into(), 1));
    rig.broker.set_queue_limit(QUEUE, 2);
    assert_eq!(commit_with("", QUEUE), Error::Unknown(Reason::Rejected.into()));
}

#[test]
fn a_close_rolls_back_without_waiting_for_the_broker() {
    let rig = Rig::new();
    rig.simulation.go_offline();
    let transaction = rig.begin(&["a"]);
    rig.simulation.block_on(rig.publisher.close(MINUTE)).unwrap();
    assert!(rig.simulation.elapsed() < SECOND);
    assert_eq!(rig.commit(transaction), Err(Error::NotWritten(Cause::Closed)));
}
