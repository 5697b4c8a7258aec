//! Faults that strike requests at the broker.

use kafka_protocol::{ResponseError, messages::ApiKey};
use std::time::Duration;

/// Something that goes wrong with a request. Pass it to [`Cluster::inject`](crate::Cluster::inject).
///
/// Unless narrowed or widened, it strikes the next Produce request, once, before anything is stored.
///
/// ```
/// # use batchling_testkit::{ApiKey, Cluster, Fault, ResponseError};
/// # let cluster = Cluster::new(3);
/// cluster.inject(Fault::disconnect().after_append()); // a lost reply
/// cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).partition(2).times(5));
/// cluster.inject(Fault::hang().on(ApiKey::Metadata).broker(1).always());
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    pub(crate) effect: Effect,
    pub(crate) after_append: bool,
    api: ApiKey,
    broker: Option<i32>,
    topic: Option<String>,
    partition: Option<i32>,
    times: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    Error(ResponseError),
    Disconnect,
    Hang,
    Withhold,
    Delay(Duration),
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self { effect, after_append: false, api: ApiKey::Produce, broker: None, topic: None, partition: None, times: 1 }
    }

    /// The broker answers with an error: for one batch of a Produce request, or one topic of a Metadata request.
    pub fn error(error: ResponseError) -> Self {
        Self::new(Effect::Error(error))
    }

    /// The broker closes the connection instead of answering.
    pub fn disconnect() -> Self {
        Self::new(Effect::Disconnect)
    }

    /// The broker never answers this request, or any later one on its connection.
    pub fn hang() -> Self {
        Self::new(Effect::Hang)
    }

    /// The broker pauses, and then carries on even if the client has gone.
    pub fn delay(pause: Duration) -> Self {
        Self::new(Effect::Delay(pause))
    }

    /// The connection ends, but the request is still on its way. It takes effect at
    /// [`Cluster::release_withheld`](crate::Cluster::release_withheld).
    pub fn withhold() -> Self {
        Self::new(Effect::Withhold)
    }

    /// Strikes after the request has taken effect, so that its records are in the log.
    pub fn after_append(mut self) -> Self {
        self.after_append = true;
        self
    }

    /// Strikes this API instead of Produce.
    pub fn on(mut self, api: ApiKey) -> Self {
        self.api = api;
        self
    }

    /// Strikes only at this broker.
    pub fn broker(mut self, broker: i32) -> Self {
        self.broker = Some(broker);
        self
    }

    /// Narrows an [`error`](Self::error) to this topic. Panics on other faults, which strike whole requests.
    pub fn topic(mut self, topic: &str) -> Self {
        assert!(self.is_error(), "only an error can strike one topic");
        self.topic = Some(topic.into());
        self
    }

    /// Narrows an [`error`](Self::error) to this partition. Panics on other faults, which strike whole requests.
    pub fn partition(mut self, partition: i32) -> Self {
        assert!(self.is_error(), "only an error can strike one partition");
        self.partition = Some(partition);
        self
    }

    /// Strikes this many times.
    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Strikes until [`Cluster::clear_faults`](crate::Cluster::clear_faults).
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    fn is_error(&self) -> bool {
        matches!(self.effect, Effect::Error(_))
    }
}

/// The part of a request that an error is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'a> {
    pub topic: Option<&'a str>,
    pub partition: Option<i32>,
}

#[derive(Default)]
pub(crate) struct Faults(Vec<Fault>);

impl Faults {
    pub fn push(&mut self, fault: Fault) {
        if fault.times > 0 {
            self.0.push(fault);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Uses up an error about `subject` or, given none, a fault of the whole request.
    pub fn take(&mut self, api: ApiKey, broker: i32, subject: Option<Subject>) -> Option<Fault> {
        let Subject { topic, partition } = subject.unwrap_or_default();
        let index = self.0.iter().position(|fault| {
            fault.api == api
                && fault.is_error() == subject.is_some()
                && fault.broker.is_none_or(|only| only == broker)
                && (fault.topic.is_none() || fault.topic.as_deref() == topic)
                && (fault.partition.is_none() || fault.partition == partition)
        })?;
        self.0[index].times -= 1;
        Some(match self.0[index].times {
            0 => self.0.remove(index),
            _ => self.0[index].clone(),
        })
    }
}
