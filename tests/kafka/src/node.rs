//! One Kafka process, and the faults that can befall it.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use crate::{Listener, Port, Proxy, Settings, admin, java, wait_for};

/// The listener that the brokers and the harness use among themselves.
pub const PLAINTEXT: &str = "PLAINTEXT";
const CLUSTER_ID: &str = "YmF0Y2hsaW5nLXRlc3RzIQ";

/// A listener's place on one node.
pub struct Endpoint {
    listener: Listener,
    port: Port,
    proxy: Option<Proxy>,
}

impl Endpoint {
    pub fn new(listener: Listener) -> Self {
        let port = Port::reserve();
        Self { listener, proxy: listener.is_proxied.then(|| Proxy::to(port.address())), port }
    }

    /// Where a client connects.
    pub fn address(&self) -> SocketAddr {
        self.proxy.as_ref().map_or(self.port.address(), Proxy::address)
    }

    fn advertised(&self) -> String {
        if self.listener.is_named { format!("localhost:{}", self.address().port()) } else { self.address().to_string() }
    }
}

/// One process of a [`Cluster`](crate::Cluster). It keeps its ports and data across restarts.
pub struct Node {
    id: u32,
    process: Mutex<Process>,
    endpoints: Vec<Endpoint>,
    folder: TempDir,
}

struct Process {
    command: Command,
    child: Child,
}

impl Node {
    pub(crate) fn launch(id: u32, properties: &str, endpoints: Vec<Endpoint>, settings: &Settings) -> Self {
        let folder = TempDir::with_prefix("kafka-").expect("making a scratch folder");
        let list = |address: &dyn Fn(&Endpoint) -> String| {
            let entry = |at: &Endpoint| format!("{}://{}", at.listener.name, address(at));
            Vec::from_iter(endpoints.iter().map(entry)).join(",")
        };
        let mut properties = format!(
            "{properties}node.id={id}\nlog.dirs={}\nlisteners={}\nadvertised.listeners={}\n",
            folder.path().join("data").display(),
            list(&|at| at.port.address().to_string()),
            list(&Endpoint::advertised),
        );
        for (name, value) in &settings.properties {
            properties += &format!("{name}={}\n", value.replace("{id}", &id.to_string()));
        }
        let file = folder.path().join("node.properties");
        fs::write(&file, properties).expect("writing the properties");

        let log = File::create(folder.path().join("log")).expect("making the log");
        let mut command = match settings.at_full_speed {
            true => java::with_options("Node", &[]),
            false => java::command("Node"),
        };
        command
            .arg(file)
            .args(["--cluster-id", CLUSTER_ID])
            .args(&settings.format_arguments)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().expect("sharing the log"))
            .stderr(log);
        let child = command.spawn().expect("starting Java");
        Self { id, process: Mutex::new(Process { command, child }), endpoints, folder }
    }

    /// The broker's id.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Where a client connects for this listener: its proxy, if it has one.
    pub fn address(&self, listener: &str) -> SocketAddr {
        self.endpoint(listener).address()
    }

    /// The proxy in front of a [proxied](Listener::proxied) listener.
    pub fn proxy(&self, listener: &str) -> &Proxy {
        let proxy = self.endpoint(listener).proxy.as_ref();
        proxy.unwrap_or_else(|| panic!("the listener {listener} is not proxied"))
    }

    /// Ends the process with SIGKILL.
    pub fn kill(&self) {
        let child = &mut self.process().child;
        child.kill().and_then(|()| child.wait()).expect("killing Kafka");
    }

    /// Ends the process with SIGTERM, so that it shuts down cleanly.
    pub fn shut_down(&self) {
        self.signal(Signal::TERM);
        wait_for("Kafka to shut down", || self.process().child.try_wait().expect("checking on Kafka"));
    }

    /// Stops the process with SIGSTOP. Its sockets stay open, and say nothing.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        // On a busy machine, some of its threads can still answer after the signal has been sent.
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.process().child)), stopped).expect("waiting for Kafka to stop");
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills the process if it is alive, starts it again, and waits until it is in the cluster.
    pub fn restart(&self) {
        self.kill();
        let mut process = self.process();
        process.child = process.command.spawn().expect("starting Java");
        drop(process);
        self.wait_until_it_lists(|brokers| brokers.contains(&self.id));
    }

    /// Kills the process and cuts a partition's log to this many bytes, as a loss of power does to what was not flushed.
    pub fn lose_log_after(&self, topic: &str, partition: u32, bytes: u64) {
        self.kill();
        let segment = self.folder.path().join(format!("data/{topic}-{partition}/{:020}.log", 0));
        File::options().write(true).open(segment).and_then(|file| file.set_len(bytes)).expect("cutting the log");
    }

    /// The warnings and errors that the node has printed.
    pub fn log(&self) -> String {
        let log = fs::read(self.folder.path().join("log")).expect("reading the log");
        String::from_utf8_lossy(&log).into_owned()
    }

    pub(crate) fn wait_until_it_lists(&self, is_ready: impl Fn(&[u32]) -> bool) {
        let address = self.address(PLAINTEXT).to_string();
        wait_for("Kafka to start", || {
            self.assert_running();
            let brokers = admin::metadata(&address, None).unwrap_or_default().brokers;
            let ids = brokers.iter().map(|broker| broker.node_id.0 as u32);
            is_ready(&Vec::from_iter(ids)).then_some(())
        });
    }

    pub(crate) fn assert_running(&self) {
        let exit = self.process().child.try_wait().expect("checking on Kafka");
        if let Some(status) = exit {
            panic!("node {} ended with {status}:\n{}", self.id, self.log());
        }
    }

    fn signal(&self, signal: Signal) {
        // The id of a process that has been reaped may be another's by now.
        self.assert_running();
        kill_process(Pid::from_child(&self.process().child), signal).expect("signalling Kafka");
    }

    fn endpoint(&self, listener: &str) -> &Endpoint {
        let endpoint = self.endpoints.iter().find(|at| at.listener.name == listener);
        endpoint.unwrap_or_else(|| panic!("there is no listener named {listener}"))
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
