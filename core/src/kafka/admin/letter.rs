//! Reading a dead letter's headers: where it came from, and which are the record's own.

use alloc::vec::Vec;

use crate::Header;
use crate::kafka::consumer::Received;

/// The prefix of the listener's headers, and of those of Spring's `DeadLetterPublishingRecoverer`.
const DEAD_LETTER: &str = "kafka_dlt-";
/// The prefix that Spring gives the same headers under `@RetryableTopic`.
const RETRY_TOPIC: &str = "kafka_";

/// A record as it was before its last dead-lettering.
pub(super) struct Original<'a> {
    pub topic: &'a str,
    pub partition: Option<u32>,
    pub headers: Vec<Header<'a>>,
}

impl<'a> Original<'a> {
    /// Each dead-lettering adds a set of `original-` headers, which starts with the topic. Only the last set is sure to
    /// be about this key and value, because an application may copy headers from one record to another.
    pub fn of(letter: Received<'a>) -> Option<Self> {
        let all = Vec::from_iter(letter.headers());
        let start = all.iter().rposition(|header| field(header.name) == Some("original-topic"))?;
        let (topic, has_retry_topics) =
            (str::from_utf8(all[start].value?).ok()?, !all[start].name.starts_with(DEAD_LETTER));
        let partition = all[start..].iter().find(|header| field(header.name) == Some("original-partition"));
        let partition = partition.and_then(|header| header.value?.try_into().ok()).map(u32::from_be_bytes);
        let own = all.iter().enumerate().filter(|&(index, Header { name, .. })| match field(name) {
            Some(field) if field.starts_with("original-") => index < start,
            Some(field) => !field.trim_start_matches("key-").starts_with("exception-") && field != "deliveryAttempt",
            // With its old count of attempts, a record would get no retries.
            None if name.starts_with("retry_topic-") => !has_retry_topics,
            None => !name.starts_with("springDeserializerException"),
        });
        Some(Self { topic, partition, headers: own.map(|(_, header)| *header).collect() })
    }
}

fn field(name: &str) -> Option<&str> {
    name.strip_prefix(DEAD_LETTER).or(name.strip_prefix(RETRY_TOPIC))
}
