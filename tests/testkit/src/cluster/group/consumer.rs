//! A group's members under the consumer protocol (KIP-848), with Kafka's default timeouts.

use super::{Sender, millis};
use kafka_protocol::{
    ResponseError,
    messages::{
        ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
        consumer_group_heartbeat_response::{Assignment, TopicPartitions},
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, SystemTime},
};
use uuid::Uuid;

const HEARTBEAT_INTERVAL_MS: i32 = 5000;
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const LEAVE_FOR_NOW: i32 = -2;

/// The id and the number of partitions of each topic.
pub(crate) type Catalog = BTreeMap<String, (Uuid, i32)>;
type Partitions = BTreeSet<(Uuid, i32)>;

#[derive(Default)]
pub(crate) struct ConsumerGroup {
    pub epoch: i32,
    members: Vec<Member>,
    /// The topics that the members read, as they were when the targets were set.
    catalog: Catalog,
    has_changed: bool,
}

struct Member {
    id: String,
    instance_id: Option<String>,
    topics: BTreeSet<String>,
    epoch: i32,
    previous_epoch: i32,
    target: Partitions,
    assigned: Partitions,
    /// The member has been told to give these up, and has until `revoke_by` to say that it has.
    revoking: Partitions,
    revoke_by: SystemTime,
    rebalance_timeout: Duration,
    last_seen: SystemTime,
}

impl ConsumerGroup {
    /// Each member's id, and the topic and number of each of its partitions.
    pub fn assignments(&self) -> impl Iterator<Item = (&String, Vec<(&String, i32)>)> {
        let named = |&(id, index): &(Uuid, i32)| Some((self.catalog.iter().find(|(_, topic)| topic.0 == id)?.0, index));
        self.members.iter().map(move |member| (&member.id, member.assigned.iter().filter_map(named).collect()))
    }

    /// Drops the members that have gone silent, or have kept a partition for too long.
    pub fn advance(&mut self, now: SystemTime) {
        let is_gone =
            |it: &mut Member| it.last_seen + SESSION_TIMEOUT <= now || !it.revoking.is_empty() && it.revoke_by <= now;
        self.has_changed |= self.members.extract_if(.., is_gone).count() > 0;
    }

    /// `id` is the member's, or a new one if it has none.
    pub fn heartbeat(
        &mut self,
        id: &str,
        request: &ConsumerGroupHeartbeatRequest,
        catalog: Catalog,
        now: SystemTime,
    ) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        let response = ConsumerGroupHeartbeatResponse::default().with_member_id(Some(id.to_owned().into()));
        let owned = request.topic_partitions.as_ref().map(|topics| {
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index))).collect()
        });
        let has_details =
            request.rebalance_timeout_ms >= 0 && request.subscribed_topic_names.is_some() && owned.is_some();
        if request.server_assignor.as_deref().is_some_and(|name| !["uniform", "range"].contains(&name)) {
            return Err(ResponseError::UnsupportedAssignor);
        }
        let index = match request.member_epoch {
            JOIN if has_details && owned == Some(Partitions::new()) => {
                self.join(id, request.instance_id.as_deref(), now)?
            }
            JOIN => return Err(ResponseError::InvalidRequest),
            _ => self.find(id, request.instance_id.as_deref())?,
        };
        let member = &mut self.members[index];
        member.last_seen = now;
        // The reply that gave the present epoch may have been lost.
        let may_be_behind = owned.as_ref().is_some_and(|owned: &Partitions| owned.is_subset(&member.assigned));
        match request.member_epoch {
            LEAVE_FOR_NOW if member.instance_id.is_some() => {
                (member.epoch, member.revoking) = (LEAVE_FOR_NOW, Partitions::new());
                return Ok(response.with_member_epoch(LEAVE_FOR_NOW));
            }
            LEAVE => {
                self.members.remove(index);
                self.has_changed = true;
                return Ok(response.with_member_epoch(LEAVE));
            }
            epoch
                if epoch == member.epoch || epoch == member.previous_epoch && epoch < member.epoch && may_be_behind => {
            }
            _ => return Err(ResponseError::FencedMemberEpoch),
        }
        if request.rebalance_timeout_ms >= 0 {
            member.rebalance_timeout = millis(request.rebalance_timeout_ms);
        }
        if let Some(names) = &request.subscribed_topic_names {
            let topics = BTreeSet::from_iter(names.iter().map(|name| name.to_string()));
            self.has_changed |= mem::replace(&mut member.topics, topics) != member.topics;
        }
        self.set_targets(catalog);
        let before = self.members[index].assigned.clone();
        self.reconcile(index, owned, now);
        let member = &self.members[index];
        let assignment = (has_details || member.assigned != before).then(|| by_topic(&member.assigned));
        Ok(response
            .with_member_epoch(member.epoch)
            .with_heartbeat_interval_ms(HEARTBEAT_INTERVAL_MS)
            .with_assignment(assignment))
    }

    pub fn check_commit(&self, sender: Sender<'_>) -> Result<(), ResponseError> {
        let member = &self.members[self.find(sender.member_id, None)?];
        if member.epoch == sender.generation { Ok(()) } else { Err(ResponseError::StaleMemberEpoch) }
    }

    pub fn member_ids(&self) -> impl Iterator<Item = &String> {
        self.members.iter().map(|member| &member.id)
    }

    fn find(&self, id: &str, instance_id: Option<&str>) -> Result<usize, ResponseError> {
        let is_it =
            |it: &Member| if instance_id.is_some() { it.instance_id.as_deref() == instance_id } else { it.id == id };
        let index = self.members.iter().position(is_it).ok_or(ResponseError::UnknownMemberId)?;
        if self.members[index].id == id { Ok(index) } else { Err(ResponseError::FencedInstanceId) }
    }

    /// Adds a member, or has it take the place that a static member has left.
    fn join(&mut self, id: &str, instance_id: Option<&str>, now: SystemTime) -> Result<usize, ResponseError> {
        let same_instance = |member: &Member| instance_id.is_some() && member.instance_id.as_deref() == instance_id;
        if let Some(index) = self.members.iter().position(same_instance) {
            let member = &mut self.members[index];
            if member.epoch != LEAVE_FOR_NOW {
                return Err(ResponseError::UnreleasedInstanceId);
            }
            (member.id, member.epoch) = (id.into(), JOIN);
            return Ok(index);
        }
        self.find(id, None).or_else(|_| {
            self.members.push(Member {
                id: id.into(),
                instance_id: instance_id.map(String::from),
                topics: BTreeSet::new(),
                epoch: JOIN,
                previous_epoch: JOIN,
                target: Partitions::new(),
                assigned: Partitions::new(),
                revoking: Partitions::new(),
                revoke_by: now,
                rebalance_timeout: Duration::ZERO,
                last_seen: now,
            });
            self.has_changed = true;
            Ok(self.members.len() - 1)
        })
    }

    /// Starts a new epoch if the members or their topics have changed. A partition moves only to even the load.
    fn set_targets(&mut self, mut catalog: Catalog) {
        catalog.retain(|name, _| self.members.iter().any(|member| member.topics.contains(name)));
        if !mem::take(&mut self.has_changed) && catalog == self.catalog {
            return;
        }
        let all = catalog.iter().flat_map(|(name, &(id, count))| (0..count).map(move |index| ((id, index), name)));
        let all = BTreeMap::from_iter(all);
        for Member { target, topics, .. } in &mut self.members {
            target.retain(|partition| all.get(partition).is_some_and(|&name| topics.contains(name)));
        }
        while all.iter().filter(|&(&partition, name)| self.place(partition, name)).count() > 0 {}
        self.epoch += 1;
        self.catalog = catalog;
    }

    /// Gives a partition to the reader that has the fewest, if it has no owner or a busier one. Gives whether it did.
    fn place(&mut self, partition: (Uuid, i32), topic: &str) -> bool {
        let load = |index: &usize| self.members[*index].target.len();
        let readers = (0..self.members.len()).filter(|&index| self.members[index].topics.contains(topic));
        let Some(least) = readers.min_by_key(load) else { return false };
        match self.members.iter().position(|member| member.target.contains(&partition)) {
            Some(owner) if load(&owner) <= load(&least) + 1 => return false,
            Some(owner) => _ = self.members[owner].target.remove(&partition),
            None => {}
        }
        self.members[least].target.insert(partition)
    }

    /// Moves a member towards its target. It gets the group's epoch only once it has given up all that it must.
    fn reconcile(&mut self, index: usize, owned: Option<Partitions>, now: SystemTime) {
        let others = self.members.iter().enumerate().filter(|&(other, _)| other != index);
        let taken = Partitions::from_iter(others.flat_map(|(_, other)| other.assigned.union(&other.revoking).copied()));
        let member = &mut self.members[index];
        if !member.revoking.is_empty() && !owned.is_some_and(|owned| owned.is_disjoint(&member.revoking)) {
            return;
        }
        member.revoking = &member.assigned - &member.target;
        if member.epoch == JOIN {
            // A static member that has restarted has nothing to give up.
            member.revoking.clear();
        }
        if member.revoking.is_empty() {
            member.assigned = &member.target - &taken;
            if member.epoch != self.epoch {
                member.previous_epoch = mem::replace(&mut member.epoch, self.epoch);
            }
        } else {
            member.assigned = &member.assigned & &member.target;
            member.revoke_by = now + member.rebalance_timeout;
        }
    }
}

fn by_topic(partitions: &Partitions) -> Assignment {
    let mut topics = BTreeMap::<Uuid, Vec<i32>>::new();
    partitions.iter().for_each(|&(topic, index)| topics.entry(topic).or_default().push(index));
    let topics = topics.into_iter().map(|(id, it)| TopicPartitions::default().with_topic_id(id).with_partitions(it));
    Assignment::default().with_topic_partitions(topics.collect())
}
