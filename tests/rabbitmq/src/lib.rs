//! Real RabbitMQ for tests: on loopback, on free ports, with its data in a scratch folder.
//!
//! Everything here panics when it fails, and needs the environment that `tests/run` sets up.

mod clients;

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, iter};

use batchling_kafka::{Port, wait_for};
pub use clients::Received;
use tempfile::TempDir;

/// Besides `guest`, who may do anything in `/`: a user who may only write to `amq.topic`, in a virtual host of its own,
/// and one who may log in to `/` and do nothing there.
const DEFINITIONS: &str = r#"{
  "users": [{"name": "guest", "password": "guest", "tags": []}, {"name": "sensor@3", "password": "p/ss", "tags": []},
    {"name": "newcomer", "password": "new", "tags": []}, {"name": "subject", "password": "unused", "tags": []}],
  "vhosts": [{"name": "/"}, {"name": "plant 3"}],
  "permissions": [
    {"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
    {"user": "subject", "vhost": "/", "configure": "^external$", "write": "^$", "read": "^$"},
    {"user": "newcomer", "vhost": "/", "configure": "^$", "write": "^$", "read": "^$"},
    {"user": "sensor@3", "vhost": "plant 3", "configure": "^$", "write": "^amq.topic$", "read": "^$"}
  ]
}"#;

/// Every VM listens on loopback alone, and none spins while it is idle.
const ERL_FLAGS: &str = "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none";

/// One node. Dropping it, or the end of this process, kills it.
pub struct RabbitMq {
    server: Option<Leashed>,
    _epmd: Leashed,
    /// AMQP, AMQP over TLS, epmd and distribution.
    ports: [Port; 4],
    folder: TempDir,
}

impl RabbitMq {
    /// Starts a node with these lines added to its `rabbitmq.conf`, and waits until it is ready.
    pub fn start(settings: &str) -> Self {
        Self::start_with(|_| settings.into())
    }

    /// Starts a node that also listens with TLS, and there demands a certificate from `ca`. All three are in PEM.
    pub fn start_with_tls(ca: &str, chain: &str, key: &str) -> Self {
        Self::start_with(|node| {
            let files = [("cacertfile", ca), ("certfile", chain), ("keyfile", key)];
            let files = files.map(|(name, pem)| format!("ssl_options.{name} = {}\n", node.write(name, pem).display()));
            let checks = "ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n\
                          auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = EXTERNAL\nssl_cert_login_from = common_name";
            format!("listeners.ssl.1 = 127.0.0.1:{}\n{}{checks}", node.tls_port(), files.concat())
        })
    }

    fn start_with(settings: impl FnOnce(&Self) -> String) -> Self {
        let ports = [(); 4].map(|()| Port::reserve());
        let epmd_port = ports[2].address().port().to_string();
        let _epmd = Leashed::spawn(leashed("epmd").args(["-address", "127.0.0.1", "-port", &epmd_port]));
        let folder = TempDir::with_prefix("rabbitmq-").expect("making a scratch folder");
        let mut node = Self { server: None, _epmd, ports, folder };
        node.restart(&settings(&node));
        node
    }

    /// Kills the node if it runs, and starts it on the same ports and data with these settings.
    pub fn restart(&mut self, settings: &str) {
        self.kill();
        let (port, definitions) = (self.port(), self.write("definitions.json", DEFINITIONS));
        let configuration = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1\n\
             definitions.import_backend = local_filesystem\ndefinitions.local.path = {}\n{settings}\n",
            definitions.display()
        );
        let distribution = self.ports[3].address().port().to_string();
        let (folder, console) = (self.folder.path(), self.write("console", ""));
        let output = File::create(&console).expect("making the log");
        let mut server = leashed("rabbitmq-server");
        self.set_up(&mut server)
            .env("RABBITMQ_DIST_PORT", distribution)
            // The script then becomes the VM, so that one kill ends it.
            .env("RUNNING_UNDER_SYSTEMD", "true")
            .env("RABBITMQ_CONFIG_FILE", self.write("rabbitmq.conf", &configuration))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", self.write("plugins", "[rabbitmq_auth_mechanism_ssl]."))
            .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
            .env("RABBITMQ_LOG_BASE", folder.join("log"))
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .stdout(output.try_clone().expect("sharing the log"))
            .stderr(output);
        self.server = Some(Leashed::spawn(&mut server));
        // In steps, so that a slow machine has its patience anew.
        for milestone in ["Starting broker", "completed with"] {
            wait_for("RabbitMQ to start", || {
                let said = fs::read_to_string(&console).expect("reading the log");
                assert!(
                    !said.contains("BOOT FAILED") && !said.contains("not found"),
                    "RabbitMQ did not start:\n{said}"
                );
                said.contains(milestone).then_some(())
            });
        }
    }

    /// Runs `rabbitmqctl` on the node.
    pub fn control(&self, arguments: &[&str]) {
        let mut command = Command::new(programs().join("rabbitmqctl"));
        let output = self.set_up(command.env("PATH", path())).args(arguments).output().expect("starting rabbitmqctl");
        assert!(output.status.success(), "{output:?}");
    }

    /// Points one of RabbitMQ's programs at this node.
    fn set_up<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .envs([
                ("ERL_FLAGS", ERL_FLAGS),
                ("ERL_EPMD_ADDRESS", "127.0.0.1"),
                ("RABBITMQ_NODENAME", "test@localhost"),
            ])
            .env("ERL_EPMD_PORT", self.ports[2].address().port().to_string())
            .env("HOME", self.folder.path())
    }

    /// Ends the node with SIGKILL.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// The port of plain AMQP.
    pub fn port(&self) -> u16 {
        self.ports[0].address().port()
    }

    /// The port of AMQP over TLS.
    pub fn tls_port(&self) -> u16 {
        self.ports[1].address().port()
    }

    /// The URL that lets `guest` in.
    pub fn url(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.port())
    }

    /// Writes a file in the node's folder, and gives its path.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).expect("writing a scratch file");
        path
    }
}

/// The folder of RabbitMQ's programs.
fn programs() -> PathBuf {
    env::var_os("BATCHLING_RABBITMQ").expect("BATCHLING_RABBITMQ is not set: run this through `tests/run`").into()
}

fn path() -> OsString {
    let usual = env::var_os("PATH").unwrap_or_default();
    env::join_paths(iter::once(programs()).chain(env::split_paths(&usual))).expect("a usable path")
}

/// A command that is killed when its standard input closes.
fn leashed(program: &str) -> Command {
    let script = r#"trap '' INT; "$@" & read -r; kill -KILL $!; wait $! 2>/dev/null"#;
    let mut command = Command::new("bash");
    command.args(["-c", script, "leash", program]).env("PATH", path()).stdin(Stdio::piped()).stdout(Stdio::null());
    command
}

struct Leashed(Child);

impl Leashed {
    fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().expect("starting bash"))
    }
}

impl Drop for Leashed {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        _ = self.0.wait();
    }
}
