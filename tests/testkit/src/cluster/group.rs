//! One consumer group, under the classic protocol.

use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    messages::{
        JoinGroupRequest, JoinGroupResponse, OffsetCommitRequest, SyncGroupRequest,
        join_group_response::JoinGroupResponseMember,
    },
    protocol::StrBytes,
};
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// Kafka's default `offsets.retention.minutes`.
const OFFSETS_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) enum Progress<T> {
    /// Something may change by itself at this time.
    Waiting(SystemTime),
    Done(T),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Stable,
    /// Members may rejoin until then.
    Joining(SystemTime),
    /// The leader has yet to send the assignments.
    Syncing,
}

#[derive(Default)]
pub(crate) struct Group {
    phase: Phase,
    pub generation: i32,
    protocol: String,
    /// The first is the leader.
    members: Vec<Member>,
    /// Ids that have been given out and have yet to join, and when each lapses. A rebalance waits for them.
    pending: BTreeMap<String, SystemTime>,
    offsets: BTreeMap<(String, i32), Committed>,
}

struct Committed {
    offset: i64,
    metadata: Option<StrBytes>,
    expires_at: SystemTime,
}

struct Member {
    id: String,
    request: JoinGroupRequest,
    has_rejoined: bool,
    last_seen: SystemTime,
    assignment: Bytes,
}

impl Member {
    fn expires_at(&self) -> SystemTime {
        self.last_seen + millis(self.request.session_timeout_ms)
    }

    fn subscription(&self, protocol: &str) -> Option<Bytes> {
        self.request.protocols.iter().find(|offer| &*offer.name == protocol).map(|offer| offer.metadata.clone())
    }
}

impl Group {
    /// Drops the offsets that have expired and the members that have gone silent, and ends a join that is over.
    pub fn advance(&mut self, now: SystemTime) {
        self.offsets.retain(|_, committed| committed.expires_at > now);
        if !self.members.is_empty() {
            self.offsets.values_mut().for_each(|committed| committed.expires_at = now + OFFSETS_RETENTION);
        }
        self.pending.retain(|_, lapses_at| *lapses_at > now);
        if self.members.extract_if(.., |member| !member.has_rejoined && member.expires_at() <= now).count() > 0 {
            self.begin_rebalance(now);
        }
        let Phase::Joining(deadline) = self.phase else { return };
        if deadline <= now || self.pending.is_empty() && self.members.iter().all(|member| member.has_rejoined) {
            self.members.retain(|member| member.has_rejoined);
            self.members.iter_mut().for_each(|member| (member.has_rejoined, member.last_seen) = (false, now));
            self.generation += 1;
            self.phase = if self.members.is_empty() { Phase::Stable } else { Phase::Syncing };
        }
    }

    /// Expects a join under `id`, as from JoinGroup 4.
    pub fn expect(&mut self, id: &str, request: &JoinGroupRequest, now: SystemTime) {
        self.pending.insert(id.into(), now + millis(request.session_timeout_ms));
    }

    pub fn join(&mut self, id: &str, request: &JoinGroupRequest, now: SystemTime) -> Result<(), ResponseError> {
        let index = self.members.iter().position(|member| member.id == id);
        if index.is_none() && !request.member_id.is_empty() && self.pending.remove(id).is_none() {
            return Err(ResponseError::UnknownMemberId);
        }
        let mut offers = request.protocols.iter().map(|offer| &*offer.name);
        let common = offers.find(|name| self.members.iter().all(|member| member.subscription(name).is_some()));
        self.protocol = common.ok_or(ResponseError::InconsistentGroupProtocol)?.into();
        let (request, assignment) = (request.clone(), Bytes::new());
        let member = Member { id: id.into(), request, has_rejoined: true, last_seen: now, assignment };
        match index {
            Some(index) => self.members[index] = member,
            None => self.members.push(member),
        }
        self.begin_rebalance(now);
        self.advance(now);
        Ok(())
    }

    pub fn joined(&mut self, id: &str, now: SystemTime) -> Result<Progress<JoinGroupResponse>, ResponseError> {
        if self.seen(id, self.generation, now)?.has_rejoined {
            return Ok(Progress::Waiting(self.next_deadline()));
        }
        let leader = &self.members[0].id;
        let members = self.members.iter().filter(|_| leader == id).map(|member| {
            JoinGroupResponseMember::default()
                .with_member_id(member.id.clone().into())
                .with_metadata(member.subscription(&self.protocol).unwrap_or_default())
        });
        let response = JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_name(Some(self.protocol.clone().into()))
            .with_leader(leader.clone().into())
            .with_member_id(id.to_owned().into())
            .with_members(members.collect());
        Ok(Progress::Done(response))
    }

    pub fn sync(&mut self, request: &SyncGroupRequest, now: SystemTime) -> Result<Progress<Bytes>, ResponseError> {
        self.heartbeat(&request.member_id, request.generation_id, now)?;
        if self.phase == Phase::Syncing && self.members[0].id == *request.member_id {
            for member in &mut self.members {
                let share = request.assignments.iter().find(|share| *share.member_id == member.id);
                member.assignment = share.map(|share| share.assignment.clone()).unwrap_or_default();
            }
            self.phase = Phase::Stable;
        }
        if self.phase == Phase::Syncing {
            // Sooner than its own session ends, since waiting counts as being there.
            return Ok(Progress::Waiting(self.next_deadline().min(now + Duration::from_millis(50))));
        }
        Ok(Progress::Done(self.seen(&request.member_id, request.generation_id, now)?.assignment.clone()))
    }

    pub fn heartbeat(&mut self, id: &str, generation: i32, now: SystemTime) -> Result<(), ResponseError> {
        self.seen(id, generation, now)?;
        if matches!(self.phase, Phase::Joining(_)) { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub fn leave(&mut self, id: &str, now: SystemTime) -> Result<(), ResponseError> {
        if self.pending.remove(id).is_none() {
            self.seen(id, self.generation, now)?;
            self.members.retain(|member| member.id != id);
            self.begin_rebalance(now);
        }
        self.advance(now);
        Ok(())
    }

    pub fn commit(&mut self, request: &OffsetCommitRequest, now: SystemTime) -> Result<(), ResponseError> {
        if request.generation_id_or_member_epoch >= 0 || !self.members.is_empty() {
            self.seen(&request.member_id, request.generation_id_or_member_epoch, now)?;
        }
        if self.phase == Phase::Syncing {
            return Err(ResponseError::RebalanceInProgress);
        }
        for topic in &request.topics {
            for partition in &topic.partitions {
                let (offset, metadata) = (partition.committed_offset, partition.committed_metadata.clone());
                let committed = Committed { offset, metadata, expires_at: now + OFFSETS_RETENTION };
                self.offsets.insert((topic.name.to_string(), partition.partition_index), committed);
            }
        }
        Ok(())
    }

    pub fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.offsets.get(&(topic.into(), partition)).map(|committed| committed.offset)
    }

    pub fn committed_metadata(&self, topic: &str, partition: i32) -> Option<StrBytes> {
        self.offsets.get(&(topic.into(), partition))?.metadata.clone()
    }

    pub fn member_ids(&self) -> Vec<String> {
        self.members.iter().map(|member| member.id.clone()).collect()
    }

    fn seen(&mut self, id: &str, generation: i32, now: SystemTime) -> Result<&Member, ResponseError> {
        let member = self.members.iter_mut().find(|member| member.id == id).ok_or(ResponseError::UnknownMemberId)?;
        if generation != self.generation {
            return Err(ResponseError::IllegalGeneration);
        }
        member.last_seen = now;
        Ok(member)
    }

    fn begin_rebalance(&mut self, now: SystemTime) {
        if !matches!(self.phase, Phase::Joining(_)) {
            let longest = self.members.iter().map(|member| member.request.rebalance_timeout_ms).max();
            self.phase = Phase::Joining(now + millis(longest.unwrap_or(0)));
        }
    }

    fn next_deadline(&self) -> SystemTime {
        let expiries = self.members.iter().filter(|member| !member.has_rejoined).map(Member::expires_at);
        let end_of_join = if let Phase::Joining(deadline) = self.phase { Some(deadline) } else { None };
        expiries.chain(self.pending.values().copied()).chain(end_of_join).min().expect("somebody is waited for")
    }
}

fn millis(millis: i32) -> Duration {
    Duration::from_millis(millis.max(0) as u64)
}
