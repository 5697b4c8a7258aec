//! The caller's side of a metadata query, and of a health check.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use core::time::Duration;

use super::health::{HealthCheck, Verdict};
use super::listing::Metadata;
use super::manager::{Answer, MetadataQuery};
use crate::common::ledger::{Access, Wait};
use crate::common::storage::Owned;
use crate::common::time::Span;
use crate::kafka::topic_registry::is_topic_name;
use crate::{Cause, Error, Producer};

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

    /// Checks that the cluster answers, and so does each of its brokers that the producer uses. It asks them even if no
    /// record waits, and connects if it must. It says nothing of topics.
    ///
    /// If a broker shows no life within `limit`, this fails with [`Error::TimedOut`], which names the broker. A slow
    /// link passes while it keeps its pace. Allow twice the time that connecting and logging in take.
    /// A refused login or certificate, or a suspension, gives [`Error::Unavailable`].
    pub async fn health(&self, limit: Duration) -> Result<(), Error> {
        let (shared, verdict) = (&*self.shared, Arc::new(Verdict::new()));
        // The check keeps the deadline, because only the runner can tell which broker is silent.
        let mut wait = Wait::new(shared, Span::FOREVER);
        let check = HealthCheck::new(shared.now(), Span::of(limit), Arc::downgrade(&verdict));
        shared.attach(Owned::Heap(Box::new(check)))?;
        loop {
            if shared.ledger(|ledger| ledger.check_open().map(|()| ledger.control.suspend_by))?.is_some() {
                return Err(Error::Unavailable(Cause::Suspended));
            } else if let Some(&verdict) = verdict.get() {
                return verdict;
            }
            wait.progress().await?;
        }
    }
}
