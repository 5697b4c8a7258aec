//! One broker of a Kafka version that needs ZooKeeper.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Kafka, Port, admin, wait_for};

/// A broker and its ZooKeeper, which dereferences to [`Kafka`]. Dropping it kills both and deletes their data.
pub struct OldKafka {
    kafka: Kafka,
    _processes: [Process; 2],
    _ports: [Port; 2],
    _folder: TempDir,
}

impl OldKafka {
    /// Starts the version that `class_path` holds, and waits until the broker lists itself.
    pub fn start(class_path: &str) -> Self {
        let folder = TempDir::with_prefix("old-kafka-").expect("making a scratch folder");
        let (ports, root) = ([Port::reserve(), Port::reserve()], folder.path());
        let [coordination, address] = ports.each_ref().map(Port::address);
        let zookeeper = format!(
            "clientPortAddress={}\nclientPort={}\ndataDir={}\nadmin.enableServer=false\n",
            coordination.ip(),
            coordination.port(),
            root.join("zookeeper").display(),
        );
        let broker = format!(
            "broker.id=1\nlisteners=PLAINTEXT://{address}\nlog.dirs={}\nzookeeper.connect={coordination}\n\
            zookeeper.connection.timeout.ms=300000\nzookeeper.session.timeout.ms=40000\n\
            offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n\
            transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\n\
            group.initial.rebalance.delay.ms=0\nlog.cleaner.dedupe.buffer.size=2097152\n",
            root.join("kafka").display(),
        );
        let mut processes = [
            Process::start(class_path, "org.apache.zookeeper.server.ZooKeeperServerMain", &zookeeper, root),
            Process::start(class_path, "kafka.Kafka", &broker, root),
        ];
        wait_for("Kafka to start", || {
            processes.iter_mut().for_each(|process| process.assert_running(root));
            admin::metadata(&address.to_string(), None).filter(|view| view.controller_id.0 == 1)
        });
        Self { kafka: Kafka::at(address.to_string()), _processes: processes, _ports: ports, _folder: folder }
    }
}

impl Deref for OldKafka {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.kafka
    }
}

struct Process {
    class: &'static str,
    child: Child,
}

impl Process {
    fn start(class_path: &str, class: &'static str, properties: &str, folder: &Path) -> Self {
        let file = folder.join(format!("{class}.properties"));
        fs::write(&file, properties).expect("writing the properties");
        let log = File::create(folder.join(format!("{class}.log"))).expect("making the log");
        let mut java = Command::new("java");
        java.args(["-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1"]);
        java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", class_path, class]).arg(file);
        let child = java.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().expect("starting Java");
        Self { class, child }
    }

    fn assert_running(&mut self, folder: &Path) {
        if let Some(status) = self.child.try_wait().expect("checking on Java") {
            let log = fs::read_to_string(folder.join(format!("{}.log", self.class))).unwrap_or_default();
            panic!("{} ended with {status}:\n{log}", self.class);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
