//! The scenario for all that RabbitMQ sends to a publisher.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchling::amqp::{Config, Declaration, Header, Message, Publisher};
use batchling::{Capacity, Error};
use batchling_testkit::amqp::{Broker, Confirms};

use crate::{Case, MAX_FORGERIES};

const ROUND: Duration = Duration::from_secs(90);

/// Whatever is answered, each accepted message gets one outcome, and every page comes back.
pub fn scenario(case: &Case) {
    let broker = Broker::new().with_queue("q");
    broker.set_queue_limit("q", 9);
    broker.set_confirms(if case.flag(0) { Confirms::Together } else { Confirms::Reversed }, Duration::from_millis(2));
    broker.set_alarm(case.flag(1) && case.flag(2));
    let simulation = case.simulate(&broker);
    let settled = Arc::new(Mutex::new(Vec::new()));
    let witness = Arc::clone(&settled);
    let config = (Config::new(Broker::ADDRESS).max_in_flight(if case.flag(2) { 3 } else { 16 }))
        .heartbeat(Duration::from_secs(if case.flag(3) { 0 } else { 30 }))
        .discard_refused(case.flag(0) != case.flag(5))
        .on_outcome(move |message| witness.lock().unwrap().push(message.tag()));
    let (publisher, mut runner) =
        simulation.publisher_and_runner(config, Capacity { buffer: 384, ..Capacity::host(2048) });
    let (duplex, turn_taking, takes_turns) = (simulation.transport(), simulation.turn_taking_transport(), case.flag(4));
    simulation.spawn(async move { if takes_turns { runner.run(turn_taking).await } else { runner.run(duplex).await } });

    // A live broker may take as long as it likes over a confirm, so one that was forged away needs a new connection.
    let mut application = Box::pin(publish(&publisher, case));
    let accepted = (0..MAX_FORGERIES + 2).find_map(|_| {
        simulation.run_for(ROUND, &mut application).or_else(|| {
            broker.set_alarm(false);
            broker.set_queue_limit("q", usize::MAX);
            broker.bind("q", "missing", "#");
            simulation.cut_connections();
            None
        })
    });
    // Other messages pass those that a refusal holds.
    settled.lock().unwrap().sort_unstable();
    assert_eq!(*settled.lock().unwrap(), accepted.expect("no recovery"));
    assert_eq!(publisher.pool_usage().used, 0);
    simulation.block_on(publisher.close(ROUND)).expect("nothing left to close");
}

/// Gives the tags of its messages.
async fn publish(publisher: &Publisher, case: &Case) -> Vec<u64> {
    if case.flag(5) {
        _ = publisher.declare(Declaration::exchange("e", "topic")).await;
    }
    if case.flag(6) {
        let transaction = publisher.begin().await.unwrap();
        for key in ["q", "unbound"] {
            _ = transaction.publish("", key, Message::new("held")).await;
        }
        _ = if case.flag(7) { transaction.commit().await } else { publisher.flush(ROUND).await };
    }
    let headers = [Header::new("a", "text"), Header::new("b", 1i64), Header::new("c", true)];
    for tag in 0..16 {
        let (exchange, key) = match tag {
            3 | 9 => ("", "unbound"),
            12 if case.flag(1) => ("missing", "q"),
            _ => ("", "q"),
        };
        let body = vec![tag as u8; if tag == 9 { 500 } else { 10 }];
        publisher.publish(exchange, key, Message::new(&body).headers(&headers).tag(tag)).await.unwrap();
    }
    let mut flushed = publisher.flush(Duration::MAX).await;
    while let Err(Error::Kept(_)) = flushed {
        flushed = publisher.flush(Duration::MAX).await;
    }
    assert!(matches!(flushed, Ok(()) | Err(Error::Undelivered(_))), "{flushed:?}");
    Vec::from_iter(0..16)
}
