//! What calls fail with, how records end, and why. Each protocol's own reasons are here, because `Cause` holds them.

mod amqp_reason;
mod call_error;
mod cause;
mod error_code;
mod failures;
mod outcome;
mod sasl_failure;
mod spool_failure;
mod tls_failure;
mod transaction_failure;
pub(super) mod trouble;
mod unreadable;

pub use amqp_reason::Reason;
pub use call_error::{Error, Limit};
pub use cause::{Cause, Size};
pub(crate) use error_code::ErrorClass;
pub use error_code::ErrorCode;
pub use failures::Failures;
pub(crate) use outcome::close_report;
pub use outcome::{Delivery, Outcome};
pub use sasl_failure::{Mechanisms, SaslFailure};
pub use spool_failure::SpoolFailure;
pub use tls_failure::TlsFailure;
pub use transaction_failure::TransactionFailure;
pub(crate) use trouble::{LastTrouble, TopicName};
pub use trouble::{LinkState, Trouble};
pub(crate) use unreadable::TopicPartition;
pub use unreadable::{CodecId, Flaw, TopicLabel, Unreadable};
