//! How the consumers of one run share their partitions.

use batchling::consumer::{Assignor, GroupProtocol};
use fastrand::Rng;

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// One consumer keeps its offsets in the group, and does not join it.
    Alone,
    Classic(Assignor),
    /// Eager and cooperative members in one group, which changes its assignor as they come and go.
    Mixed,
    ConsumerProtocol,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub sharing: Sharing,
    /// Members may have instance ids.
    pub has_static_members: bool,
    /// The brokers are as old as Kafka 2.1.
    pub is_old: bool,
    /// Members come and go, but nothing fails. So no record may be repeated.
    pub is_clean: bool,
}

impl Setup {
    pub fn draw(random: &mut Rng) -> Self {
        use Sharing::*;
        let [range, round_robin, sticky] =
            [Assignor::Range, Assignor::RoundRobin, Assignor::CooperativeSticky].map(Classic);
        let sharing = random
            .choice([Alone, Alone, range, round_robin, sticky, Mixed, ConsumerProtocol, ConsumerProtocol])
            .unwrap();
        let (is_group, is_old) = (sharing != Alone, random.u8(..6) == 0);
        Self {
            sharing,
            has_static_members: is_group && !is_old && random.u8(..3) == 0,
            is_old,
            is_clean: is_group && random.u8(..4) == 0,
        }
    }

    pub fn is_group(self) -> bool {
        self.sharing != Sharing::Alone
    }

    pub fn apply(self, cluster: &Cluster) {
        use ApiKey::*;
        let caps = [
            (JoinGroup, 3),
            (SyncGroup, 2),
            (Heartbeat, 2),
            (OffsetCommit, 6),
            (OffsetFetch, 5),
            (Metadata, 7),
            (Fetch, 10),
        ];
        for (api, version) in caps.into_iter().chain([(ConsumerGroupHeartbeat, -1)]).filter(|_| self.is_old) {
            cluster.cap_version(api, version);
        }
    }

    /// No two members that run at one time have the same `seat`.
    pub fn subscription(self, random: &mut Rng, seat: usize, is_device: bool) -> Subscription {
        let has_pattern = !is_device && random.u8(..4) == 0;
        let topics = if has_pattern { Subscription::matching(|name| name == "t") } else { Subscription::new("t") };
        let base = topics.commit_interval(ms(random.u64(1..3000))).session_timeout(ms(6000));
        let mut member = base.clone().group("g").max_poll_interval(ms(20_000));
        if self.has_static_members && random.u8(..4) > 0 {
            member = member.instance_id(format!("seat-{seat}"));
        }
        match self.sharing {
            Sharing::Alone => base.commit_as("g"),
            Sharing::Classic(assignor) => member.assignors(&[assignor]),
            Sharing::Mixed if random.bool() => member.assignors(&[Assignor::CooperativeSticky]),
            Sharing::Mixed => member,
            Sharing::ConsumerProtocol => member.group_protocol(GroupProtocol::Consumer),
        }
    }
}
