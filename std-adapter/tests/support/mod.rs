//! What the adapter's test programs share.

use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{env, thread};

use tokio::net::TcpSocket;

/// How long a test waits for something that must happen. It is long, for the sake of busy machines.
pub const PATIENCE: Duration = Duration::from_secs(120);

const ARGUMENT: &str = "BATCHLING_TEST_ARGUMENT";

/// Polls until `holds`, and panics if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A port on loopback that refuses connections, and that nobody else is given while this lives.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}

/// What [`run_alone`] passed, if it started this process.
pub fn argument() -> Option<String> {
    env::var(ARGUMENT).ok()
}

/// A command that runs the calling test again, in a process of its own.
pub fn this_test(argument: &str) -> Command {
    let mut test = Command::new(env::current_exe().unwrap());
    test.args(["--exact", "--nocapture", "--test-threads=1", thread::current().name().unwrap()])
        .env(ARGUMENT, argument);
    test
}

/// Runs the calling test again in a process of its own, where it must pass.
pub fn run_alone(argument: &str) -> Output {
    let output = this_test(argument).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    print!("{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && printed.contains("1 passed"), "the test failed in its own process");
    output
}
