//! A running board: its logs, its link and its stack.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use defmt_decoder::Table;
use tempfile::TempDir;

use super::{Footprint, Image, Traffic};

/// Long enough for a busy host, on which the guest's clock lags.
const PATIENCE: Duration = Duration::from_secs(300);
/// What cortex-m-rt's `paint-stack` fills the stack with.
const PAINT: u8 = 0xcc;

/// A board under QEMU, which ends when this is dropped. Log lines with a level are echoed to standard error.
pub struct Device {
    qemu: Child,
    monitor: UnixStream,
    log: Receiver<String>,
    image: Image,
    folder: TempDir,
}

impl Device {
    pub(super) fn spawn(mut qemu: Command, image: Image, folder: TempDir) -> Self {
        let qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut qemu = qemu.expect("qemu-system-arm is installed");
        let (lines, log) = mpsc::channel();
        let table = Table::parse(image.bytes()).expect("defmt's table is sound");
        let table = table.expect("the image uses defmt");
        let frames = qemu.stdout.take().expect("piped");
        thread::spawn(move || decode(frames, &table, &lines));
        let monitor = loop {
            if let Ok(monitor) = UnixStream::connect(folder.path().join("monitor")) {
                break monitor;
            }
            assert_eq!(qemu.try_wait().expect("QEMU is our child"), None, "QEMU did not start");
            thread::sleep(Duration::from_millis(20));
        };
        let mut device = Self { qemu, monitor, log, image, folder };
        device.await_prompt();
        device
    }

    /// Skips to the next line of the log that holds `text`, and returns that line.
    pub fn wait_for(&mut self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.log.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) if line.contains(text) => return line,
                Ok(_) => {}
                Err(cause) => panic!("the firmware never logged '{text}': {cause}"),
            }
        }
    }

    /// The next line of the log, or `None` at its end, once the board has lost power.
    pub fn next_line(&mut self) -> Option<String> {
        let line = self.log.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout), "the firmware logs nothing");
        line.ok()
    }

    /// The lines of the log that have come and have not been read.
    pub fn lines_so_far(&mut self) -> impl Iterator<Item = String> {
        self.log.try_iter()
    }

    /// Ends QEMU at once. The log can still be read. Panics if the firmware had stopped for a panic or a fault.
    pub fn cut_power(&mut self) {
        let status = self.qemu.kill().and_then(|()| self.qemu.wait()).expect("QEMU is our child");
        assert!(matches!(status.code(), None | Some(0)), "the firmware stopped: {status}");
    }

    /// Waits for `name=NUMBER` in the log.
    pub fn figure(&mut self, name: &str) -> u64 {
        let label = format!("{name}=");
        let line = self.wait_for(&label);
        let number = line.split_once(&label).and_then(|(_, rest)| rest.split(' ').next());
        number.and_then(|number| number.parse().ok()).expect("a number follows")
    }

    /// Panics if the board has powered down, as it does on a panic or a fault.
    pub fn assert_running(&mut self) {
        assert_eq!(self.qemu.try_wait().expect("QEMU is our child"), None, "the firmware stopped");
    }

    /// Replaces a file that the guest can read with `board::host::stored`.
    pub fn store(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).expect("the folder is writable");
    }

    /// Cuts or restores the link. A cut link drops frames in silence, and the guest is not told.
    pub fn set_link(&mut self, up: bool) {
        self.command(if up { "set_link wire on" } else { "set_link wire off" });
    }

    /// The image's flash and statics, and the most stack that it has used so far.
    pub fn footprint(&mut self) -> Footprint {
        let [bottom, middle, top] =
            ["_stack_end", "_interrupt_stack_start", "_stack_start"].map(|symbol| self.image.address_of(symbol));
        Footprint {
            flash: self.image.flash_bytes(),
            statics: self.image.static_bytes(),
            task_stack: self.stack_used(middle, top),
            interrupt_stack: self.stack_used(bottom, middle),
        }
    }

    /// Waits until the guest has sent no data for a second.
    pub fn wait_until_silent(&self) {
        let mut sent = None;
        crate::wait_for("the firmware to fall silent", || {
            thread::sleep(Duration::from_secs(1));
            (sent.replace(self.traffic().bytes_sent) == sent).then_some(())
        });
    }

    /// What has crossed the link so far.
    pub fn traffic(&self) -> Traffic {
        let capture = fs::read(self.folder.path().join("traffic.pcap"));
        Traffic::of(&capture.expect("QEMU captures the link"))
    }

    pub(super) fn command(&mut self, command: &str) {
        writeln!(self.monitor, "{command}").expect("QEMU is running");
        let reply = self.await_prompt();
        assert!(!reply.contains("Error"), "QEMU refused '{command}': {reply}");
    }

    fn stack_used(&mut self, bottom: u64, top: u64) -> u64 {
        self.command(&format!("memsave {bottom} {} \"stack\"", top - bottom));
        let stack = fs::read(self.folder.path().join("stack")).expect("QEMU saved the stack");
        let untouched = stack.chunks(4).take_while(|word| *word == [PAINT; 4]).count();
        assert!(untouched > 0, "a stack overflowed");
        top - bottom - 4 * untouched as u64
    }

    fn await_prompt(&mut self) -> String {
        let mut reply = Vec::new();
        let mut bytes = BufReader::new(&self.monitor).bytes();
        while !reply.ends_with(b"\n(qemu) ") {
            reply.push(bytes.next().and_then(Result::ok).expect("QEMU is running"));
        }
        String::from_utf8_lossy(&reply).into_owned()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // Both fail only if QEMU has already ended.
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

fn decode(mut frames: ChildStdout, table: &Table, lines: &Sender<String>) {
    let mut decoder = table.new_stream_decoder();
    let mut buffer = [0; 1024];
    while let Ok(len @ 1..) = frames.read(&mut buffer) {
        decoder.received(&buffer[..len]);
        while let Ok(frame) = decoder.decode() {
            if frame.level().is_some() {
                eprintln!("{}", frame.display(false));
            }
            if lines.send(frame.display_message().to_string()).is_err() {
                return;
            }
        }
    }
}
