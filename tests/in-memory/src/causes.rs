//! The reasons for which a record may fail.

use crate::{
    audit::Copy,
    journal::{Entry, Journal},
    message::Message,
    run::Run,
};
use batchling::{Cause, ErrorCode, Outcome, WhenFull};

/// The most that a batch and a record's prefix add to the bytes of one record.
const BATCH_FRAMING: usize = 90;

impl Run {
    /// Whether a broker of this run may refuse the record for its own content.
    pub fn is_bad(&self, message: &Message) -> bool {
        message.content.size() + BATCH_FRAMING > self.app.setup.max_message_bytes
            || message.is_ahead
            || message.content.key().is_none() && self.damage.compacted[message.topic]
    }

    /// A record may fail only for a reason that this run has given it. After a `sudden` end, a close is one.
    pub fn check_cause(&self, place: usize, journal: &Journal, copies: &[Vec<Copy>], sudden: bool) {
        let (setup, damage, entry) = (&self.app.setup, &self.damage, &journal.entries[place]);
        let Some(ending) = entry.ending else { return };
        let (Outcome::NotWritten(cause) | Outcome::Unknown(cause)) = ending.outcome else { return };
        let (topic, age) = (entry.message.topic, ending.at - entry.accepted_at);
        let by_default = match cause {
            Cause::Closed => sudden,
            Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                entry.message.partition.is_some_and(|named| damage.counts[topic].iter().any(|&n| named as i32 >= n))
            }
            Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) => {
                let mut later = journal.entries.iter().zip(copies).skip(place + 1);
                self.has_forgotten(topic) && later.any(|(it, copies)| it.message.topic == topic && !copies.is_empty())
            }
            Cause::Broker(code) if self.is_about_content(code) => {
                let is_in_doubt = matches!(ending.outcome, Outcome::Unknown(_));
                self.is_bad(&entry.message) || is_in_doubt && self.is_bad_batch(journal, entry)
            }
            _ => false,
        };
        let by_choice = match cause {
            Cause::Closed => false,
            Cause::Expired => setup.expiry.is_some_and(|expiry| age >= expiry * 7 / 8),
            Cause::Dropped => setup.when_full == WhenFull::DropOldest,
            Cause::Broker(code) if self.is_about_content(code) && code != ErrorCode::CORRUPT_MESSAGE => damage.lies,
            _ if setup.retries.is_some() => true,
            _ => setup.discards && self.app.refusals.borrow().explain(cause, Some(topic), entry.accepted_at),
        };
        assert!(by_default || by_choice, "record {place} failed with {:?} at an age of {age:?}", ending.outcome);
    }

    fn is_about_content(&self, code: ErrorCode) -> bool {
        matches!(code.0, 10 | 18 | 32 | 87) || code == ErrorCode::CORRUPT_MESSAGE && self.app.setup.is_kafka_2_3
    }

    /// Whether a broker may refuse the records that ended with `one`, for their content.
    fn is_bad_batch(&self, journal: &Journal, one: &Entry) -> bool {
        let is_member = |it: &&Entry| (it.message.topic, it.ending) == (one.message.topic, one.ending);
        let mut members = journal.entries.iter().filter(is_member).map(|entry| &entry.message);
        let bytes: usize = members.clone().map(|message| message.content.size() + 20).sum();
        bytes + BATCH_FRAMING > self.app.setup.max_message_bytes || members.any(|message| self.is_bad(message))
    }

    /// A topic that is made again has forgotten every producer too.
    fn has_forgotten(&self, topic: usize) -> bool {
        self.was_deleted(topic) || self.forgettings(topic).iter().any(|offsets| !offsets.is_empty())
    }
}
