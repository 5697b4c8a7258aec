//! What goes wrong with the network and the cluster.

use crate::{
    dice::Dice,
    run::Run,
    setup::{MAX_PARTITIONS, TOPICS},
};
use batchling_testkit::{ApiKey, Fault, Outage, ResponseError, StoredRecord};
use std::time::Duration;

const RETRIABLE: &[ResponseError] = &[
    ResponseError::CorruptMessage,
    ResponseError::UnknownTopicOrPartition,
    ResponseError::NotLeaderOrFollower,
    ResponseError::RequestTimedOut,
    ResponseError::NotEnoughReplicas,
    ResponseError::KafkaStorageError,
];
const RETRIABLE_AFTER_APPEND: &[ResponseError] = &[
    ResponseError::NotLeaderOrFollower,
    ResponseError::RequestTimedOut,
    ResponseError::NotEnoughReplicasAfterAppend,
    ResponseError::KafkaStorageError,
];
const REFUSALS: &[ResponseError] = &[
    ResponseError::UnknownServerError,
    ResponseError::InvalidRecord,
    ResponseError::TopicAuthorizationFailed,
    ResponseError::InvalidProducerEpoch,
    ResponseError::RecordListTooLarge,
    ResponseError::OutOfOrderSequenceNumber,
    ResponseError::UnknownProducerId,
];

/// What the faults have done that the audit must allow for.
#[derive(Default)]
pub struct Damage {
    /// The logs of deleted topics.
    pub old_logs: Vec<(usize, Vec<StoredRecord>)>,
    /// Each topic's partitions now: zero while it does not exist.
    pub partitions: Vec<i32>,
    /// Every count of partitions that each topic has had.
    pub counts: Vec<Vec<i32>>,
    /// The cluster has forgotten producers when none could expect it to.
    pub amnesia: bool,
    /// A broker has refused a batch that it might have taken.
    pub refusals: bool,
    pub faults: u64,
    moves: usize,
}

impl Run {
    /// Gives `topic` this many partitions, making it if need be.
    pub fn grow_topic(&mut self, topic: usize, count: i32) {
        match self.damage.partitions[topic] {
            0 => self.cluster.create_topic(TOPICS[topic], count),
            before => self.cluster.add_partitions(TOPICS[topic], count - before),
        }
        self.damage.partitions[topic] = count;
        self.damage.counts[topic].push(count);
    }

    pub fn disturb(&mut self, dice: &mut Dice) {
        self.damage.faults += 1;
        let what = match dice.below(if self.app.setup.lossless { 3 } else { 4 }) {
            0 => self.disturb_network(dice),
            1 => self.disturb_requests(dice),
            2 => self.disturb_cluster(dice),
            _ => self.do_harm(dice),
        };
        self.app.note(format_args!("FAULT {what}"));
    }

    /// Ends every fault. Connections that have died silently stay dead.
    pub fn heal(&mut self) {
        self.app.note(format_args!("HEAL"));
        self.simulation.go_online();
        self.cluster.clear_faults();
        self.cluster.set_stale_metadata(false);
        self.cluster.set_throttle(Duration::ZERO);
        (1..=self.app.setup.brokers).for_each(|broker| self.cluster.start_broker(broker));
        for (topic, &count) in TOPICS.iter().zip(&self.damage.partitions) {
            for partition in (0..count).filter(|&partition| self.cluster.leader(topic, partition).is_none()) {
                self.cluster.set_leader(topic, partition, 1);
            }
        }
    }

    fn any_broker(&self, dice: &mut Dice) -> i32 {
        1 + dice.below(self.app.setup.brokers as usize) as i32
    }

    fn disturb_network(&mut self, dice: &mut Dice) -> String {
        let (network, bytes) = (&self.simulation, dice.scaled(0, 2000));
        let outage = dice.pick(&[Outage::Unreachable, Outage::Refused, Outage::NameNotResolved, Outage::BlackHole]);
        let address = self.cluster.address(self.any_broker(dice));
        let (what, ()) = match dice.below(9) {
            0 => ("cut".into(), network.cut_connections()),
            1 => ("half-open".into(), network.half_open_connections()),
            2 | 3 => (format!("cut after sending {bytes}"), network.cut_after_sending(bytes)),
            4 | 5 => (format!("cut after receiving {bytes}"), network.cut_after_receiving(bytes)),
            6 => (format!("stall after {bytes}"), network.stall_after_sending(bytes)),
            7 => (format!("{outage:?} at {address}"), network.set_outage(&address, outage)),
            _ => (format!("{outage:?} everywhere"), network.set_outage_everywhere(outage)),
        };
        what
    }

    fn disturb_requests(&mut self, dice: &mut Dice) -> String {
        let rude = [Fault::disconnect(), Fault::hang(), Fault::delay(dice.millis(1, 40_000))];
        let fault = match dice.below(8) {
            0 | 1 => Fault::error(dice.pick(RETRIABLE)),
            2 => Fault::error(dice.pick(RETRIABLE_AFTER_APPEND)).after_append(),
            3 => dice.pick(&rude),
            4 | 5 => dice.pick(&rude).after_append(),
            6 => dice.pick(&rude).on(dice.pick(&[ApiKey::Metadata, ApiKey::ApiVersions, ApiKey::InitProducerId])),
            _ => dice.pick(&[
                Fault::error(ResponseError::LeaderNotAvailable).on(ApiKey::Metadata),
                Fault::error(ResponseError::CoordinatorLoadInProgress).on(ApiKey::InitProducerId),
            ]),
        };
        self.inject(fault, dice)
    }

    fn disturb_cluster(&mut self, dice: &mut Dice) -> String {
        let (broker, topic) = (self.any_broker(dice), dice.below(self.app.setup.topics));
        let (cluster, name, count) = (self.cluster.clone(), TOPICS[topic], self.damage.partitions[topic]);
        let (what, ()) = match dice.below(9) {
            0 => (format!("stop broker {broker}"), cluster.stop_broker(broker)),
            1 => {
                let moved = if dice.one_in(2) { broker..=broker } else { 1..=self.app.setup.brokers };
                (format!("move brokers {moved:?}"), moved.for_each(|broker| self.move_broker(broker)))
            }
            2 => ("stale metadata".into(), cluster.set_stale_metadata(true)),
            3 => ("throttle".into(), cluster.set_throttle(dice.millis(1, 5000))),
            4 if count < MAX_PARTITIONS => (format!("grow {name}"), self.grow_topic(topic, count + 1)),
            _ if count == 0 => (format!("create {name}"), self.grow_topic(topic, 1 + dice.below(4) as i32)),
            _ => {
                let (partition, leader) = (dice.below(count as usize) as i32, (!dice.one_in(4)).then_some(broker));
                (format!("{name}-{partition} led by {leader:?}"), cluster.set_leader(name, partition, leader))
            }
        };
        what
    }

    /// Faults that may rightly cost records.
    fn do_harm(&mut self, dice: &mut Dice) -> String {
        let topic = dice.below(self.app.setup.topics);
        match dice.below(8) {
            0 => {
                self.damage.amnesia = true;
                self.cluster.forget_producers();
                "forget producers".into()
            }
            1 | 2 if self.damage.partitions[topic] > 0 => {
                self.damage.old_logs.push((topic, self.cluster.records(TOPICS[topic])));
                self.cluster.delete_topic(TOPICS[topic]);
                self.damage.partitions[topic] = 0;
                if dice.one_in(2) {
                    self.grow_topic(topic, 1 + dice.below(4) as i32);
                }
                format!("delete {}, now with {} partitions", TOPICS[topic], self.damage.partitions[topic])
            }
            kind => {
                self.damage.refusals = true;
                let fault = match kind {
                    3 => Fault::error(ResponseError::UnknownServerError).after_append(),
                    4 => dice.pick(&[
                        Fault::error(ResponseError::TopicAuthorizationFailed).on(ApiKey::Metadata),
                        Fault::error(ResponseError::UnknownTopicOrPartition).on(ApiKey::Metadata),
                        Fault::error(ResponseError::ClusterAuthorizationFailed).on(ApiKey::InitProducerId),
                    ]),
                    _ => Fault::error(dice.pick(REFUSALS)),
                };
                self.inject(fault, dice)
            }
        }
    }

    fn inject(&mut self, fault: Fault, dice: &mut Dice) -> String {
        let fault = fault.times(dice.scaled(1, 8));
        let fault = if dice.one_in(3) { fault.broker(self.any_broker(dice)) } else { fault };
        let what = format!("{fault:?}");
        self.cluster.inject(fault);
        what
    }

    fn move_broker(&mut self, broker: i32) {
        self.damage.moves += 1;
        self.cluster.move_broker(broker, &format!("moved-{}.test:9093", self.damage.moves));
    }
}
