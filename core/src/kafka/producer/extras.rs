//! What a record gains as it is sent: its serialized key, and the headers that interceptors add.

use super::Topic;
use crate::{Error, Limit, Record};

const CAPACITY: usize = if cfg!(heap) { 1024 } else { 96 };

type Bytes = heapless::Vec<u8, CAPACITY>;

/// The room for those. It lasts as long as the send, so neither is made twice.
pub(super) struct Extras {
    #[cfg(feature = "typed")]
    key: Bytes,
    #[cfg(feature = "interceptors")]
    headers: Bytes,
}

impl Extras {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            #[cfg(feature = "typed")]
            key: Bytes::new(),
            #[cfg(feature = "interceptors")]
            headers: Bytes::new(),
        }
    }

    #[inline(always)]
    pub fn are_due(record: &Record<'_>, topic: &Topic) -> bool {
        let (due, _, _) = (false, record, topic);
        #[cfg(feature = "typed")]
        let due = due || record.typed_key.is_some();
        #[cfg(feature = "interceptors")]
        let due = due || topic.producer.shared.config.interceptor.as_ref().is_some();
        due
    }

    /// The record with what it is to gain.
    pub fn complete<'a>(&'a mut self, mut record: Record<'a>, topic: &Topic) -> Result<Record<'a>, Error> {
        #[cfg(feature = "typed")]
        if let Some(key) = record.typed_key {
            check(key.measure(&mut self.key)?)?;
            record.key = Some(&self.key);
        }
        #[cfg(feature = "interceptors")]
        if let Some(interceptor) = topic.producer.shared.config.interceptor.as_ref() {
            let mut send = crate::Intercepted::new(&topic.name, &record, &mut self.headers);
            interceptor.before_send(&mut send).map_err(Error::Rejected)?;
            let (count, len) = send.finish();
            check(len)?;
            record.added_headers = (count, &self.headers);
        }
        let _ = topic;
        Ok(record)
    }
}

fn check(size: usize) -> Result<(), Error> {
    if size > CAPACITY { Err(Error::TooLarge { size, limit: CAPACITY, of: Limit::Extras }) } else { Ok(()) }
}
