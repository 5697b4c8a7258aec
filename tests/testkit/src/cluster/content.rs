//! The checks that a broker makes on each record of a batch.

use super::{batch::Decoded, settings::Settings};
use kafka_protocol::{ResponseError, records::Record};

const MAX_MS_AHEAD: i64 = 60 * 60 * 1000;

/// Why a broker did not take a batch.
pub(crate) struct Rejection {
    pub error: ResponseError,
    /// The index of each record at fault, and the broker's words about it.
    pub records: Vec<(i32, String)>,
}

impl From<ResponseError> for Rejection {
    fn from(error: ResponseError) -> Self {
        Self { error, records: Vec::new() }
    }
}

/// Kafka makes these checks before it looks at sequences, so they can refuse a repeat of a batch that is in the log.
pub(crate) fn check(batch: &Decoded, compacted: bool, settings: &Settings, now_ms: i64) -> Result<(), Rejection> {
    if batch.bytes.len() > settings.max_message_bytes {
        return Err(ResponseError::MessageTooLarge.into());
    }
    let latest = if settings.log_append_time { i64::MAX } else { now_ms + MAX_MS_AHEAD };
    let flaw = |record: &Record| match record.timestamp {
        _ if compacted && record.key.is_none() => {
            Some((ResponseError::InvalidRecord, "a record of a compacted topic needs a key".into()))
        }
        time if time > latest => Some((ResponseError::InvalidTimestamp, format!("timestamp {time} is after {latest}"))),
        _ => None,
    };
    let flaws: Vec<(i32, (ResponseError, String))> =
        (0..).zip(&batch.records).filter_map(|(index, record)| Some((index, flaw(record)?))).collect();
    let mut errors = flaws.iter().map(|(_, (error, _))| *error);
    match errors.clone().next() {
        None => Ok(()),
        Some(ResponseError::InvalidRecord) if settings.is_kafka_2_3 => Err(ResponseError::CorruptMessage.into()),
        Some(first) if settings.is_kafka_2_3 => Err(first.into()),
        // Every record at fault is listed, and one bad timestamp among them decides the code.
        Some(first) => Err(Rejection {
            error: errors.find(|error| *error == ResponseError::InvalidTimestamp).unwrap_or(first),
            records: flaws.into_iter().map(|(index, (_, words))| (index, words)).collect(),
        }),
    }
}
