//! A metadata request whose reply is kept whole. It takes the place of the cluster's own, which come one at a time.

use alloc::string::String;
use alloc::vec;

use super::Cluster;
use crate::survey::{BrokerMetadata, Metadata, TopicMetadata};
use crate::wire::metadata::{self, Event};
use crate::wire::{self, Writer};
use crate::{Cause, ErrorCode};

/// Enough for two million partitions.
const MAX_REPLY_LEN: u32 = 100 << 20;

pub(super) struct Survey {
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

impl Cluster {
    pub fn has_survey(&self) -> bool {
        self.survey.is_some()
    }

    /// Gives the last survey if it has been answered. Forgets it too if it is unsent, or its link has failed.
    pub fn finished_survey(&mut self) -> Option<(u64, Metadata)> {
        let in_flight = self.awaits(metadata::API);
        let survey = self.survey.take_if(|survey| survey.stage != Stage::Asked || !in_flight)?;
        (survey.stage == Stage::Answered).then_some((survey.id, survey.found))
    }

    /// Says that a survey is wanted in this turn. It waits if there is another.
    pub fn need_survey(&mut self, id: u64, topic: Option<&str>) {
        if self.survey.is_none() {
            self.survey =
                Some(Survey { id, topic: topic.map(String::from), stage: Stage::Due, found: Metadata::default() });
            self.schedule.needs_metadata = true;
        }
    }

    pub(super) fn write_survey(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        let Some(mut survey) = self.survey.take_if(|survey| survey.stage == Stage::Due) else { return false };
        let start = self.begin_request(link, metadata::API, out);
        match &survey.topic {
            Some(topic) => _ = metadata::write(out, [topic.as_str()].into_iter(), false),
            None => metadata::write_all_topics(out),
        }
        wire::end_request(out, start, 0);
        survey.stage = Stage::Asked;
        (self.survey, self.brokers.sought) = (Some(survey), None);
        true
    }

    /// Passes on to the cluster's own tables all but the topics of a survey.
    pub(super) fn take_for_survey(&mut self, link: usize, event: Event<'_>) -> Result<(), Cause> {
        let Some(Survey { stage: Stage::Asked, found, .. }) = &mut self.survey else {
            return self.take_metadata(link, event);
        };
        let remaining = self.links[link].replies.remaining();
        match event {
            _ if remaining > MAX_REPLY_LEN => return Err(Cause::Malformed),
            Event::Broker { id, host, port } => {
                found.brokers.push(BrokerMetadata { id, host: text(host), port: port as u16 });
                return self.take_metadata(link, event);
            }
            Event::Topic { partitions, .. } if partitions > remaining / metadata::MIN_PARTITION_LEN => {
                return Err(Cause::Malformed);
            }
            Event::Topic { code, name, partitions } => found.topics.push(TopicMetadata {
                name: text(name),
                error: Some(code).filter(|&code| code != ErrorCode::NONE),
                leaders: vec![None; partitions as usize],
            }),
            Event::Partition { index, leader } => {
                let known = found.topics.last_mut().and_then(|topic| topic.leaders.get_mut(index as usize));
                *known.ok_or(Cause::Malformed)? = Some(leader).filter(|&leader| leader >= 0);
            }
        }
        Ok(())
    }

    pub(super) fn end_survey(&mut self) {
        if let Some(Survey { stage: stage @ Stage::Asked, .. }) = &mut self.survey {
            *stage = Stage::Answered;
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
