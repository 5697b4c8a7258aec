//! What an operator, or another make of broker, can set differently.

use super::{Cluster, access::Denial};
use kafka_protocol::messages::ApiKey;
use std::{collections::BTreeMap, time::Duration};

/// What a partition does when a producer that it does not know starts at a sequence other than 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnknownProducer {
    /// Accepts the batch, as Kafka does from 2.5.
    #[default]
    Accept,
    /// Answers `OUT_OF_ORDER_SEQUENCE_NUMBER`, as Redpanda has.
    OutOfOrder,
    /// Answers `UNKNOWN_PRODUCER_ID`, as Kafka did up to 2.4.
    UnknownId,
}

pub(crate) struct Settings {
    pub max_message_bytes: usize,
    pub max_request_bytes: usize,
    pub quota: Option<u64>,
    pub is_kafka_2_3: bool,
    pub auto_create_partitions: Option<i32>,
    pub log_append_time: bool,
    pub throttle: Duration,
    pub idle_limit: Duration,
    pub first_epoch: i16,
    pub unknown_producer: UnknownProducer,
    pub max_versions: BTreeMap<i16, i16>,
    pub keep_history: bool,
    pub cluster_id: String,
    pub unlisted_brokers: Vec<i32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_message_bytes: 1_048_588,
            max_request_bytes: usize::MAX,
            quota: None,
            is_kafka_2_3: false,
            auto_create_partitions: None,
            log_append_time: false,
            throttle: Duration::ZERO,
            idle_limit: Duration::from_secs(600),
            first_epoch: 0,
            unknown_producer: UnknownProducer::Accept,
            max_versions: BTreeMap::new(),
            keep_history: true,
            cluster_id: "batchling-test-cluster".into(),
            unlisted_brokers: Vec::new(),
        }
    }
}

/// Settings. They start as Kafka 4's, except that topics are not created on first use.
impl Cluster {
    /// Sets the id that Metadata gives for the cluster.
    pub fn set_cluster_id(&self, id: &str) {
        self.state().settings.cluster_id = id.into();
    }

    /// Has Metadata leave this broker out, as a controller does once the broker has missed its heartbeats.
    pub fn unlist_broker(&self, broker: i32) {
        self.state().settings.unlisted_brokers.push(broker);
    }

    /// Sets `message.max.bytes`, the limit on a batch as sent.
    pub fn set_max_message_bytes(&self, bytes: usize) {
        self.change(|state| state.settings.max_message_bytes = bytes);
    }

    /// Makes brokers hang up on a request of more than this many bytes, its length prefix included.
    ///
    /// Event Hubs does so over 1,046,528 bytes. A broker hangs up as soon as it has read the length.
    pub fn set_max_request_bytes(&self, bytes: usize) {
        self.change(|state| state.settings.max_request_bytes = bytes);
    }

    /// Sets `producer_byte_rate` on each broker, or ends it. Ten seconds' worth can be sent at once.
    ///
    /// A request over the quota is served. Its reply has a throttle time, for which the connection is ignored.
    pub fn set_quota(&self, bytes_per_second: impl Into<Option<u64>>) {
        let quota = bytes_per_second.into();
        assert!(quota != Some(0), "a quota is at least one byte a second");
        self.change(|state| state.settings.quota = quota);
    }

    /// Answers producers as Kafka 2.1 to 2.3 do.
    ///
    /// Produce goes up to version 7, so no reply says which record is at fault. A null key on a compacted topic gets
    /// `CORRUPT_MESSAGE`, and a forgotten producer gets [`UnknownProducer::UnknownId`].
    pub fn act_as_kafka_2_3(&self) {
        self.cap_version(ApiKey::Produce, 7);
        self.set_unknown_producer(UnknownProducer::UnknownId);
        self.change(|state| state.settings.is_kafka_2_3 = true);
    }

    /// Creates a topic, with this many partitions, when a Metadata request names it and allows that.
    pub fn auto_create_topics(&self, partitions: i32) {
        self.change(|state| state.settings.auto_create_partitions = Some(partitions));
    }

    /// Makes the brokers stamp records with their own clock, as `LogAppendTime` does.
    pub fn use_log_append_time(&self) {
        self.change(|state| state.settings.log_append_time = true);
    }

    /// Puts this throttle time in each Produce reply, and ignores the connection for that long.
    pub fn set_throttle(&self, throttle: Duration) {
        self.change(|state| state.settings.throttle = throttle);
    }

    /// Sets `connections.max.idle.ms`, after which a broker closes a quiet connection.
    pub fn set_idle_limit(&self, limit: Duration) {
        self.change(|state| state.settings.idle_limit = limit);
    }

    /// Sets the epoch that comes with each new producer id.
    pub fn set_first_epoch(&self, epoch: i16) {
        self.change(|state| state.settings.first_epoch = epoch);
    }

    /// Chooses the answer to a producer that a partition has forgotten.
    pub fn set_unknown_producer(&self, answer: UnknownProducer) {
        self.change(|state| state.settings.unknown_producer = answer);
    }

    /// Offers an API only up to `version`, or not at all if that is -1. Going higher closes the connection.
    pub fn cap_version(&self, api: ApiKey, version: i16) {
        self.change(|state| state.settings.max_versions.insert(api as i16, version));
    }

    /// Checks and acknowledges as before, but keeps no more records or requests, so memory stays flat.
    pub fn discard_history(&self) {
        self.change(|state| state.settings.keep_history = false);
    }
}

/// SASL. A cluster starts out serving anyone.
///
/// ```
/// # use batchling_testkit::Cluster;
/// # use std::time::Duration;
/// let cluster = Cluster::new(3);
/// cluster.require_sasl(&["SCRAM-SHA-256", "PLAIN"]);
/// cluster.set_password("sensor-7", "its password");
/// cluster.set_session_lifetime(Duration::from_secs(3600));
/// ```
impl Cluster {
    /// Serves only connections that log in with one of these: `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or
    /// `OAUTHBEARER`. Like Kafka, a broker hangs up on any other.
    pub fn require_sasl(&self, mechanisms: &[&str]) {
        self.change(|state| state.accounts.mechanisms = mechanisms.iter().map(|&name| name.into()).collect());
    }

    /// Adds a user for PLAIN and SCRAM, or changes their password. Open sessions go on.
    pub fn set_password(&self, user: &str, password: &str) {
        self.change(|state| state.accounts.passwords.insert(user.into(), password.into()));
    }

    /// Sets the tokens that OAUTHBEARER accepts. Open sessions go on.
    pub fn set_tokens(&self, tokens: &[&str]) {
        self.change(|state| state.accounts.tokens = tokens.iter().map(|&token| token.into()).collect());
    }

    /// Says whether every login is refused, as if its credentials were wrong. Open sessions go on.
    pub fn set_logins_refused(&self, refused: bool) {
        self.change(|state| state.accounts.refuses_all = refused);
    }

    /// Sets `connections.max.reauth.ms`: a broker hangs up on a request that comes later than this after a login.
    pub fn set_session_lifetime(&self, lifetime: Duration) {
        self.change(|state| state.accounts.session_lifetime = Some(lifetime));
    }

    /// Passes each SCRAM message of the brokers through `change`, to play a server that lies.
    pub fn tamper_with_scram(&self, change: impl FnMut(String) -> String + Send + 'static) {
        self.change(|state| state.accounts.set_tamper(change));
    }
}

/// Access to topics. It goes by name, so the topic need not exist, and a denial outlasts its deletion.
impl Cluster {
    /// Answers `TOPIC_AUTHORIZATION_FAILED` to batches for a topic. Metadata still describes it.
    pub fn deny_writes(&self, topic: &str) {
        self.change(|state| state.denials.insert(topic.into(), Denial::Write));
    }

    /// Answers `TOPIC_AUTHORIZATION_FAILED` to fetches from a topic. It still takes batches, and lists its offsets.
    pub fn deny_reads(&self, topic: &str) {
        self.change(|state| state.denials.insert(topic.into(), Denial::Read));
    }

    /// Answers `TOPIC_AUTHORIZATION_FAILED` to Metadata requests for a topic, and to batches for it.
    pub fn deny_describes(&self, topic: &str) {
        self.change(|state| state.denials.insert(topic.into(), Denial::Describe));
    }

    /// Ends any denial of a topic.
    pub fn allow(&self, topic: &str) {
        self.change(|state| state.denials.remove(topic));
    }
}

/// Transactions. A cluster starts as Kafka 4 does, at `transaction.version` 2.
impl Cluster {
    /// Sets the level of `transaction.version`. The brokers offer the same versions of each request at any level.
    pub fn set_transaction_version(&self, level: i16) {
        self.change(|state| state.transactions.level = level);
    }

    /// Runs transactions as Kafka 2.5 to 3.5 do. A leader then takes a batch without asking the coordinator, so a late
    /// one can join the next transaction.
    pub fn act_as_kafka_2_8(&self) {
        self.set_transaction_version(0);
        self.cap_version(ApiKey::Produce, 9);
        self.cap_version(ApiKey::EndTxn, 3);
        self.cap_version(ApiKey::TxnOffsetCommit, 3);
    }

    /// Has another broker coordinate the transactions, which lose nothing. At first broker 1 does.
    pub fn set_transaction_coordinator(&self, broker: i32) {
        self.change(|state| {
            state.broker(broker);
            state.transactions.broker = broker;
        });
    }

    /// Has a transaction's markers take this long to write. Until then its id gets `CONCURRENT_TRANSACTIONS`.
    pub fn set_marker_delay(&self, delay: Duration) {
        self.change(|state| state.transactions.marker_delay = delay);
    }

    /// Forgets each transactional id that has no transaction under way, as the cluster does after a week.
    pub fn expire_transactional_ids(&self) {
        self.change(|state| state.transactions.expire_ids());
    }
}
