//! Sending records in a transaction.

use core::ptr;

use super::Transaction;
use crate::{Error, Record, Topic};

impl Transaction {
    /// Adds a record, waiting for room in the pool but not for the broker.
    ///
    /// Fails with [`Error::Aborted`] once the transaction cannot commit. After any other error the record is not
    /// queued, and the transaction can go on without it.
    #[inline]
    pub async fn send(&self, topic: &Topic, record: Record<'_>) -> Result<(), Error> {
        self.check_topic(topic)?;
        topic.send(record).await
    }

    /// As [`send`](Self::send), but fails with [`Error::Full`] if there is no room now. An interrupt may call it.
    #[inline]
    pub fn try_send(&self, topic: &Topic, record: Record<'_>) -> Result<(), Error> {
        self.check_topic(topic)?;
        topic.try_send(record)
    }

    /// Fails unless records that are sent to `topic` belong to this transaction.
    #[doc(hidden)]
    #[inline]
    pub fn check_topic(&self, topic: &Topic) -> Result<(), Error> {
        let is_own = ptr::eq(&*self.shared, &*topic.producer().shared);
        if is_own { Ok(()) } else { Err(Error::Config("the topic belongs to another producer than the transaction")) }
    }
}
