//! What all connections share: the topology, the queues and the settings.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::Duration;

use amq_protocol_types::FieldTable;

use super::StoredMessage;
use super::frames::{Checked, object};

/// The kind of exchange of the delayed-message plugin.
pub(super) const DELAYED: &str = "x-delayed-message";

/// How a [`Broker`](super::Broker) sends the confirms that are due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirms {
    /// One for each message, in order.
    Each,
    /// One for each run of messages with the same answer.
    Together,
    /// One for each message, newest first.
    Reversed,
}

/// How a queue fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueFault {
    /// Its messages are nacked, as while a quorum queue has no leader.
    Rejects,
    /// Its messages are stored and yet nacked, as when a classic queue's node goes down.
    StoresAndRejects,
}

/// What a [`Broker`](super::Broker)'s clients have done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seen {
    /// Connections that were accepted.
    pub connections: usize,
    /// Connections that their client ended with `connection.close`.
    pub clean_closes: usize,
    /// Heartbeats from clients.
    pub heartbeats: usize,
    /// Whole messages, with repeats and those that were refused.
    pub publishes: usize,
    /// Rollbacks.
    pub rollbacks: usize,
    /// The `frame_max` that a client last chose.
    pub frame_max: u32,
    /// Breaches of the protocol, of which a sound client commits none.
    pub violations: Vec<String>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub messages: Vec<StoredMessage>,
    pub limit: Option<usize>,
    pub fault: Option<QueueFault>,
    pub arguments: FieldTable,
}

pub(super) struct State {
    pub queues: BTreeMap<String, Queue>,
    /// With their kinds.
    pub exchanges: BTreeMap<String, String>,
    /// Queue, exchange and routing key.
    pub bindings: BTreeSet<[String; 3]>,
    pub passwords: BTreeMap<String, String>,
    pub denied_exchanges: BTreeSet<String>,
    pub publish_error: Option<u16>,
    pub connection_limit_reached: bool,
    pub max_message_size: usize,
    pub frame_max: u32,
    pub confirms: Confirms,
    pub delay: Duration,
    pub alarm: bool,
    pub shutdowns: usize,
    pub seen: Seen,
    pub watchers: Vec<Waker>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            queues: BTreeMap::new(),
            exchanges: BTreeMap::from([(String::new(), "direct".into())]),
            bindings: BTreeSet::new(),
            passwords: BTreeMap::from([("guest".into(), "guest".into())]),
            denied_exchanges: BTreeSet::new(),
            publish_error: None,
            connection_limit_reached: false,
            max_message_size: 16 << 20,
            frame_max: 131_072,
            confirms: Confirms::Together,
            delay: Duration::from_millis(1),
            alarm: false,
            shutdowns: 0,
            seen: Seen::default(),
            watchers: Vec::new(),
        }
    }
}

impl State {
    /// Checks a message as a channel does, and gives the queues that it is routed to.
    pub fn route(&self, message: &StoredMessage, user: &str) -> Checked<BTreeSet<String>> {
        let (StoredMessage { exchange, routing_key, .. }, size) = (message, message.body.len());
        if size > self.max_message_size {
            return object(
                406,
                format!("PRECONDITION_FAILED - message size {size} is larger than configured max size"),
            );
        }
        if let Some(code) = self.publish_error {
            return object(code, if code == 506 { "RESOURCE_ERROR" } else { "INTERNAL_ERROR" });
        } else if self.denied_exchanges.contains(exchange) {
            return object(403, format!("ACCESS_REFUSED - write access to exchange '{exchange}' in vhost '/' refused"));
        }
        let kind = self.exchange(exchange)?;
        if let Some(claimed) = message.user_id.as_ref().filter(|claimed| *claimed != user) {
            let detail = format!("user_id property set to '{claimed}' but authenticated user was '{user}'");
            return object(406, format!("PRECONDITION_FAILED - {detail}"));
        }
        if exchange.is_empty() {
            return Ok(self.queues.keys().filter(|queue| *queue == routing_key).cloned().collect());
        }
        let matches = |key: &str| match kind {
            "fanout" => true,
            "topic" => matches_topic(&Vec::from_iter(key.split('.')), &Vec::from_iter(routing_key.split('.'))),
            _ => key == routing_key,
        };
        let bound = self.bindings.iter().filter(|[_, source, key]| source == exchange && matches(key));
        Ok(bound.map(|[queue, ..]| queue.clone()).collect())
    }

    /// Whether a mandatory message comes back even though it is delivered.
    pub fn always_returns(&self, message: &StoredMessage) -> bool {
        let is_direct_reply = message.exchange.is_empty() && message.routing_key.starts_with("amq.rabbitmq.reply-to.");
        is_direct_reply || self.exchanges.get(&message.exchange).is_some_and(|kind| kind == DELAYED)
    }

    /// Gives whether every queue took the message.
    pub fn enqueue(&mut self, message: &StoredMessage, queues: &BTreeSet<String>) -> bool {
        let mut all_took = true;
        for (_, queue) in self.queues.iter_mut().filter(|(name, _)| queues.contains(*name)) {
            let takes = queue.limit.is_none_or(|limit| queue.messages.len() < limit);
            queue.messages.extend((takes && queue.fault != Some(QueueFault::Rejects)).then(|| message.clone()));
            all_took &= takes && queue.fault.is_none();
        }
        all_took
    }

    pub fn exchange(&self, name: &str) -> Checked<&str> {
        match self.exchanges.get(name) {
            Some(kind) => Ok(kind),
            None => object(404, format!("NOT_FOUND - no exchange '{name}' in vhost '/'")),
        }
    }
}

fn matches_topic(pattern: &[&str], words: &[&str]) -> bool {
    match (pattern, words) {
        (["#", rest @ ..], _) => (0..=words.len()).any(|skipped| matches_topic(rest, &words[skipped..])),
        ([first, rest @ ..], [word, others @ ..]) => (*first == "*" || first == word) && matches_topic(rest, others),
        _ => pattern.is_empty() && words.is_empty(),
    }
}
