//! What one broker knows of the brokers and of some topics.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use super::call::Call;
use super::error::AdminError;
use super::exchange::Request;
use crate::kafka::client::NO_LEADER;
use crate::kafka::topic_registry::is_topic_name;
use crate::kafka::wire::consumer::METADATA_V10;
use crate::kafka::wire::metadata::{self, Event};
use crate::kafka::wire::{Decoder, TopicUuid};
use crate::{BrokerMetadata, Error, ErrorCode};

#[derive(Default)]
pub(super) struct View {
    pub brokers: Vec<BrokerMetadata>,
    topics: BTreeMap<String, TopicView>,
}

pub(super) struct TopicView {
    code: ErrorCode,
    pub uuid: Option<TopicUuid>,
    /// For each partition, its leader's id or [`NO_LEADER`].
    pub leaders: Vec<i32>,
}

impl View {
    /// Asks any broker until one answers. It creates no topic.
    pub async fn of(call: &mut Call, topics: &[&str]) -> Result<Self, AdminError> {
        loop {
            if let Some(view) = Self::ask(call, None, topics).await? {
                return Ok(view);
            }
            call.pause().await?;
        }
    }

    /// Makes one attempt, and gives `None` if another is needed.
    pub async fn ask(
        call: &mut Call,
        broker: Option<&BrokerMetadata>,
        topics: &[&str],
    ) -> Result<Option<Self>, AdminError> {
        let request = Request::new(&[METADATA_V10, metadata::API], |out, api| {
            let mut request = metadata::Request::begin(out, api);
            topics.iter().for_each(|topic| _ = request.add_topic(out, topic));
            request.end(out, false);
        });
        // A broker that lists no brokers is still starting, and knows no topics either.
        Ok(call.ask(broker, &request, Self::read).await?.filter(|view| !view.brokers.is_empty()))
    }

    pub fn topic(&self, name: &str) -> Result<&TopicView, AdminError> {
        match self.topics.get(name) {
            Some(topic @ TopicView { code: ErrorCode::NONE, .. }) => Ok(topic),
            Some(topic) => Err(AdminError::of_topic(name, topic.code, "")),
            None => Err(AdminError::of_topic(name, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "")),
        }
    }

    pub fn lacks(&self, topic: &str) -> bool {
        matches!(self.topic(topic), Err(AdminError::UnknownTopic(_)))
    }

    fn read(reply: &mut Decoder<'_>) -> Option<Self> {
        let (mut brokers, mut topics) = (Vec::new(), Vec::new());
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        while let Some(event) = metadata::read(reply) {
            match event {
                Event::Broker { id, host, port } => {
                    brokers.push(BrokerMetadata { id, host: text(host), port: port.try_into().ok()? });
                }
                Event::Cluster { .. } => {}
                Event::Topic { code, name, uuid, partitions } => {
                    let leaders = vec![NO_LEADER; partitions as usize];
                    topics.push((text(name), TopicView { code, uuid: uuid.known(), leaders }));
                }
                Event::Partition { index, leader, .. } => {
                    *topics.last_mut()?.1.leaders.get_mut(index as usize)? = leader
                }
            }
        }
        reply.is_finished().then(|| Self { brokers, topics: topics.into_iter().collect() })
    }
}

pub(super) fn check_topic_name(name: &str) -> Result<(), Error> {
    is_topic_name(name).then_some(()).ok_or(Error::InvalidTopicName)
}

/// How many partitions a topic has.
pub(super) async fn count_partitions(call: &mut Call, topic: &str) -> Result<u32, AdminError> {
    check_topic_name(topic)?;
    Ok(View::of(call, &[topic]).await?.topic(topic)?.leaders.len() as u32)
}
