//! A look at the cluster's brokers and topics.

use std::time::Duration;

use batchling::{Error, Metadata};

use crate::Producer;

impl Producer {
    /// Asks a broker for the cluster's brokers, and for one topic or all of them, blocking up to `limit`. It never
    /// creates a topic.
    pub fn metadata(&self, topic: Option<&str>, limit: Duration) -> Result<Metadata, Error> {
        self.blocker().block_on(self.metadata_async(topic, limit))
    }

    /// As [`metadata`](Self::metadata), to be awaited.
    pub async fn metadata_async(&self, topic: Option<&str>, limit: Duration) -> Result<Metadata, Error> {
        self.core().metadata(topic, limit).await
    }

    /// Checks that the cluster answers, and so does each of its brokers that the producer uses, blocking up to `limit`.
    /// It asks them even if no record waits. [The core's call](batchling::Producer::health) has the details.
    pub fn health(&self, limit: Duration) -> Result<(), Error> {
        self.blocker().block_on(self.health_async(limit))
    }

    /// As [`health`](Self::health), to be awaited.
    pub async fn health_async(&self, limit: Duration) -> Result<(), Error> {
        self.core().health(limit).await
    }
}
