//! A call from another thread or an interrupt can come at any moment of the runner's turn. It must not wait for a timer.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};

use batchling::Transaction;
use batchling_testkit::{ApiKey, Simulation};

use crate::interrupted_lock::InterruptedLock;
use crate::interrupts::interrupt;
use crate::rig::*;

/// Runs `test` once for each time that the runner lets go of the lock in a turn. The test gives the call that is to begin
/// at that moment. The call must end within a second, and `is_done` must then hold.
fn at_each_moment<F: Future<Output = ()> + 'static>(test: impl Fn(&Rig) -> F, is_done: impl Fn(&Rig) -> bool) {
    for kafka in Kafka::ALL {
        let moments = (0..).take_while(|&moment| interrupt_at(moment, kafka, &test, &is_done)).count();
        assert!(moments > 2, "a turn takes the lock more than {moments} times");
    }
}

/// Gives `false` if the turn has no such moment.
fn interrupt_at<F: Future<Output = ()> + 'static>(
    moment: usize,
    kafka: Kafka,
    test: impl Fn(&Rig) -> F,
    is_done: impl Fn(&Rig) -> bool,
) -> bool {
    let cluster = kafka.cluster();
    let simulation = Simulation::new(&cluster);
    let platform = Arc::new(simulation.platform());
    let (producer, mut runner) = batchling::with_heap::<InterruptedLock>(config(), GATEWAY, platform).unwrap();
    let (call, seen) = (Rc::new(RefCell::new(None::<Pin<Box<F>>>)), Rc::new(Cell::new(0)));
    let poll_call = {
        let call = call.clone();
        move || {
            call.borrow_mut().take_if(|call| call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
        }
    };
    let handler = {
        let (call, seen, poll_call) = (call.clone(), seen.clone(), poll_call.clone());
        move || {
            if call.borrow().is_some() && seen.replace(seen.get() + 1) == moment {
                poll_call();
            }
        }
    };
    let transport = simulation.transport();
    simulation.spawn(interrupt(async move { runner.run_with(|| transport.clone()).await }, Rc::new(handler)));
    let rig = Rig { kafka, topic: producer.topic(TOPIC).unwrap(), cluster, simulation, producer };

    let prepared = Box::pin(test(&rig));
    rig.pass(secs(1));
    call.replace(Some(prepared));
    // This makes the runner take a turn, and changes nothing.
    rig.producer.resume();
    rig.pass(ms(1));
    if seen.get() <= moment {
        return false;
    }
    rig.pass(secs(1));
    poll_call();
    assert!(call.borrow().is_none() && is_done(&rig), "the runner missed a call after its lock number {moment}");
    true
}

fn begin_and_flush(rig: &Rig) -> Transaction {
    let transaction = rig.begin(&["a"]);
    rig.flush();
    transaction
}

#[test]
fn a_begin_is_never_missed() {
    let begin = |rig: &Rig| {
        let producer = rig.producer.clone();
        async move { producer.begin(HOUR).await.unwrap().abort() }
    };
    at_each_moment(begin, |rig| rig.requests(ApiKey::InitProducerId) == 1);
}

#[test]
fn a_commit_is_never_missed() {
    let commit = |rig: &Rig| {
        let transaction = begin_and_flush(rig);
        async move { transaction.commit(HOUR).await.unwrap() }
    };
    at_each_moment(commit, |rig| rig.committed() == ["a"]);
}

#[test]
fn an_abort_is_never_missed() {
    let abort = |rig: &Rig| {
        let transaction = begin_and_flush(rig);
        async move { transaction.abort() }
    };
    at_each_moment(abort, |rig| !rig.cluster.has_open_transaction(ID));
}

#[test]
fn a_close_aborts_at_once() {
    let close = |rig: &Rig| {
        let (transaction, producer) = (begin_and_flush(rig), rig.producer.clone());
        async move {
            _ = producer.close(HOUR).await;
            drop(transaction);
        }
    };
    at_each_moment(close, |rig| !rig.cluster.has_open_transaction(ID));
}
