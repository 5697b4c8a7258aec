//! The caller's side of a metadata query.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use core::time::Duration;

use super::listing::Metadata;
use super::manager::{Answer, MetadataQuery};
use crate::common::ledger::{Access, Wait};
use crate::common::storage::Owned;
use crate::common::time::Span;
use crate::kafka::topic_registry::is_topic_name;
use crate::{Error, Producer};

impl Producer {
    /// Asks a broker for the cluster's brokers, and for one topic or all of them. It never creates a topic.
    pub async fn metadata(&self, topic: Option<&str>, limit: Duration) -> Result<Metadata, Error> {
        if !topic.is_none_or(is_topic_name) {
            return Err(Error::InvalidTopicName);
        }
        let (shared, answer) = (&*self.shared, Arc::new(Answer::new()));
        let mut wait = Wait::new(shared, Span::of(limit));
        shared.attach(Owned::Heap(Box::new(MetadataQuery::new(topic.map(String::from), Arc::downgrade(&answer)))))?;
        loop {
            let is_open = shared.ledger(|ledger| ledger.check_open());
            if let Some(answer) = answer.get() {
                return answer.clone().map_err(Error::Unavailable);
            }
            is_open?;
            wait.progress().await?;
        }
    }
}
