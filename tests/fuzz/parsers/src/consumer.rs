//! The scenario of a consumer.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use batchling::consumer::{Assignor, Consumer, ConsumerMemory, GroupProtocol, Subscription};
use batchling::{Config, Error, Producer};

use crate::payloads::decompress;
use crate::producer::BOOTSTRAP;
use crate::rig::{NoLock, PATIENCE};
use crate::{Rig, Server};

/// The record that ends the reading.
pub const LAST_VALUE: &[u8] = b"last";

/// The fetch buffer of a device, and its buffer for lz4.
type DeviceMemory = (ConsumerMemory<200>, [u8; 160]);

/// Reads a topic. The low three bits of the variant choose the kind of consumer.
pub fn read(rig: &Rig, server: &mut dyn Server) {
    rig.machine.is_blind.store(true, Relaxed);
    let subscription = Subscription::new("t").read_committed(rig.flag(3)).rack(if rig.flag(4) { "near" } else { "" });
    let member = |subscription: Subscription| {
        let member = subscription.group("g").heartbeat_interval(Duration::from_millis(100));
        if rig.flag(5) { member.instance_id("i") } else { member }
    };
    let subscription = match rig.variant % 8 {
        0 | 1 => return read_on_a_device(rig, server, subscription),
        2 | 3 => subscription,
        4 => subscription.commit_as("g"),
        5 => member(subscription),
        6 => member(subscription).assignors(&[Assignor::CooperativeSticky]),
        _ => subscription.group("g").group_protocol(GroupProtocol::Consumer),
    };
    // The smaller buffer has a large batch read a few records at a time.
    let subscription = subscription.max_batch_size(if rig.flag(6) { 256 } else { 2048 }).decompress_with(decompress);
    rig.with_producer(server, Config::new(BOOTSTRAP), async |producer| {
        read_to_end(Consumer::with_heap::<NoLock>(&producer, subscription).unwrap()).await;
    });
}

fn read_on_a_device(rig: &Rig, server: &mut dyn Server, subscription: Subscription) {
    let place = Box::into_raw(Box::<DeviceMemory>::new((ConsumerMemory::new(), [0; _])));
    // SAFETY: the box is freed below, once the client is gone. Leaking one for each input would take gigabytes.
    let (memory, lz4) = unsafe { &mut *place };
    rig.with_producer(server, Config::new(BOOTSTRAP), async move |producer: Producer| {
        read_to_end(Consumer::new(&producer, subscription, ConsumerMemory::with_lz4(memory, lz4)).unwrap()).await;
    });
    // SAFETY: `with_producer` has dropped the consumer and the runner.
    drop(unsafe { Box::from_raw(place) });
}

async fn read_to_end(mut consumer: Consumer) {
    // A consumer may fail at once each time, which would never let the server have its turn.
    for _ in 0..200 {
        match consumer.next().await {
            Ok(Some(record)) if record.value() == Some(LAST_VALUE) => break,
            Ok(Some(record)) => {
                _ = black_box((record.topic(), record.key(), record.timestamp(), record.headers().count()))
            }
            Err(Error::Unreadable(unreadable)) => _ = consumer.skip(&unreadable),
            Ok(None) | Err(Error::Closed) => panic!("the consumer has ended by itself"),
            Err(_) => {}
        }
    }
    _ = consumer.close(PATIENCE).await;
}
