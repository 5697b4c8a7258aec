//! A metadata request whose reply is kept whole. It takes the place of the client's own, which come one at a time.

use alloc::string::String;
use alloc::vec;

use super::{BrokerMetadata, Client, Metadata, NO_LEADER, TopicMetadata};
use crate::common::codec::Writer;
use crate::kafka::wire::{Fields, Part, metadata};
use crate::{Cause, ErrorCode};

/// Enough for two million partitions.
const MAX_REPLY_LEN: u32 = 100 << 20;

pub(super) struct MetadataQuery {
    id: u64,
    topic: Option<String>,
    stage: Stage,
    found: Metadata,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Due,
    Asked,
    Answered,
}

impl Client {
    pub fn has_query(&self) -> bool {
        self.query.is_some()
    }

    /// Gives the last query if it has been answered. Forgets it too if it is unsent, or its link has failed.
    pub fn finished_query(&mut self) -> Option<(u64, Metadata)> {
        let in_flight = self.awaits(metadata::KEY);
        let query = self.query.take_if(|query| query.stage != Stage::Asked || !in_flight)?;
        (query.stage == Stage::Answered).then_some((query.id, query.found))
    }

    /// Says that a query is wanted in this turn. It waits if there is another.
    pub fn need_query(&mut self, id: u64, topic: Option<&str>) {
        if self.query.is_none() {
            self.query = Some(MetadataQuery {
                id,
                topic: topic.map(String::from),
                stage: Stage::Due,
                found: Metadata::default(),
            });
            self.schedule.needs_metadata = true;
        }
    }

    /// Writes the body of a query's request, if one is due.
    pub(super) fn write_query(&mut self, out: &mut Writer<'_>) -> bool {
        let Some(MetadataQuery { stage: stage @ Stage::Due, topic, .. }) = &mut self.query else { return false };
        out.i32(if topic.is_some() { 1 } else { metadata::ALL_TOPICS });
        topic.iter().for_each(|topic| out.string(topic));
        metadata::write_end(out, false);
        (*stage, self.brokers.sought) = (Stage::Asked, NO_LEADER);
        true
    }

    /// Gives whether the part is for a query alone. Its brokers go to the client's own table too.
    pub(super) fn take_for_query(&mut self, link: usize, part: Part, fields: &Fields<'_>) -> Result<bool, Cause> {
        let Some(MetadataQuery { stage: Stage::Asked, found, .. }) = &mut self.query else { return Ok(false) };
        let (remaining, text) = (self.links[link].replies.remaining(), || String::from_utf8_lossy(fields.text).into());
        match (part, fields.numbers) {
            (Part::Brokers, _) if remaining > MAX_REPLY_LEN => return Err(Cause::Malformed),
            (Part::Broker, [id, _, port, ..]) => {
                found.brokers.push(BrokerMetadata { id, host: text(), port: port as u16 })
            }
            (Part::Topic, [code, _, _, partitions, _]) => {
                let partitions = metadata::partition_count(partitions, remaining).ok_or(Cause::Malformed)?;
                let error = (code != 0).then_some(ErrorCode(code as i16));
                found.topics.push(TopicMetadata { name: text(), error, leaders: vec![None; partitions as usize] });
            }
            (Part::Partition, [_, index, leader, ..]) => {
                let known = found.topics.last_mut().and_then(|topic| topic.leaders.get_mut(index as usize));
                *known.ok_or(Cause::Malformed)? = Some(leader).filter(|&leader| leader >= 0);
            }
            _ => {}
        }
        Ok(part != Part::Broker)
    }

    pub(super) fn end_query(&mut self) {
        if let Some(MetadataQuery { stage: stage @ Stage::Asked, .. }) = &mut self.query {
            *stage = Stage::Answered;
        }
    }
}
