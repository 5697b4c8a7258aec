//! The scenario of a RabbitMQ publisher.

use batchling::amqp::{self, Config, Declaration, Header, Message, Publisher};
use batchling::{Capacity, Error};
use embassy_futures::select::select;

use crate::rig::{NoLock, PATIENCE};
use crate::{Rig, Server};

/// Publishes messages, of which one comes back.
pub fn publish(rig: &Rig, server: &mut dyn Server) {
    let config = Config::new("broker:5672").max_in_flight(if rig.flag(0) { 2 } else { 16 }).discard_refused(true);
    let (capacity, platform) = (Capacity { buffer: 384, ..Capacity::host(2048) }, rig.machine.clone());
    let (publisher, mut runner) = amqp::with_heap::<NoLock>(config, capacity, platform).unwrap();
    rig.run(server, select(runner.run(&rig.network), application(rig, &publisher)));
}

async fn application(rig: &Rig, publisher: &Publisher) -> Result<(), Error> {
    if rig.flag(1) {
        _ = publisher.declare(Declaration::exchange("e", "topic")).await;
    }
    if rig.flag(2) {
        let transaction = publisher.begin().await?;
        transaction.publish("", "q", Message::new("held")).await?;
        _ = if rig.flag(3) { transaction.commit().await } else { publisher.flush(PATIENCE).await };
    }
    let headers = [Header::new("a", "text"), Header::new("b", 1_i64), Header::new("c", true)];
    for (exchange, key) in [("", "q"), ("", "unbound"), (if rig.flag(4) { "missing" } else { "" }, "q")] {
        publisher.publish(exchange, key, Message::new("body").headers(&headers)).await?;
    }
    Ok(publisher.close(PATIENCE).await?)
}
