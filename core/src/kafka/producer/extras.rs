//! What a record gains as it is sent: its serialized key, and the headers that interceptors add.

use crate::common::gated::Gated;
use crate::common::linked::IS_BARE_METAL;
use crate::common::typed;
use crate::kafka::record::{AddedHeaders, HAS_INTERCEPTORS};
use crate::kafka::shared::Shared;
use crate::{Error, Limit, Record};

const DEVICE_LIMIT: usize = 96;

/// The room is part of a send's future, whose size cannot depend on the memory. So the target sets the room, and the
/// memory sets how much of it may be used.
const ROOM: usize = if IS_BARE_METAL { DEVICE_LIMIT } else { 1024 };

/// The room for what a record gains. It lasts as long as the send, so nothing is made twice.
pub(super) struct Extras {
    key: heapless::Vec<u8, { if typed::IS_ENABLED { ROOM } else { 0 } }>,
    headers: heapless::Vec<u8, { if HAS_INTERCEPTORS { ROOM } else { 0 } }>,
}

impl Extras {
    #[inline(always)]
    pub fn new() -> Self {
        Self { key: heapless::Vec::new(), headers: heapless::Vec::new() }
    }

    #[inline(always)]
    pub fn are_due(record: &Record<'_>, shared: &Shared) -> bool {
        record.typed_key.as_ref().is_some() || shared.config.interceptor.as_ref().is_some()
    }

    /// The record with what it is to gain.
    #[cfg_attr(not(feature = "interceptors"), expect(unused_variables))]
    pub fn complete<'a>(
        &'a mut self,
        mut record: Record<'a>,
        shared: &Shared,
        topic: &str,
    ) -> Result<Record<'a>, Error> {
        let limit = if shared.limits.tuning.has_large_stack() { ROOM } else { DEVICE_LIMIT };
        let check = |size| if size > limit { Err(Error::TooLarge { size, limit, of: Limit::Extras }) } else { Ok(()) };
        if let Some(key) = record.typed_key.as_ref() {
            check(key.measure(&mut self.key)?)?;
            record.key = Some(&self.key);
        }
        #[cfg(feature = "interceptors")]
        if let Some(interceptor) = shared.config.interceptor.as_ref() {
            let mut send = crate::Intercepted::new(topic, &record, &mut self.headers);
            interceptor.before_send(&mut send).map_err(Error::Rejected)?;
            let (count, len) = send.finish();
            check(len)?;
            record.added_headers = Gated::new(AddedHeaders { count, bytes: &self.headers });
        }
        Ok(record)
    }
}
