//! Running the command, and a cluster for it.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use batchling_testkit::{Cluster, Listener};
use tempfile::{NamedTempFile, TempDir};

const PATIENCE: Duration = Duration::from_secs(120);

/// A cluster of one broker with the topic `t`, and a folder that commands run in.
pub struct Site {
    pub cluster: Cluster,
    pub listener: Listener,
    pub folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self::of(Cluster::new(1).with_topic("t", 1))
    }

    pub fn of(cluster: Cluster) -> Self {
        Self::behind(cluster.listen().unwrap(), cluster)
    }

    pub fn behind(listener: Listener, cluster: Cluster) -> Self {
        Self { cluster, listener, folder: TempDir::new().unwrap() }
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.folder.path().join(name), bytes).unwrap();
        self
    }

    /// The words of `line`, with `BROKERS` standing for the cluster.
    pub fn batchling(&self, line: &str) -> Call {
        let mut call = batchling(&line.replace("BROKERS", &self.listener.bootstrap()));
        call.command.current_dir(self.folder.path());
        call
    }

    pub fn produce(&self, flags: &str) -> Call {
        self.batchling(&format!("produce -b BROKERS -t t {flags}"))
    }

    pub fn values(&self) -> Vec<String> {
        self.cluster.values("t")
    }

    /// Each record as `key=value`, with `null` for either.
    pub fn pairs(&self) -> Vec<String> {
        let text = |bytes: Option<Vec<u8>>| bytes.map_or("null".into(), |bytes| String::from_utf8(bytes).unwrap());
        self.cluster.records("t").into_iter().map(|it| format!("{}={}", text(it.key), text(it.value))).collect()
    }
}

pub fn batchling(line: &str) -> Call {
    let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_batchling"));
    command.args(line.split_whitespace()).stdin(Stdio::piped());
    command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
    Call { command, input: Vec::new(), stdout, stderr }
}

pub struct Call {
    pub command: Command,
    input: Vec<u8>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Call {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn input(self, input: impl AsRef<[u8]>) -> Self {
        Self { input: input.as_ref().into(), ..self }
    }

    /// Writes the input, and leaves standard input open.
    pub fn start(mut self) -> Running {
        let mut child = self.command.spawn().unwrap();
        let mut stdin = child.stdin.take();
        // A command that fails need not read its input.
        _ = stdin.as_mut().map(|stdin| stdin.write_all(&self.input));
        Running { child, stdin, stdout: self.stdout, stderr: self.stderr }
    }

    pub fn run(self) -> Ended {
        self.start().finish()
    }
}

pub struct Running {
    pub child: Child,
    stdin: Option<ChildStdin>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn wait_to_say(&self, text: &str) {
        wait_until(text, || fs::read_to_string(&self.stderr).unwrap().contains(text));
    }

    /// Ends the input, and waits.
    pub fn finish(mut self) -> Ended {
        self.stdin = None;
        self.wait()
    }

    /// Waits with the input still open.
    pub fn wait(mut self) -> Ended {
        wait_until("the command to end", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|file| fs::read_to_string(file).unwrap());
        Ended { status: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        self
    }

    #[track_caller]
    pub fn saying(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in {self:?}");
        self
    }

    #[track_caller]
    pub fn never_saying(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text) && !self.stdout.contains(text), "{text:?} is in {self:?}");
        self
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(3));
    }
}

/// The ways in which people and their editors save the lines of `clean`, by name.
pub fn as_people_save(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    vec![
        ("clean", clean.into()),
        ("crlf", clean.replace('\n', "\r\n").into()),
        ("bom", format!("\u{feff}{clean}").into()),
        ("no-final-newline", clean.trim_end_matches('\n').into()),
        ("blank-rows", format!("\n \t\n{}\r\n\n", clean.replacen('\n', "\n\n", 1)).into()),
        ("bom-then-blank-row", format!("\u{feff}\r\n{}", clean.trim_end_matches('\n')).into()),
        ("notepad", windows.clone().into()),
        ("utf-16le", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("utf-16be", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ]
}
