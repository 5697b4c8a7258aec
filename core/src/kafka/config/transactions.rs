//! The settings of transactions.

use crate::Text;
use crate::common::time::Span;
use crate::kafka::wire::MAX_PADDED_LEN;

#[derive(Clone)]
pub(super) struct Transactions {
    pub id: Option<Text>,
    pub timeout: Span,
}

impl Default for Transactions {
    fn default() -> Self {
        Self { id: None, timeout: Span::seconds(60) }
    }
}

impl Transactions {
    /// What is wrong with these settings, or with the others beside them.
    #[inline(always)]
    pub fn problem(&self, is_idempotent: bool, max_request_size: u32) -> Option<&'static str> {
        if !(1..=255).contains(&self.id.as_ref()?.as_str().len()) {
            Some("transactional.id must be 1 to 255 bytes")
        } else if !(1..=i32::MAX as u32).contains(&self.timeout.0) {
            Some("transaction.timeout.ms must be above zero, and under 24 days")
        } else if !is_idempotent {
            Some("transactions need idempotence and acks=all")
        } else if max_request_size > MAX_PADDED_LEN {
            Some("with a transactional.id, max.request.size must be under 256 MiB")
        } else {
            None
        }
    }
}
