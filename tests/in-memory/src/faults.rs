//! What goes wrong with the network and the cluster.

use crate::{
    dice::Dice,
    link::Link,
    refusals::Scope,
    run::Run,
    setup::{MAX_PARTITIONS, Setup, TOPICS},
};
use batchling::{Cause, ErrorCode, SaslFailure};
use batchling_testkit::{ApiKey, Fault, Foreign, Outage, ResponseError, StoredRecord};
use std::time::Duration;

const RETRIABLE: &[ResponseError] = &[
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
    ResponseError::InvalidTopicException,
    ResponseError::TopicAuthorizationFailed,
    ResponseError::PolicyViolation,
    ResponseError::UnsupportedCompressionType,
];
/// Answers that blame a producer or a batch which is not at fault.
const LIES: &[ResponseError] =
    &[ResponseError::InvalidRecord, ResponseError::RecordListTooLarge, ResponseError::InvalidProducerEpoch];

/// Too short to hold an id, so no record of the application has it.
const FOREIGN_VALUE: &[u8] = b"x";

/// The application's records that one topic stored. A topic that is made again has a new log.
#[derive(Clone)]
pub struct Log {
    pub topic: usize,
    pub records: Vec<StoredRecord>,
    /// For each partition, the offsets at which it forgot a producer.
    pub forgettings: Vec<Vec<i64>>,
}

/// What the faults have done that the audit must allow for.
#[derive(Default)]
pub struct Damage {
    /// The logs of deleted topics.
    pub old_logs: Vec<Log>,
    /// Every count of partitions that each topic may have had.
    pub counts: Vec<Vec<i32>>,
    /// Whether each topic has ever been compacted.
    pub compacted: Vec<bool>,
    /// The cluster has forgotten producers when none could expect it to.
    pub amnesia: bool,
    /// A broker may have given one of the [`LIES`].
    pub lies: bool,
    /// The records from this place on were never given whole to the network.
    pub unsent_from: Option<usize>,
    pub faults: u64,
    moves: usize,
}

impl Damage {
    pub fn new(setup: &Setup) -> Self {
        let compacted = (0..setup.topics).map(|topic| topic == 0 && setup.bad_one_in.is_some()).collect();
        Self { counts: vec![Vec::new(); setup.topics], compacted, ..Self::default() }
    }
}

fn cause_of(error: ResponseError) -> Cause {
    Cause::Broker(ErrorCode(error.code()))
}

impl Run {
    /// Zero while the topic does not exist.
    pub fn partitions(&self, topic: usize) -> i32 {
        self.cluster.partitions(TOPICS[topic]).unwrap_or(0)
    }

    /// Gives `topic` this many partitions, making it if need be.
    pub fn grow_topic(&mut self, topic: usize, count: i32) {
        match self.partitions(topic) {
            0 => self.cluster.create_topic(TOPICS[topic], count),
            before => self.cluster.add_partitions(TOPICS[topic], count - before),
        }
        self.cluster.set_compacted(TOPICS[topic], self.damage.compacted[topic]);
        self.damage.counts[topic].push(count);
    }

    pub fn note_missing(&mut self, topic: usize) {
        self.note_refusal(Scope::Topic(topic), cause_of(ResponseError::UnknownTopicOrPartition));
        self.damage.counts[topic].extend(self.app.setup.auto_create);
    }

    pub fn log(&self, topic: usize) -> Log {
        let mut records = self.cluster.records(TOPICS[topic]);
        records.retain(|record| record.value.as_deref() != Some(FOREIGN_VALUE));
        Log { topic, records, forgettings: self.forgettings(topic) }
    }

    /// A topic that is made again has forgotten every producer at its start.
    pub fn forgettings(&self, topic: usize) -> Vec<Vec<i64>> {
        let at_start = self.was_deleted(topic).then_some(0);
        let since = |index| self.cluster.producers_forgotten_at(TOPICS[topic], index);
        (0..self.partitions(topic)).map(|index| at_start.into_iter().chain(since(index)).collect()).collect()
    }

    pub fn was_deleted(&self, topic: usize) -> bool {
        self.damage.old_logs.iter().any(|log| log.topic == topic)
    }

    pub fn forget_producers(&mut self) {
        self.damage.amnesia = true;
        self.cluster.forget_producers();
    }

    pub fn compact(&mut self, topic: usize) {
        self.damage.compacted[topic] = true;
        self.cluster.set_compacted(TOPICS[topic], true);
    }

    /// Takes up offsets in the first partition, as another producer would.
    pub fn append_foreign(&self) {
        self.cluster.append(TOPICS[0], 0, Foreign::of([FOREIGN_VALUE; 8]));
    }

    pub fn refuse_topic(&self, topic: usize, writes_only: bool) -> String {
        let name = TOPICS[topic];
        self.note_refusal(Scope::Topic(topic), cause_of(ResponseError::TopicAuthorizationFailed));
        let (what, ()) = match writes_only {
            true => (format!("deny writes to {name}"), self.cluster.deny_writes(name)),
            false => (format!("deny describing {name}"), self.cluster.deny_describes(name)),
        };
        what
    }

    pub fn disturb(&mut self, dice: &mut Dice) {
        self.damage.faults += 1;
        let what = match dice.below(if self.app.setup.harsh { 4 } else { 3 }) {
            0 => self.disturb_network(dice),
            1 => self.disturb_requests(dice),
            2 => self.disturb_cluster(dice),
            _ => self.do_harm(dice),
        };
        self.app.note(format_args!("FAULT {what}"));
        self.disturb_searches(&mut dice.aside());
    }

    /// Now and then, hinders a producer that looks for a batch in a log.
    fn disturb_searches(&mut self, dice: &mut Dice) {
        let (topic, api) = (dice.below(self.app.setup.topics), dice.pick(&[ApiKey::Fetch, ApiKey::ListOffsets]));
        let fault = match dice.below(20) {
            0 => Fault::error(dice.pick(RETRIABLE)),
            1 => Fault::error(ResponseError::TopicAuthorizationFailed),
            2 => Fault::disconnect(),
            3 => Fault::hang(),
            4 if self.partitions(topic) > 0 => {
                let Some(record) = self.cluster.records(TOPICS[topic]).pop() else { return };
                self.cluster.delete_records_before(TOPICS[topic], record.partition, record.offset + 1);
                return self.app.note(format_args!("FAULT retention empties {}-{}", TOPICS[topic], record.partition));
            }
            _ => return,
        };
        let what = self.inject(fault.on(api), dice);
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
        self.cluster.set_quota(None);
        self.cluster.set_logins_refused(false);
        self.simulation.set_uplink(self.app.setup.link.speed);
        for (topic, name) in TOPICS.into_iter().enumerate().take(self.app.setup.topics) {
            self.cluster.allow(name);
            if self.partitions(topic) == 0 {
                self.grow_topic(topic, 1 + self.damage.faults as i32 % 4);
            }
            for partition in (0..self.partitions(topic)).filter(|&index| self.cluster.leader(name, index).is_none()) {
                self.cluster.set_leader(name, partition, 1);
            }
        }
        self.app.refusals.borrow_mut().end_all(self.simulation.elapsed());
    }

    fn any_broker(&self, dice: &mut Dice) -> i32 {
        1 + dice.below(self.app.setup.brokers as usize) as i32
    }

    fn disturb_network(&mut self, dice: &mut Dice) -> String {
        let (network, bytes) = (&self.simulation, dice.scaled(0, 2000));
        let outage = dice.pick(&[Outage::Unreachable, Outage::Refused, Outage::NameNotResolved, Outage::BlackHole]);
        let address = self.cluster.address(self.any_broker(dice));
        let speed = Link::random_speed(self.app.setup.max_value, dice);
        let (what, ()) = match dice.below(10) {
            9 => (format!("uplink of {speed} B/s"), network.set_uplink(speed)),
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
            // An older broker says this of a null key too, so a producer may believe it if it is repeated.
            0 if self.app.setup.produce_version >= 8 && dice.one_in(3) => Fault::error(ResponseError::CorruptMessage),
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
        let (cluster, name, count) = (self.cluster.clone(), TOPICS[topic], self.partitions(topic));
        let (what, ()) = match dice.below(12) {
            0 => (format!("stop broker {broker}"), cluster.stop_broker(broker)),
            1 => {
                let moved = if dice.one_in(2) { broker..=broker } else { 1..=self.app.setup.brokers };
                (format!("move brokers {moved:?}"), moved.for_each(|broker| self.move_broker(broker)))
            }
            2 => ("stale metadata".into(), cluster.set_stale_metadata(true)),
            3 => ("throttle".into(), cluster.set_throttle(dice.millis(1, 5000))),
            5 | 6 => (format!("restart broker {broker}"), cluster.restart_broker(broker)),
            7 => ("quota".into(), cluster.set_quota(Link::random_speed(self.app.setup.max_value, dice) / 4)),
            4 if count < MAX_PARTITIONS => (format!("grow {name}"), self.grow_topic(topic, count + 1)),
            _ if count == 0 => (format!("create {name}"), self.grow_topic(topic, 1 + dice.below(4) as i32)),
            _ => {
                let (partition, leader) = (dice.below(count as usize) as i32, (!dice.one_in(4)).then_some(broker));
                (format!("{name}-{partition} led by {leader:?}"), cluster.set_leader(name, partition, leader))
            }
        };
        what
    }

    /// Refusals, and faults that may rightly cost records.
    fn do_harm(&mut self, dice: &mut Dice) -> String {
        let topic = dice.below(self.app.setup.topics);
        let (name, exists) = (TOPICS[topic], self.partitions(topic) > 0);
        match dice.below(14) {
            0 => {
                self.forget_producers();
                "forget producers".into()
            }
            1 | 2 if exists => {
                self.damage.old_logs.push(self.log(topic));
                self.cluster.delete_topic(name);
                match dice.one_in(2) {
                    true => self.grow_topic(topic, 1 + dice.below(4) as i32),
                    false => self.note_missing(topic),
                }
                format!("delete {name}, now with {} partitions", self.partitions(topic))
            }
            3 if exists && dice.one_in(4) => {
                self.compact(topic);
                format!("compact {name}")
            }
            4..7 => self.refuse_topic(topic, dice.one_in(2)),
            7 | 8 if self.app.setup.logs_in => {
                self.note_refusal(Scope::Producer, Cause::Sasl(SaslFailure::WrongCredentials));
                self.cluster.set_logins_refused(true);
                self.simulation.cut_connections();
                "refuse logins".into()
            }
            9 if !self.app.setup.lossless => {
                self.damage.lies = true;
                self.inject(Fault::error(dice.pick(LIES)), dice)
            }
            _ => self.inject_refusal(dice),
        }
    }

    fn inject_refusal(&mut self, dice: &mut Dice) -> String {
        let (api, error) = match dice.below(8) {
            0 => (ApiKey::Metadata, ResponseError::TopicAuthorizationFailed),
            1 => (ApiKey::Metadata, ResponseError::UnknownTopicOrPartition),
            2 => (ApiKey::InitProducerId, ResponseError::ClusterAuthorizationFailed),
            _ => (ApiKey::Produce, dice.pick(REFUSALS)),
        };
        self.note_refusal(
            if api == ApiKey::InitProducerId { Scope::Producer } else { Scope::AnyTopic },
            cause_of(error),
        );
        let fault = Fault::error(error).on(api);
        let is_vague = error == ResponseError::UnknownServerError && dice.one_in(2);
        self.inject(if is_vague { fault.after_append() } else { fault }, dice)
    }

    fn note_refusal(&self, scope: Scope, cause: Cause) {
        self.app.refusals.borrow_mut().begin(scope, cause);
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
