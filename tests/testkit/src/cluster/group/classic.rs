//! A group's members under the classic protocol.

use super::{Sender, millis};
use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, join_group_response::JoinGroupResponseMember},
};
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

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
pub(crate) struct ClassicGroup {
    phase: Phase,
    pub generation: i32,
    protocol: String,
    /// The first is the leader.
    members: Vec<Member>,
    /// The id that the leader had in this generation's join. A static leader that restarts is thus not asked to assign.
    leader_id: String,
    /// Ids that have been given out and have yet to join, and when each lapses. A rebalance waits for them.
    pending: BTreeMap<String, SystemTime>,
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

    fn instance_id(&self) -> Option<&str> {
        self.request.group_instance_id.as_deref()
    }

    fn offers(&self) -> impl Iterator<Item = &str> {
        self.request.protocols.iter().map(|offer| &*offer.name)
    }

    fn subscription(&self, protocol: &str) -> Option<Bytes> {
        self.request.protocols.iter().find(|offer| &*offer.name == protocol).map(|offer| offer.metadata.clone())
    }
}

impl ClassicGroup {
    /// Each member's id and assignment.
    pub fn assignments(&self) -> impl Iterator<Item = (&String, &Bytes)> {
        self.members.iter().map(|member| (&member.id, &member.assignment))
    }

    /// Drops the members that have gone silent, and ends a join that is over.
    pub fn advance(&mut self, now: SystemTime) {
        self.pending.retain(|_, lapses_at| *lapses_at > now);
        if self.members.extract_if(.., |member| !member.has_rejoined && member.expires_at() <= now).count() > 0 {
            self.begin_rebalance(now);
        }
        let Phase::Joining(deadline) = self.phase else { return };
        if deadline <= now || self.pending.is_empty() && self.members.iter().all(|member| member.has_rejoined) {
            self.end_join(now);
        }
    }

    /// Expects a join under `id`, as from JoinGroup 4.
    pub fn expect(&mut self, id: &str, request: &JoinGroupRequest, now: SystemTime) {
        self.pending.insert(id.into(), now + millis(request.session_timeout_ms));
    }

    pub fn join(&mut self, id: &str, request: &JoinGroupRequest, now: SystemTime) -> Result<(), ResponseError> {
        let (instance_id, is_first) = (request.group_instance_id.as_deref(), request.member_id.is_empty());
        let index = if is_first {
            self.members.iter().position(|member| instance_id.is_some() && member.instance_id() == instance_id)
        } else if self.pending.remove(id).is_some() {
            None
        } else {
            Some(self.find(id, instance_id)?)
        };
        let mut member = Member {
            id: id.into(),
            request: request.clone(),
            has_rejoined: false,
            last_seen: now,
            assignment: Bytes::new(),
        };
        if !member.offers().any(|name| self.is_offered_by_all(name)) {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        let changes_nothing = index.is_some_and(|index| {
            let is_same = self.members[index].request.protocols == request.protocols;
            match self.phase {
                Phase::Stable if is_first => member.subscription(&self.protocol).is_some(),
                Phase::Stable => is_same && index > 0,
                Phase::Syncing => is_same && !is_first,
                Phase::Joining(_) => false,
            }
        });
        member.has_rejoined = !changes_nothing;
        match index {
            Some(index) => {
                self.members[index] = Member { assignment: self.members[index].assignment.clone(), ..member }
            }
            None => self.members.push(member),
        }
        if !changes_nothing {
            self.begin_rebalance(now);
            self.advance(now);
        }
        Ok(())
    }

    pub fn joined(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        now: SystemTime,
    ) -> Result<Progress<JoinGroupResponse>, ResponseError> {
        if self.seen(Sender { member_id: id, instance_id, generation: self.generation }, now)?.has_rejoined {
            return Ok(Progress::Waiting(self.next_deadline()));
        }
        let members = self.members.iter().filter(|_| self.leader_id == id).map(|member| {
            JoinGroupResponseMember::default()
                .with_member_id(member.id.clone().into())
                .with_group_instance_id(member.request.group_instance_id.clone())
                .with_metadata(member.subscription(&self.protocol).unwrap_or_default())
        });
        let response = JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_name(Some(self.protocol.clone().into()))
            .with_leader(self.leader_id.clone().into())
            .with_member_id(id.to_owned().into())
            .with_members(members.collect());
        Ok(Progress::Done(response))
    }

    pub fn sync(&mut self, request: &SyncGroupRequest, now: SystemTime) -> Result<Progress<Bytes>, ResponseError> {
        let instance_id = request.group_instance_id.as_deref();
        let sender = Sender { member_id: &request.member_id, instance_id, generation: request.generation_id };
        self.heartbeat(sender, now)?;
        if self.phase == Phase::Syncing && self.leader_id == sender.member_id {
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
        Ok(Progress::Done(self.seen(sender, now)?.assignment.clone()))
    }

    pub fn heartbeat(&mut self, sender: Sender<'_>, now: SystemTime) -> Result<(), ResponseError> {
        self.seen(sender, now)?;
        if matches!(self.phase, Phase::Joining(_)) { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub fn leave(&mut self, id: &str, now: SystemTime) -> Result<(), ResponseError> {
        if self.pending.remove(id).is_none() {
            self.members.remove(self.find(id, None)?);
            self.begin_rebalance(now);
        }
        self.advance(now);
        Ok(())
    }

    pub fn check_commit(&mut self, sender: Sender<'_>, now: SystemTime) -> Result<(), ResponseError> {
        if sender.generation >= 0 || !self.members.is_empty() {
            self.seen(sender, now)?;
        }
        if self.phase == Phase::Syncing { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub fn member_ids(&self) -> impl Iterator<Item = &String> {
        self.members.iter().map(|member| &member.id)
    }

    fn find(&self, id: &str, instance_id: Option<&str>) -> Result<usize, ResponseError> {
        let is_it =
            |member: &Member| if instance_id.is_some() { member.instance_id() == instance_id } else { member.id == id };
        let index = self.members.iter().position(is_it).ok_or(ResponseError::UnknownMemberId)?;
        if self.members[index].id == id { Ok(index) } else { Err(ResponseError::FencedInstanceId) }
    }

    fn seen(&mut self, sender: Sender<'_>, now: SystemTime) -> Result<&Member, ResponseError> {
        let index = self.find(sender.member_id, sender.instance_id)?;
        if sender.generation != self.generation {
            return Err(ResponseError::IllegalGeneration);
        }
        self.members[index].last_seen = now;
        Ok(&self.members[index])
    }

    fn is_offered_by_all(&self, protocol: &str) -> bool {
        self.members.iter().all(|member| member.subscription(protocol).is_some())
    }

    fn begin_rebalance(&mut self, now: SystemTime) {
        if !matches!(self.phase, Phase::Joining(_)) {
            self.phase = self.joining_from(now);
        }
    }

    fn joining_from(&self, now: SystemTime) -> Phase {
        let longest = self.members.iter().map(|member| member.request.rebalance_timeout_ms).max();
        Phase::Joining(now + millis(longest.unwrap_or(0)))
    }

    /// Starts the next generation. A static member that has not rejoined stays in it, but cannot lead it.
    fn end_join(&mut self, now: SystemTime) {
        self.members.retain(|member| member.has_rejoined || member.instance_id().is_some());
        self.members.sort_by_key(|member| !member.has_rejoined);
        if self.members.first().is_some_and(|leader| !leader.has_rejoined) {
            self.phase = self.joining_from(now);
            return;
        }
        for member in self.members.iter_mut().filter(|member| member.has_rejoined) {
            (member.has_rejoined, member.last_seen) = (false, now);
        }
        self.generation += 1;
        self.phase = Phase::Stable;
        let Some(leader) = self.members.first() else { return };
        // Each member votes for the first of its protocols that all the others offer too.
        let votes =
            Vec::from_iter(self.members.iter().flat_map(|it| it.offers().find(|name| self.is_offered_by_all(name))));
        let winner = votes.iter().min_by_key(|&name| Reverse(votes.iter().filter(|&vote| vote == name).count()));
        (self.protocol, self.leader_id) = (winner.copied().unwrap_or_default().into(), leader.id.clone());
        self.phase = Phase::Syncing;
    }

    fn next_deadline(&self) -> SystemTime {
        let expiries = self.members.iter().filter(|member| !member.has_rejoined).map(Member::expires_at);
        let end_of_join = if let Phase::Joining(deadline) = self.phase { Some(deadline) } else { None };
        expiries.chain(self.pending.values().copied()).chain(end_of_join).min().expect("somebody is waited for")
    }
}
