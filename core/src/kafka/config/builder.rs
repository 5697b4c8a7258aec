//! One method for each setting. Kafka's name for a setting stands first in its description.

use core::time::Duration;

use super::{Acks, Config, WhenFull};
use crate::common::backoff::Backoff;
use crate::common::gated::Gated;
use crate::common::linked;
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::kafka::partitioner::Route;
use crate::{Record, Settled, Text};

fn saturate(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}

impl Config {
    /// `client.id`: the name that brokers log, and set quotas by. The default is `batchling`.
    #[inline]
    pub fn client_id(self, id: impl Into<Text>) -> Self {
        Self { client_id: id.into(), ..self }
    }

    /// `acks`: the default is [`Acks::All`]. Anything less turns idempotence off.
    #[inline]
    pub fn acks(self, acks: Acks) -> Self {
        linked::WEAKER_DELIVERY.link_if(acks != Acks::All);
        Self { acks, is_idempotent: self.idempotence.unwrap_or(acks == Acks::All), ..self }
    }

    /// `enable.idempotence`: on by default. Without it a retry can make a repeat, and each partition has only one batch
    /// in flight, to keep its order.
    #[inline]
    pub fn idempotence(self, on: bool) -> Self {
        linked::WEAKER_DELIVERY.link_if(!on);
        Self { idempotence: Some(on), is_idempotent: on, ..self }
    }

    /// `max.in.flight.requests.per.connection`: 1 to 5. By default a partition may have five batches in flight, and a
    /// connection five requests or, on a host, as many more as it takes to fill a far link.
    #[inline]
    pub fn max_in_flight(mut self, requests: u8) -> Self {
        self.far_links.get_mut().into_iter().for_each(|far_links| far_links.has_max_in_flight = true);
        Self { max_in_flight: requests, ..self }
    }

    /// `retries`: how often a batch is sent again before it fails. By default, and from 65,535 up, there is no limit.
    #[inline]
    pub fn retries(self, retries: u32) -> Self {
        linked::WEAKER_DELIVERY.link();
        Self { retries: retries.try_into().unwrap_or(u16::MAX), ..self }
    }

    /// `batch.size`: the bytes at which a batch is full. A larger record goes in a batch of its own. A batch takes
    /// only the pages that it fills. Half of the pool and the request limit cap it. The default is 256 KiB, which a
    /// host raises to about 1 MB on a link that is both far and fast.
    #[inline]
    pub fn batch_size(mut self, bytes: usize) -> Self {
        self.far_links.get_mut().into_iter().for_each(|far_links| far_links.has_batch_size = true);
        Self { batch_size: saturate(bytes), ..self }
    }

    /// `max.request.size`: the limit on one record, and on the batches of one request. The default is 1 MiB, and at
    /// that value requests stay within 1,000,000 bytes unless one record needs more.
    #[inline]
    pub fn max_request_size(self, bytes: usize) -> Self {
        Self { max_request_size: saturate(bytes), ..self }
    }

    /// `linger.ms`: how long a batch waits for more records. The default is 5 ms. A flush or a full pool ends the wait.
    #[inline]
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger: Span::of(linger), ..self }
    }

    /// `max.block.ms`: how long `send` waits for room. By default there is no limit. See also
    /// [`Topic::within`](crate::Topic::within).
    #[inline]
    pub fn send_timeout(self, limit: Duration) -> Self {
        linked::TIMED_WAITS.link();
        Self { send_timeout: Span::of(limit), ..self }
    }

    /// `socket.connection.setup.timeout.ms`: the limit on resolving, connecting and greeting. The default is 10 s.
    #[inline]
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: Span::of(limit), ..self }
    }

    /// `request.timeout.ms`: how long a connection may go without an answer before it is given up. The default is 30 s.
    /// A request that is larger than the link is known to carry in that time gets longer.
    #[inline]
    pub fn request_timeout(self, limit: Duration) -> Self {
        Self { request_timeout: Span::of(limit), ..self }
    }

    /// Whether records fail when the cluster refuses their topic, their quota, or a login that has never succeeded. By
    /// default they are kept and tried again, and a wait for them ends with [`Error::Kept`](crate::Error::Kept).
    #[inline]
    pub fn discard_refused(self, discard: bool) -> Self {
        linked::DISCARD.link_if(discard);
        Self { discard_refused: discard, ..self }
    }

    /// How long a reachable cluster may keep calling a topic unknown before that counts as a refusal. A login that
    /// has worked before gets as long. The default is 10 s.
    #[inline]
    pub fn unknown_topic_timeout(self, limit: Duration) -> Self {
        Self { unknown_topic_timeout: Span::of(limit), ..self }
    }

    /// `delivery.timeout.ms`: records that are still unacknowledged at this age fail as
    /// [`Expired`](crate::Cause::Expired). They fail by the batch, so up to an eighth sooner. A batch that is in
    /// flight on a link which keeps answering is left to finish. By default none expire.
    #[inline]
    pub fn expiry(self, age: Duration) -> Self {
        linked::EXPIRY.link();
        Self { expiry: Span::of(age), ..self }
    }

    /// `metadata.max.age.ms`: older metadata is asked for again once there is something to send. The default is
    /// 5 minutes.
    #[inline]
    pub fn metadata_max_age(self, age: Duration) -> Self {
        Self { metadata_max_age: Span::of(age), ..self }
    }

    /// `connections.max.idle.ms`: a connection that has been idle for longer is replaced, not used. The default is
    /// 230 s.
    #[inline]
    pub fn max_idle(self, idle: Duration) -> Self {
        Self { max_idle: Span::of(idle), ..self }
    }

    /// `retry.backoff.ms` and `retry.backoff.max.ms`: the pause before a request is repeated doubles from `first` to
    /// `max`. The defaults are 100 ms and 1 s.
    #[inline]
    pub fn retry_backoff(self, first: Duration, max: Duration) -> Self {
        Self { retry_backoff: Backoff { first: Span::of(first), max: Span::of(max) }, ..self }
    }

    /// `reconnect.backoff.ms` and `reconnect.backoff.max.ms`: the pause before connecting again doubles from `first`
    /// to `max`. The defaults are 50 ms and 1 s.
    #[inline]
    pub fn reconnect_backoff(self, first: Duration, max: Duration) -> Self {
        Self { reconnect_backoff: Backoff { first: Span::of(first), max: Span::of(max) }, ..self }
    }

    /// How late a record may reach this producer's consumers and listeners. One that has caught up stays silent, and
    /// asks again just before that much time has passed. Replies to requests are always prompt.
    ///
    /// The default is zero, with which consumers fetch all the time. [`Config::battery`] sets 15 minutes.
    #[inline]
    pub fn command_latency(self, latency: Duration) -> Self {
        Self { command_latency: Gated::new((!latency.is_zero()).then_some(Span::of(latency))), ..self }
    }

    /// What happens when the pool fills up. The default is [`WhenFull::Wait`].
    #[inline]
    pub fn when_full(self, policy: WhenFull) -> Self {
        linked::DROP_OLDEST.link_if(policy == WhenFull::DropOldest);
        Self { when_full: policy, ..self }
    }

    /// `allow.auto.create.topics`: whether a cluster that creates topics on first use may do so. On by default.
    #[inline]
    pub fn auto_create_topics(self, allowed: bool) -> Self {
        Self { auto_create_topics: allowed, ..self }
    }

    /// `partitioner`: one from [`partitioner`](crate::partitioner), or your own. The default is
    /// [`murmur2`](crate::partitioner::murmur2).
    #[inline]
    pub fn partitioner(self, partitioner: fn(&Record<'_>) -> Route) -> Self {
        linked::PARTITIONER.link();
        linked::NAMED_PARTITIONS.link();
        Self { partitioner: Some(partitioner), ..self }
    }

    /// Has the runner call `callback` for each batch of records as it gets its outcome. Nothing is sent meanwhile, so
    /// keep it short. It may call `try_send`, but must not wait for the producer.
    #[cfg(heap)]
    pub fn on_outcome(self, callback: impl Fn(&Settled<'_>) + Send + Sync + 'static) -> Self {
        linked::CALLBACK.link();
        Self { on_outcome: Some(Ref::Heap(alloc::sync::Arc::new(callback))), ..self }
    }

    /// As `on_outcome`, with no allocator: pass a reference to a function.
    #[inline]
    pub fn on_outcome_static(self, callback: &'static (dyn Fn(&Settled<'_>) + Send + Sync)) -> Self {
        linked::CALLBACK.link();
        Self { on_outcome: Some(Ref::Static(callback)), ..self }
    }
}

#[cfg(all(heap, feature = "consumer"))]
impl Config {
    /// `log.search.max.bytes`: how much of a partition's log is fetched, at most, to find a batch whose reply was lost
    /// and which the broker may have forgotten. A batch that is found is not sent again. Searching needs the right to
    /// read the topic. Zero turns it off. The default is 16 MiB on a host, and zero with a device's memory.
    #[inline]
    pub fn log_search_bytes(mut self, bytes: usize) -> Self {
        linked::LOG_SEARCH.link_if(bytes > 0);
        self.log_search_bytes = Gated::new(Some(saturate(bytes)));
        self
    }
}

#[cfg(feature = "interceptors")]
impl Config {
    /// Adds an interceptor, after any others.
    #[cfg(heap)]
    pub fn interceptor(mut self, interceptor: impl crate::Interceptor + 'static) -> Self {
        use alloc::sync::Arc;

        self.interceptor = Gated::new(Some(Ref::Heap(match self.interceptor.as_ref().cloned() {
            Some(earlier) => Arc::new((earlier, interceptor)),
            None => Arc::new(interceptor),
        })));
        self
    }

    /// Sets the one interceptor, with no allocator. A pair of them is one too.
    #[inline]
    pub fn interceptor_static(mut self, interceptor: &'static dyn crate::Interceptor) -> Self {
        self.interceptor = Gated::new(Some(Ref::Static(interceptor)));
        self
    }
}

#[cfg(feature = "sasl")]
impl Config {
    /// `sasl.mechanism` and its credentials: every connection logs in, and does so again before its session ends.
    #[inline]
    pub fn sasl(mut self, sasl: crate::Sasl) -> Self {
        self.sasl = Gated::new(Some(sasl));
        self
    }
}

#[cfg(feature = "transactions")]
impl Config {
    /// `transactional.id`: the producer sends only in [transactions](crate::Producer::begin). The id must be the same
    /// after a restart, and differ from that of every other producer, because a new holder fences the old.
    ///
    /// Records that the cluster refuses then fail, as under [`discard_refused`](Self::discard_refused).
    #[inline]
    pub fn transactional_id(mut self, id: impl Into<Text>) -> Self {
        linked::TRANSACTIONS.link();
        if let Some(transactions) = self.transactions.get_mut() {
            transactions.id = Some(id.into());
        }
        self
    }

    /// `transaction.timeout.ms`: how long after its first request the coordinator aborts a transaction. The default is
    /// 60 s. The producer aborts a sixteenth sooner, because an older cluster also fences it for a timeout.
    #[inline]
    pub fn transaction_timeout(mut self, limit: Duration) -> Self {
        if let Some(transactions) = self.transactions.get_mut() {
            transactions.timeout = Span::of(limit);
        }
        self
    }
}

#[cfg(feature = "spool")]
impl Config {
    /// With a spool: a record is durable this long after it was accepted, plus the time that writing takes. Outcomes
    /// are written as often. The default is 1 s with a device's memory, and 100 ms on a host.
    #[inline]
    pub fn sync_interval(mut self, interval: Duration) -> Self {
        *self.sync_interval = Some(Span::of(interval));
        self
    }

    /// With a spool: stores a record only if it is not delivered within the [`sync_interval`](Self::sync_interval), so
    /// that a healthy link causes no wear. A full pool and a `sync` store records too. Off by default.
    #[inline]
    pub fn store_only_late(mut self, on: bool) -> Self {
        linked::ONLY_LATE.link_if(on);
        *self.stores_only_late = on;
        self
    }
}
