//! Fetch sessions, in which a broker remembers the partitions. Requests and replies then list only those that change.

use alloc::collections::BTreeMap;

use super::context::Context;
use super::partition_list;
use crate::common::codec::Writer;
use crate::kafka::client::NodeId;
use crate::kafka::consumer::partition_state::{PartitionState, TopicPartition, UNKNOWN};
use crate::kafka::wire::Api;
use crate::kafka::wire::consumer::fetch::{self, SessionEpoch};
use crate::kafka::wire::consumer::topic_list::{PartitionList, TopicList};

/// The session with each broker.
#[derive(Default)]
pub(super) struct FetchSessions(BTreeMap<NodeId, Session>);

#[derive(Default)]
struct Session {
    id: i32,
    /// The epoch of the next request. At zero, that lists every partition and asks for a new session.
    epoch: i32,
    /// A session is bound to one way of naming topics.
    api: Api,
    /// Counts the requests that have been begun.
    request: u32,
    /// What the broker has been told, by topic and partition.
    partitions: BTreeMap<(u16, u16), Member>,
}

struct Member {
    offset: i64,
    leader_epoch: i32,
    /// The broker gives this only when it changes, so it has to outlast a seek.
    log_end: i64,
    /// The last request that the partition was part of.
    request: u32,
}

/// A request that is being written, in a session or not.
pub(super) struct SessionRequest<'a>(Option<&'a mut Session>);

impl FetchSessions {
    pub const IS_ENABLED: bool = true;

    pub fn begin_request(&mut self, broker: NodeId, api: Api, has_session: bool) -> SessionRequest<'_> {
        if !has_session || api.version < fetch::WITH_SESSIONS {
            self.0.remove(&broker);
            return SessionRequest(None);
        }
        let session = self.0.entry(broker).or_default();
        if core::mem::replace(&mut session.api, api) != api {
            session.restart();
        }
        session.request = session.request.wrapping_add(1);
        SessionRequest(Some(session))
    }

    /// Takes in the session id of a reply. It is zero if the broker has no room for a session, or has dropped it.
    pub fn take_id(&mut self, broker: NodeId, id: i32) {
        let Some(session) = self.0.get_mut(&broker) else { return };
        session.id = id;
        session.epoch = session.epoch.checked_add(1).unwrap_or(1);
        if id == 0 {
            session.restart();
        }
    }

    pub fn take_log_end(&mut self, broker: NodeId, tp: TopicPartition, log_end: i64) {
        if let Some(member) = self.0.get_mut(&broker).and_then(|it| it.partitions.get_mut(&(tp.topic, tp.partition))) {
            member.log_end = log_end;
        }
    }

    /// Has the next request to `broker` list every partition again. Gives whether the last one asked for a session.
    pub fn restart(&mut self, broker: NodeId) -> bool {
        self.0.get_mut(&broker).map(Session::restart).is_some()
    }
}

impl Session {
    fn restart(&mut self) {
        self.epoch = 0;
        self.partitions.clear();
    }
}

impl SessionRequest<'_> {
    pub fn epoch(&self) -> SessionEpoch {
        self.0.as_ref().map_or(SessionEpoch::NONE, |session| SessionEpoch { id: session.id, epoch: session.epoch })
    }

    /// Notes that a partition is fetched from `offset`. Gives whether the request has to list it.
    pub fn add(&mut self, tp: TopicPartition, offset: i64, partition: &mut PartitionState) -> bool {
        let Some(Session { request, partitions, .. }) = self.0 else { return true };
        let unknown = Member { offset: UNKNOWN, leader_epoch: 0, log_end: UNKNOWN, request: 0 };
        let member = partitions.entry((tp.topic, tp.partition)).or_insert(unknown);
        let has_changed = (member.offset, member.leader_epoch) != (offset, partition.leader_epoch);
        (member.offset, member.leader_epoch, member.request) = (offset, partition.leader_epoch, *request);
        if partition.log_end == UNKNOWN {
            partition.log_end = member.log_end;
        }
        has_changed
    }

    /// Lists the session's partitions that this request has not added, so that the broker forgets them.
    pub fn forget_others(&mut self, cx: &Context<'_>, forgotten: &mut TopicList, out: &mut Writer<'_>) {
        let Some(Session { api, request, partitions, .. }) = self.0 else { return };
        let mut open: Option<(u16, PartitionList)> = None;
        for ((topic, index), _) in partitions.extract_if(.., |_, member| member.request != *request) {
            if let Some((_, list)) = open.take_if(|(last, _)| *last != topic) {
                forgotten.end_topic(out, list);
            }
            let begin = || (topic, partition_list::begin_topic(cx, *api, topic, forgotten, out));
            open.get_or_insert_with(begin).1.add(out, index, |_| true);
        }
        if let Some((_, list)) = open {
            forgotten.end_topic(out, list);
        }
    }
}
