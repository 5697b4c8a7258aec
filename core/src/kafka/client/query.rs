//! A metadata request whose reply is kept whole. It takes the place of the client's own, which come one at a time.

use alloc::string::String;
use alloc::vec;

use super::{BrokerMetadata, Client, Metadata, NO_LEADER, TopicMetadata};
use crate::common::codec::Writer;
use crate::kafka::wire::metadata::{self, Event};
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
        metadata::write_query(out, topic.as_deref());
        (*stage, self.brokers.sought) = (Stage::Asked, NO_LEADER);
        true
    }

    /// Gives whether the event is for a query alone. Its brokers go to the client's own table too.
    pub(super) fn take_for_query(&mut self, event: Event<'_>, remaining: u32) -> Result<bool, Cause> {
        let Some(MetadataQuery { stage: Stage::Asked, found, .. }) = &mut self.query else { return Ok(false) };
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        match event {
            _ if remaining > MAX_REPLY_LEN => return Err(Cause::Malformed),
            Event::Broker { id, host, port } => {
                found.brokers.push(BrokerMetadata { id, host: text(host), port: port as u16 })
            }
            Event::Topic { code, name, partitions } => {
                let error = (code != ErrorCode::NONE).then_some(code);
                found.topics.push(TopicMetadata { name: text(name), error, leaders: vec![None; partitions as usize] });
            }
            Event::Partition { index, leader } => {
                let known = found.topics.last_mut().and_then(|topic| topic.leaders.get_mut(index as usize));
                *known.ok_or(Cause::Malformed)? = Some(leader).filter(|&leader| leader >= 0);
            }
        }
        Ok(!matches!(event, Event::Broker { .. }))
    }

    pub(super) fn end_query(&mut self) {
        if let Some(MetadataQuery { stage: stage @ Stage::Asked, .. }) = &mut self.query {
            *stage = Stage::Answered;
        }
    }
}
