//! A look at the cluster's brokers and topics, for tools.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::cluster::Cluster;
use crate::ledger::{Access, Wait};
use crate::shared::Shared;
use crate::time::Span;
use crate::{Cause, Error, ErrorCode, Producer};

/// One broker's view of the cluster. See [`Producer::metadata`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The brokers that are up, by id.
    pub brokers: Vec<BrokerMetadata>,
    /// The topics, by name.
    pub topics: Vec<TopicMetadata>,
}

/// A broker, at the address that it advertises.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerMetadata {
    /// Its id.
    pub id: i32,
    /// Its host.
    pub host: String,
    /// Its port.
    pub port: u16,
}

/// A topic and its partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMetadata {
    /// Its name.
    pub name: String,
    /// Why the broker could not describe it, such as that it does not exist.
    pub error: Option<ErrorCode>,
    /// For each partition from 0, the id of the broker that leads it, if one does.
    pub leaders: Vec<Option<i32>>,
}

/// The calls of [`Producer::metadata`] that are under way. The runner serves one at a time.
#[derive(Default)]
pub(crate) struct Surveys {
    orders: Vec<Order>,
    next_id: u64,
}

struct Order {
    id: u64,
    topic: Option<String>,
    answer: Option<Result<Metadata, Cause>>,
}

impl Surveys {
    fn order(&mut self, id: u64) -> Option<&mut Order> {
        self.orders.iter_mut().find(|order| order.id == id)
    }

    /// The runner's part of a turn. Gives whether a caller has got its answer.
    pub fn tend(&mut self, cluster: &mut Cluster, refusal: Option<Cause>) -> bool {
        let mut answered = false;
        if let Some((id, metadata)) = cluster.finished_survey()
            && let Some(order) = self.order(id)
        {
            (order.answer, answered) = (Some(Ok(metadata)), true);
        }
        for order in self.orders.iter_mut().filter(|order| order.answer.is_none()) {
            match refusal {
                Some(cause) => (order.answer, answered) = (Some(Err(cause)), true),
                None => cluster.need_survey(order.id, order.topic.as_deref()),
            }
        }
        answered
    }
}

/// Withdraws an order, however its call ends.
struct Ticket<'a>(&'a Shared, u64);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.lock(|state| state.surveys.orders.retain(|order| order.id != self.1));
    }
}

impl Producer {
    /// Asks a broker for the cluster's brokers, and for one topic or all of them. It never creates a topic.
    pub async fn metadata(&self, topic: Option<&str>, limit: Duration) -> Result<Metadata, Error> {
        if !topic.is_none_or(Self::is_topic_name) {
            return Err(Error::InvalidTopicName);
        }
        let (shared, topic) = (&*self.shared, topic.map(String::from));
        let mut wait = Wait::new(shared, Span::of(limit));
        let ticket = shared.lock(|state| {
            let Surveys { orders, next_id } = &mut state.surveys;
            *next_id += 1;
            orders.push(Order { id: *next_id, topic, answer: None });
            Ticket(shared, *next_id)
        });
        shared.stir();
        loop {
            let (answer, open) = shared.lock(|state| {
                let is_answered = |order: &mut Order| order.id == ticket.1 && order.answer.is_some();
                let order = state.surveys.orders.extract_if(.., is_answered).next();
                (order.and_then(|order| order.answer), state.ledger.check_open())
            });
            if let Some(answer) = answer {
                let mut metadata = answer.map_err(Error::Unavailable)?;
                metadata.brokers.sort_unstable_by_key(|broker| broker.id);
                metadata.topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                return Ok(metadata);
            }
            open?;
            wait.progress().await?;
        }
    }
}
