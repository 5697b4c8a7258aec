//! A partition as one broker has it.

use super::{partition::Partition, state::State};
use kafka_protocol::ResponseError;

const MAX_REPLICAS: i32 = 3;

/// The brokers that hold a partition with this leader.
pub(crate) fn replicas(leader: Option<i32>, brokers: i32) -> impl Iterator<Item = i32> {
    let first = leader.unwrap_or(1) - 1;
    (first..first + brokers.min(MAX_REPLICAS)).map(move |turn| turn % brokers + 1)
}

pub(crate) struct Replica<'a> {
    pub log: &'a Partition,
    /// The broker takes itself for the leader.
    pub is_leader: bool,
    /// The leader epoch that the broker knows of.
    pub epoch: i32,
    end_offset: i64,
}

impl<'a> Replica<'a> {
    /// The copy that `broker` has, for a client that believes the leader epoch to be `client_epoch`.
    pub fn find(
        state: &'a State,
        broker: i32,
        (topic, index): (&str, i32),
        client_epoch: i32,
    ) -> Result<Self, ResponseError> {
        let log = state.topics.get(topic).and_then(|topic| topic.partitions.get(index as usize));
        let log = log.ok_or(ResponseError::UnknownTopicOrPartition)?;
        let replica = match log.former_leader.filter(|former| former.broker == broker) {
            Some(former) => Self { log, is_leader: true, epoch: former.epoch, end_offset: former.end_offset },
            None if log.leader.is_some() && replicas(log.leader, state.brokers.len() as i32).any(|id| id == broker) => {
                Self { log, is_leader: log.leader == Some(broker), epoch: log.epochs.current(), end_offset: i64::MAX }
            }
            None => return Err(ResponseError::NotLeaderOrFollower),
        };
        match client_epoch {
            0.. if client_epoch < replica.epoch => Err(ResponseError::FencedLeaderEpoch),
            0.. if client_epoch > replica.epoch => Err(ResponseError::UnknownLeaderEpoch),
            _ => Ok(replica),
        }
    }

    pub fn led(self) -> Result<Self, ResponseError> {
        self.is_leader.then_some(self).ok_or(ResponseError::NotLeaderOrFollower)
    }

    /// The offset after the last record that a consumer may see.
    pub fn visible_end(&self, read_committed: bool) -> i64 {
        self.log.visible_end(read_committed).min(self.end_offset)
    }

    /// The last epoch that is not above `epoch`, and the offset at which it ends.
    pub fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        if epoch == self.epoch {
            return Some((epoch, self.visible_end(false)));
        }
        self.log.epochs.end_of_former(epoch).filter(|_| (0..self.epoch).contains(&epoch))
    }
}
