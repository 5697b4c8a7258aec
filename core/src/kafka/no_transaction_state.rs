//! Stands in for `transaction_state` in a build without transactions.

use crate::Error;
use crate::kafka::transaction_offsets::TransactionOffsets;

#[derive(Default)]
pub(crate) struct TransactionState {}

impl TransactionState {
    pub fn admit_record(&mut self) -> bool {
        false
    }

    pub fn offsets(&mut self) -> Option<&mut TransactionOffsets> {
        None
    }

    pub fn refuse_record(&self) -> Error {
        Error::Closed
    }

    pub fn reports_failures(&self) -> bool {
        true
    }
}
