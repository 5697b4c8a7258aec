//! The scenarios of a producer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use batchling::consumer::{Consumer, Subscription};
use batchling::{Acks, Config, Error, Producer, Record, Sasl};

use crate::rig::{NoLock, PATIENCE};
use crate::{Rig, Server};

pub const BOOTSTRAP: &str = "broker:9092";

/// Sends records, in transactions if bit 2 of the variant is set. Bits 0 and 1 choose the login of the other kind.
pub fn send(rig: &Rig, server: &mut dyn Server) {
    let config = Config::new(BOOTSTRAP);
    rig.machine.has_wall_clock.store(rig.flag(3), Relaxed);
    if rig.flag(2) {
        return rig.with_producer(server, config.transactional_id("id"), async |it| _ = transact(rig, &it).await);
    }
    let config = match rig.variant % 4 {
        0 => config,
        1 => config.sasl(Sasl::plain("user", "password")),
        2 => config.sasl(Sasl::oauth_bearer(|request| request.give("token"))),
        _ => config.sasl(Sasl::scram_sha_256("user", "password", new_nonce)),
    };
    let config = if rig.flag(4) { config.acks(Acks::Leader) } else { config };
    rig.with_producer(server, config.discard_refused(rig.flag(5)), async |it| _ = send_twice(&it).await);
}

/// No recorded challenge matches it. So a challenge is parsed, but the password is never salted, which takes milliseconds.
fn new_nonce(bytes: &mut [u8]) -> bool {
    static LOGINS: AtomicU64 = AtomicU64::new(0);
    bytes[..8].copy_from_slice(&LOGINS.fetch_add(1, Relaxed).to_be_bytes());
    true
}

/// Sends records whose reply may be lost for so long that the producer has to look for them in the log.
pub fn search(rig: &Rig, server: &mut dyn Server) {
    rig.machine.has_wall_clock.store(rig.flag(0), Relaxed);
    let config = Config::new(BOOTSTRAP).log_search_bytes(if rig.flag(1) { 1 << 20 } else { 2000 });
    rig.with_producer(server, config, async |producer| _ = send_twice(&producer).await);
}

async fn send_twice(producer: &Producer) -> Result<(), Error> {
    let topic = producer.topic("t")?;
    for _ in 0..2 {
        topic.try_send(Record::new("value").key("key"))?;
        topic.try_send(Record::new("value").partition(0))?;
        _ = producer.flush(PATIENCE).await;
    }
    Ok(())
}

async fn transact(rig: &Rig, producer: &Producer) -> Result<(), Error> {
    let (topic, mut consumer) = (producer.topic("t")?, None);
    if rig.flag(0) {
        let subscription = Subscription::new("t").commit_as("g").transactional().stop_at_end().max_batch_size(1024);
        consumer.insert(Consumer::with_heap::<NoLock>(producer, subscription)?).next().await?;
    }
    let transaction = producer.begin(PATIENCE).await?;
    transaction.try_send(&topic, Record::new("value"))?;
    consumer.iter_mut().try_for_each(|consumer| transaction.add_offsets(consumer))?;
    if rig.flag(1) {
        producer.flush(PATIENCE).await?;
        drop(transaction);
        return producer.begin(PATIENCE).await.map(drop);
    }
    transaction.commit(PATIENCE).await
}
