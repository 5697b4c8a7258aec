//! A requester whose memory is on the heap.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;

use embassy_sync::blocking_mutex::Mutex;
use embassy_sync::blocking_mutex::raw::RawMutex;

use super::dispatcher::{Demand, Dispatcher};
use super::pending::{Id, PendingRequests, ReplyBuffers, Request, RequestIndex, SharedRequests};
use super::{Replies, Requester};
use crate::common::gated::Gated;
use crate::common::link::Outgoing;
use crate::common::storage::{Owned, Ref, Slab, Table};
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, Purpose};
use crate::kafka::consumer::availability::Availability;
use crate::kafka::consumer::manager::ConsumerManager;
use crate::kafka::consumer::partition_state::{FetchPosition, PartitionState};
use crate::kafka::consumer::{Consumer, Decompress, heap};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::Decoder;
use crate::{Error, Instant, Topic};

impl Requester {
    /// Attaches a requester on the heap to the producer of `requests`, with locks of kind `M`. It fetches all the time.
    pub fn with_heap<M: RawMutex + Send + Sync + 'static>(requests: &Topic, replies: Replies) -> Result<Self, Error> {
        let max_pending = replies.max_pending.get().copied().unwrap_or_default();
        let (slab, index) = (Slab::new(Table::heap(0, max_pending)), Box::new(SortedIndex::default()));
        let pending = PendingRequests::new(slab, Some(index), ReplyBuffers::Heap);
        let pending_requests: SharedRequests = Ref::Heap(Arc::new(Mutex::<M, _>::new(pending)));
        let (requester, dispatcher) = Self::assemble(requests, replies, pending_requests)?;
        let Replies { subscription, partition, reads_all, .. } = requester.settings.clone();
        let subscription = if reads_all { subscription } else { subscription.partition(partition) };
        let (consumer, mut manager) = heap::build::<M>(requests.producer(), subscription)?;
        manager.latency = None;
        requests.producer().shared.attach(Owned::Heap(Box::new(ReplyConsumer { dispatcher, consumer, manager })))?;
        Ok(requester)
    }
}

impl Replies {
    /// How many requests can be pending at once, on the heap. The default is 4,096.
    pub fn max_pending(self, requests: usize) -> Self {
        Self { max_pending: Gated::new(requests), ..self }
    }

    /// As [`Subscription::decompress_with`](crate::consumer::Subscription::decompress_with).
    pub fn decompress_with(self, decompress: Decompress) -> Self {
        Self { subscription: self.subscription.decompress_with(decompress), ..self }
    }
}

#[derive(Default)]
struct SortedIndex {
    ids: BTreeMap<Id, u32>,
    deadlines: BTreeSet<(Instant, u32)>,
}

impl RequestIndex for SortedIndex {
    fn insert(&mut self, number: u32, request: &Request) {
        self.deadlines.insert((request.deadline, number));
        if !request.id.is_empty() {
            self.ids.insert(request.id.clone(), number);
        }
    }

    fn remove(&mut self, number: u32, request: &Request) {
        self.deadlines.remove(&(request.deadline, number));
        self.ids.remove(&request.id);
    }

    fn find(&self, id: &[u8]) -> Option<u32> {
        self.ids.get(&Id::from_slice(id).ok()?).copied()
    }

    fn first_deadline(&self) -> Option<(Instant, u32)> {
        self.deadlines.first().copied()
    }
}

/// Reads the replies with a consumer, whose handle stays in the runner.
struct ReplyConsumer {
    dispatcher: Dispatcher,
    consumer: Consumer,
    manager: ConsumerManager,
}

impl ReplyConsumer {
    fn dispatch_replies(&mut self) {
        loop {
            match self.consumer.peek() {
                Ok(Availability::Record) => {
                    self.dispatcher.dispatch(self.consumer.record());
                    self.consumer.finished = true;
                }
                Ok(_) | Err(Error::Closed) => return,
                Err(Error::Unreadable(unreadable)) => {
                    if self.dispatcher.take_unreadable(unreadable) {
                        _ = self.consumer.skip(&unreadable);
                    }
                }
                // The log has changed, and the consumer has moved by itself.
                Err(Error::OutOfRange { .. } | Error::Truncated { .. } | Error::TopicRecreated(_)) => {}
                Err(error) => self.dispatcher.fail_all(error),
            }
        }
    }
}

impl RequestManager for ReplyConsumer {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        self.dispatch_replies();
        let is_placed = |it: &PartitionState| matches!(it.position, FetchPosition::At(_) | FetchPosition::Unassigned);
        let has_position =
            self.consumer.shared.lock(|state| state.assigned && state.partitions().iter().all(is_placed));
        if self.dispatcher.poll(poll, has_position, false) != Demand::Closed {
            // No request leaves before the reply topic exists, so no responder would ever create it.
            poll.client.need_topic(self.manager.topics()[0].id, Purpose::Writing);
        } else if self.consumer.shared.lock(|state| state.close_by.is_none()) {
            self.consumer.begin_close(poll.client.now());
        }
        self.manager.advance(poll)
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        self.manager.write(client, link, out)
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        self.manager.receive(client, link, reply)
    }

    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        self.manager.update_metadata(client, update);
    }

    fn closed(&mut self, client: &mut Client, link: &ClosedLink) {
        self.manager.closed(client, link);
    }
}

impl Attached for ReplyConsumer {
    fn rest(&mut self) -> &mut RequestManagers {
        self.manager.rest()
    }

    fn end(&mut self) {
        self.dispatcher.end();
    }
}
