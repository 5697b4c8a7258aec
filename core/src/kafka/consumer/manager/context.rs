//! What every part of a consumer's manager works with: the client, the settings and the shared state.

use crate::common::codec::Writer;
use crate::common::errors::{TopicLabel, TopicName};
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::client::Client;
use crate::kafka::consumer::Subscription;
use crate::kafka::consumer::partition_state::{PartitionState, TopicPartition, VersionedPartition};
use crate::kafka::consumer::subscription_state::SharedState;
use crate::kafka::wire::{Api, TopicUuid};
use crate::{Cause, Error, ErrorCode, Instant, Producer, Topic};

/// In its methods, `topic` is an index in the subscription and not the client's number for the topic.
pub(super) struct Context<'a> {
    pub client: &'a mut Client,
    pub settings: &'a Subscription,
    pub state: &'a SharedState,
    /// The subscription's topics, in its order. There is at least one.
    pub topics: &'a [Topic],
    /// Set by a part that finds trouble which keeps records from coming.
    pub is_stalled: bool,
}

impl Context<'_> {
    pub fn producer(&self) -> &Producer {
        self.topics[0].producer()
    }

    pub fn now(&self) -> Instant {
        self.client.now()
    }

    /// Whether `deadline` has passed. If it has not, the runner will wake when it does.
    pub fn is_past_or_arm(&mut self, deadline: Instant) -> bool {
        self.client.context.timer.is_past_or_arm(deadline)
    }

    /// Whether a periodic task is due. If it is, this moves `due_at` on by `interval`. The runner wakes at `due_at`.
    pub fn tick(&mut self, due_at: &mut Instant, interval: Span) -> bool {
        let is_due = self.is_past_or_arm(*due_at);
        if is_due {
            *due_at = self.now() + interval;
            self.is_past_or_arm(*due_at);
        }
        is_due
    }

    /// Counts one more failure, and gives the time for the next attempt.
    pub fn retry_time(&mut self, failures: &mut u16) -> Instant {
        self.client.context.retry_at(failures)
    }

    /// Has the handle return `error`, unless another error is waiting.
    pub fn report(&self, error: Error) {
        self.state.lock(|state| state.report(error));
    }

    /// The client's number for a topic.
    pub fn topic_id(&self, topic: u16) -> u16 {
        self.topics[usize::from(topic)].id
    }

    /// The id that the last Metadata reply gave for a topic.
    pub fn topic_uuid(&self, topic: u16) -> Option<TopicUuid> {
        self.client.metadata.uuid(self.topic_id(topic))
    }

    pub fn topic_name(&self, topic: u16) -> &str {
        self.client.metadata.name(self.topic_id(topic))
    }

    pub fn topic_label(&self, topic: u16) -> TopicLabel {
        TopicLabel(TopicName::new(self.topic_name(topic)))
    }

    /// Whether the last Metadata reply listed the topic's partitions. If it did not, their leaders must not be used.
    pub fn is_listed(&self, topic: u16) -> bool {
        self.client.metadata.is_listed(self.topic_id(topic))
    }

    pub fn no_offset(&self, tp: TopicPartition) -> Error {
        Error::NoOffset { topic: self.topic_label(tp.topic), partition: tp.partition.into() }
    }

    /// Has the topic's metadata asked for again.
    pub fn outdate(&mut self, topic: u16) {
        self.client.metadata.outdate(self.topic_id(topic));
    }

    /// Pauses a partition that has met `code`, and gives the end of the pause.
    pub fn back_off(&mut self, tp: TopicPartition, code: ErrorCode) -> Instant {
        if code.outdates_metadata() {
            self.outdate(tp.topic);
        }
        let resume_at = self.state.with_partition(tp, |partition| {
            partition.resume_at = partition.resume_at.max(self.retry_time(&mut partition.failures));
            partition.resume_at
        });
        resume_at.unwrap_or(Instant::NEVER)
    }

    /// Acts on an error in a leader's answer to Fetch or ListOffsets.
    pub fn leader_refused(&mut self, tp: TopicPartition, code: ErrorCode) {
        let code = code.or_leader_not_available();
        self.back_off(tp, code);
        self.state.with_partition(tp, |partition| partition.last_error = code);
        // The broker may lag, but a topic that is made again also begins its epochs again.
        if code == ErrorCode::UNKNOWN_LEADER_EPOCH {
            self.outdate(tp.topic);
        }
        if !code.is_retriable() {
            self.report(Error::Unavailable(Cause::Broker(code)));
        }
    }

    /// Reports an error at a partition's position, and then has `react` move the partition.
    ///
    /// It does neither while earlier records are unfinished or another error is waiting. A later request finds it again.
    pub fn report_in_order(&mut self, source: VersionedPartition, error: Error, react: &dyn Fn(&mut PartitionState)) {
        let is_reported = self.state.lock(|state| {
            let is_next = state.error.is_none();
            let partition = state.unless_stale(source)?;
            if !is_next || !partition.is_drained() {
                return Some(false);
            }
            react(partition);
            state.report(error);
            Some(true)
        });
        let Some(is_reported) = is_reported else { return };
        self.back_off(source.tp, ErrorCode::NONE);
        if is_reported {
            emit!(warn, "{}: {}", self.topic_name(source.tp.topic), error);
        }
    }

    /// Writes a request to `link`, unless `body` finds nothing to ask. The broker may hold the request for `wait`.
    pub fn write_request(
        &mut self,
        link: usize,
        api: Api,
        wait: Span,
        out: &mut Writer<'_>,
        body: &mut dyn FnMut(&mut Context<'_>, &mut Writer<'_>) -> bool,
    ) -> bool {
        let Self { settings, state, topics, is_stalled, .. } = *self;
        self.client.write_managed_request(link, (api, wait), out, &mut |client, out| {
            body(&mut Context { client, settings, state, topics, is_stalled }, out)
        })
    }
}
