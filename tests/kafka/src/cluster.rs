//! Starting a cluster of Apache Kafka.

use std::ops::Deref;

use crate::node::{Endpoint, PLAINTEXT};
use crate::{Kafka, Listener, Node, Settings};

const CONTROLLER: &str = "CONTROLLER";

/// Faults are noticed within seconds, and idle nodes stay small.
const FOR_TESTS: &str = "\
controller.listener.names=CONTROLLER
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
group.consumer.heartbeat.interval.ms=500
group.consumer.min.heartbeat.interval.ms=500
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
log.segment.delete.delay.ms=0
";

/// A cluster of one test's own, which dereferences to [`Kafka`]. Dropping it kills its nodes and
/// deletes their data.
///
/// ```no_run
/// use batchling_kafka::{Cluster, Listener};
///
/// let client = Listener::new("CLIENT", "PLAINTEXT").proxied();
/// let cluster = Cluster::with_brokers(3).listener(client).start();
/// let topic = cluster.new_topic(6, &[]);
/// // Send to `cluster.address("CLIENT")`, and meanwhile:
/// let leader = cluster.broker(cluster.leader(&topic, 0));
/// leader.proxy("CLIENT").cut();
/// leader.kill();
/// leader.restart();
/// cluster.wait_in_sync(&topic);
/// ```
pub struct Cluster {
    kafka: Kafka,
    brokers: Vec<Node>,
    _controller: Option<Node>,
}

impl Cluster {
    /// One broker is its own controller. More have a separate one, so that any can be killed, and
    /// keep three copies of each partition, two of which must be in sync.
    pub fn with_brokers(brokers: u32) -> Settings {
        Settings {
            brokers,
            properties: Vec::new(),
            listeners: Vec::new(),
            format_arguments: Vec::new(),
            at_full_speed: false,
        }
    }

    pub(crate) fn start(settings: &Settings) -> Self {
        let is_combined = settings.brokers == 1;
        let controller_id = if is_combined { 1 } else { 0 };
        let quorum = Endpoint::new(Listener::new(CONTROLLER, "PLAINTEXT"));
        let common = common_properties(settings, controller_id, &quorum);
        let launch = |id: u32, roles: &str, endpoints: Vec<Endpoint>| {
            let properties = format!("{common}process.roles={roles}\n");
            Node::launch(id, &properties, endpoints, settings)
        };
        let for_broker = || -> Vec<Endpoint> {
            let plaintext = Listener::new(PLAINTEXT, "PLAINTEXT");
            let listeners = settings.listeners.iter().copied().chain([plaintext]);
            listeners.map(Endpoint::new).collect()
        };

        let (controller, brokers) = if is_combined {
            let endpoints = for_broker().into_iter().chain([quorum]).collect();
            (None, vec![launch(1, "broker,controller", endpoints)])
        } else {
            let controller = launch(controller_id, "controller", vec![quorum]);
            let brokers = (1..=settings.brokers).map(|id| launch(id, "broker", for_broker()));
            (Some(controller), brokers.collect())
        };
        for broker in &brokers {
            broker.wait_until_it_lists(|listed| {
                controller.iter().for_each(Node::assert_running);
                listed.len() == brokers.len()
            });
        }
        Self { kafka: Kafka::at(addresses(&brokers, PLAINTEXT)), brokers, _controller: controller }
    }

    /// The broker with this id, counting from 1.
    pub fn broker(&self, id: u32) -> &Node {
        &self.brokers[id as usize - 1]
    }

    /// Every broker, in order of id.
    pub fn brokers(&self) -> &[Node] {
        &self.brokers
    }

    /// The `127.0.0.1:port` of a listener (or its proxy) on every broker, separated by commas.
    pub fn address(&self, listener: &str) -> String {
        addresses(&self.brokers, listener)
    }
}

impl Deref for Cluster {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.kafka
    }
}

fn addresses(brokers: &[Node], listener: &str) -> String {
    let address = |broker: &Node| broker.address(listener).to_string();
    Vec::from_iter(brokers.iter().map(address)).join(",")
}

fn common_properties(settings: &Settings, controller_id: u32, quorum: &Endpoint) -> String {
    let copies = settings.brokers.min(3);
    let in_sync = copies.min(2);
    let protocol = |listener: &Listener| format!(",{}:{}", listener.name, listener.protocol);
    let protocols: String = settings.listeners.iter().map(protocol).collect();
    let quorum = quorum.address();
    format!(
        "{FOR_TESTS}\
        controller.quorum.voters={controller_id}@{quorum}\n\
        listener.security.protocol.map={PLAINTEXT}:PLAINTEXT,{CONTROLLER}:PLAINTEXT{protocols}\n\
        default.replication.factor={copies}\n\
        offsets.topic.replication.factor={copies}\n\
        transaction.state.log.replication.factor={copies}\n\
        min.insync.replicas={in_sync}\n\
        transaction.state.log.min.isr={in_sync}\n"
    )
}
