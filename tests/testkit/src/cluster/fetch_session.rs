//! One broker's fetch sessions. Within a session, requests and replies list only the partitions that have changed.

use kafka_protocol::{
    ResponseError,
    messages::{FetchRequest, TopicName, fetch_request::FetchPartition},
};
use std::collections::BTreeMap;
use uuid::Uuid;

/// A topic as a request names it: by name or, from version 13, by id.
pub(crate) type NamedTopic = (TopicName, Uuid);

/// One partition that is being fetched.
pub(crate) struct Wanted {
    pub topic: NamedTopic,
    pub fields: FetchPartition,
    /// The high watermark and the last stable offset of the last reply that listed it without an error.
    pub last_told: Option<(i64, i64)>,
}

#[derive(Default)]
pub(crate) struct FetchSessions {
    /// The epoch of each session's next request, and its partitions in the order in which they are served.
    sessions: BTreeMap<i32, (i32, Vec<Wanted>)>,
    last_id: i32,
}

impl FetchSessions {
    pub fn clear(&mut self) {
        self.sessions.clear();
    }

    /// Takes out the partitions that `request` is for. A request that has waited may be given again.
    pub fn take(&mut self, request: &FetchRequest) -> Result<Vec<Wanted>, ResponseError> {
        let mut wanted = match self.sessions.remove(&request.session_id) {
            _ if request.session_epoch <= 0 => Vec::new(),
            Some((epoch, wanted)) if epoch == request.session_epoch => wanted,
            Some(_) => return Err(ResponseError::InvalidFetchSessionEpoch),
            None => return Err(ResponseError::FetchSessionIdNotFound),
        };
        let known = wanted.len();
        for named in &request.topics {
            for fields in named.partitions.iter().cloned() {
                let topic = (named.topic.clone(), named.topic_id);
                match wanted[..known].iter_mut().find(|it| it.fields.partition == fields.partition && it.topic == topic)
                {
                    Some(old) => old.fields = fields,
                    None => wanted.push(Wanted { topic, fields, last_told: None }),
                }
            }
        }
        for named in &request.forgotten_topics_data {
            let topic = (named.topic.clone(), named.topic_id);
            wanted.retain(|it| it.topic != topic || !named.partitions.contains(&it.fields.partition));
        }
        Ok(wanted)
    }

    /// Puts back the partitions of a request that has to wait.
    pub fn put_back(&mut self, request: &FetchRequest, wanted: Vec<Wanted>) {
        if request.session_epoch > 0 {
            self.sessions.insert(request.session_id, (request.session_epoch, wanted));
        }
    }

    /// Keeps the partitions of a request that has been answered. Gives the session's id, or 0 if there is none.
    pub fn keep(&mut self, request: &FetchRequest, wanted: Vec<Wanted>) -> i32 {
        let id = match request.session_epoch {
            ..0 => return 0,
            0 => {
                self.last_id += 1;
                self.last_id
            }
            _ => request.session_id,
        };
        self.sessions.insert(id, (request.session_epoch + 1, wanted));
        id
    }
}
