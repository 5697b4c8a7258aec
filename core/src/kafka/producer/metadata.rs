//! Asking for the cluster's brokers and topics, for tools.

use alloc::string::String;
use core::time::Duration;

use super::Producer;
use crate::common::ledger::{Access, Wait};
use crate::common::time::Span;
use crate::kafka::shared::Shared;
use crate::{Error, Metadata};

/// Withdraws a query, however its call ends.
struct Query<'a>(&'a Shared, u64);

impl Drop for Query<'_> {
    fn drop(&mut self) {
        self.0.lock(|state| state.metadata_queries.withdraw(self.1));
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
        let query = Query(shared, shared.lock(|state| state.metadata_queries.add(topic)));
        shared.wake_runner_for_waiters();
        loop {
            let (answer, open) =
                shared.lock(|state| (state.metadata_queries.take_answer(query.1), state.ledger.check_open()));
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
