//! Consumers, requesters and listeners that live in the simulation.

use super::Simulation;
use crate::{Compression, cluster::codec};
use batchling::consumer::{CodecId, Consumer, Flaw, Listener, Replies, Requester, Retries, Subscription};
use batchling::{Error, Producer, Topic};
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;

/// Consumers. Each is attached to a [`producer`](Self::producer) and is on the heap; these panic if its settings are
/// invalid. To test a firmware's own sizes, call its constructor with `Box::leak(Box::new(ConsumerMemory::new()))`.
impl Simulation {
    /// Starts a consumer.
    #[track_caller]
    pub fn consumer(&self, producer: &Producer, subscription: Subscription) -> Consumer {
        valid(Consumer::with_heap::<CriticalSectionRawMutex>(producer, subscription.decompress_with(decompress)))
    }

    /// Starts a listener. Nothing is handled until it is run.
    #[track_caller]
    pub fn listener(&self, producer: &Producer, subscription: Subscription, retries: Retries) -> Listener {
        valid(Listener::with_heap(self.consumer(producer, subscription), retries))
    }

    /// Starts a requester.
    #[track_caller]
    pub fn requester(&self, requests: &Topic, replies: Replies) -> Requester {
        valid(Requester::with_heap::<CriticalSectionRawMutex>(requests, replies.decompress_with(decompress)))
    }
}

#[track_caller]
fn valid<T>(made: Result<T, Error>) -> T {
    match made {
        Ok(made) => made,
        Err(error) => panic!("{error}"),
    }
}

fn decompress(codec: CodecId, packed: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    let codec = [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd][codec as usize];
    plain.extend(codec::decompress(&packed.to_vec().into(), codec).map_err(|_| Flaw::Malformed)?);
    if plain.len() > limit { Err(Flaw::ExpandsTooFar) } else { Ok(()) }
}
