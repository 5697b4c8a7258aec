//! rsyslog with a disk queue in front of omkafka. It takes its records as lines, on a socket in the stage's folder.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use batchling_bench::{DiscardingBroker, KilledOnDrop, Program, output, wait_until};
use workload::spool::{KEY_LEN, Report, record};

/// The records that the queue hands to its action at once.
const BATCH: u64 = 1024;

pub struct Rsyslog<'a> {
    pub program: Program,
    pub folder: &'a Path,
}

/// What the queue does while rsyslog runs.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Store,
    /// Stores without syncing, to make a backlog quickly.
    Fill,
    Drain,
}

impl Rsyslog<'_> {
    /// Times storing, until the last record is in the queue's file.
    pub fn store(&self, records: u64, broker: &DiscardingBroker) -> Result<Report> {
        self.take(records, Mode::Store, broker)
    }

    /// Stores more than these records, and times a later start from the broker's first record until it has them.
    pub fn drain(&self, records: u64, broker: &mut DiscardingBroker) -> Result<Report> {
        self.take(records + 4 * BATCH, Mode::Fill, broker)?;
        let (daemon, mut first) = (self.start(Mode::Drain, broker)?, 0);
        self.wait_until("rsyslog sends", || broker.records().map(|count| first = count).map(|()| first > 0))?;
        ensure!(first < records, "rsyslog has sent all records at once");
        timed(&daemon, records - first, || self.wait_until("rsyslog has drained", || Ok(broker.records()? >= records)))
    }

    fn take(&self, records: u64, mode: Mode, broker: &DiscardingBroker) -> Result<Report> {
        let lines = Vec::from_iter((0..records).flat_map(|number| record(number).into_iter().chain(*b"\n")));
        let (mut daemon, last) = (self.start(mode, broker)?, String::from_utf8(record(records - 1))?);
        // A socket's own path may have only 107 bytes.
        let folder = File::open(self.folder)?;
        let path = format!("/proc/self/fd/{}/input", std::os::fd::AsRawFd::as_raw_fd(&folder));
        self.wait_until("rsyslog listens", || Ok(UnixStream::connect(&path).is_ok()))?;
        let mut socket = UnixStream::connect(&path)?;
        let report = timed(&daemon, records, || {
            socket.write_all(&lines)?;
            self.wait_until("rsyslog has stored", || Ok(self.end_of_queue()?.contains(&last)))
        })?;
        // A clean stop writes the queue's index.
        output(Command::new("kill").arg(daemon.0.id().to_string()))?;
        self.wait_until("rsyslog has stopped", || Ok(daemon.0.try_wait()?.is_some()))?;
        Ok(report)
    }

    fn wait_until(&self, what: &str, is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let log = || fs::read_to_string(self.folder.join("rsyslog.log")).unwrap_or_default();
        wait_until(what, is_done).with_context(|| format!("rsyslog's log is '{:.2000}'", log()))
    }

    fn end_of_queue(&self) -> Result<String> {
        let Ok(mut file) = File::open(self.folder.join("queue.00000001")) else { return Ok(String::new()) };
        let mut end = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(1024)))?;
        file.read_to_end(&mut end)?;
        Ok(String::from_utf8_lossy(&end).into())
    }

    fn start(&self, mode: Mode, broker: &DiscardingBroker) -> Result<KilledOnDrop> {
        // omkafka would take records into RAM while it has no broker. So the queue holds them for a time of day.
        let hour = (UNIX_EPOCH.elapsed()?.as_secs() / 3600 + 12) % 24;
        let hold = format!(r#"queue.dequeueTimeBegin="{hour}" queue.dequeueTimeEnd="{}""#, hour + 1);
        let hold = if mode == Mode::Drain { "" } else { &hold };
        let is_synced = if mode == Mode::Fill { "off" } else { "on" };
        let (folder, address, value_start) = (self.folder.display(), &broker.address, KEY_LEN + 1);
        let action = match mode {
            Mode::Drain => format!(
                r#"type="omkafka" broker=["{address}"] topic="bench-0" dynaKey="on" key="key"
                topicConfParam=["acks=all"] resubmitOnFailure="on""#
            ),
            // A stop ends the hold. An action that fails keeps the queue from losing more than one batch then.
            Mode::Store | Mode::Fill => format!(r#"type="omfile" file="{folder}/missing/file" createDirs="off""#),
        };
        let config = format!(
            r#"global(workDirectory="{folder}" localHostname="bench" net.enableDNS="off")
            module(load="imptcp")
            module(load="omkafka")
            template(name="key" type="string" string="%rawmsg:1:{KEY_LEN}%")
            template(name="value" type="string" string="%rawmsg:{value_start}:$%")
            input(type="imptcp" path="input" unlink="on" supportOctetCountedFraming="off" ruleset="outbox")
            ruleset(name="outbox" queue.type="Disk" queue.filename="queue" queue.maxFileSize="1g" queue.size="10000000"
                    queue.syncQueueFiles="{is_synced}" queue.checkpointInterval="1000" queue.dequeueBatchSize="{BATCH}"
                    queue.timeoutShutdown="1" queue.timeoutActionCompletion="1" {hold}) {{
                action({action} template="value" action.resumeRetryCount="-1")
            }}
            action(type="omfile" file="/dev/null")"#
        );
        fs::write(self.folder.join("rsyslog.conf"), config)?;
        let mut command = self.program.command(&[]);
        command.current_dir(self.folder).env("TZ", "UTC").args(["-n", "-C", "-iNONE", "-f"]);
        command.stderr(File::options().append(true).create(true).open(self.folder.join("rsyslog.log"))?);
        Ok(KilledOnDrop(command.arg(self.folder.join("rsyslog.conf")).spawn()?))
    }
}

fn timed(daemon: &KilledOnDrop, records: u64, work: impl FnOnce() -> Result<()>) -> Result<Report> {
    let (cpu_before, started) = (cpu_seconds(daemon)?, Instant::now());
    work()?;
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds(daemon)? - cpu_before);
    Ok(Report { records, seconds, cpu_seconds, ..Report::default() })
}

fn cpu_seconds(daemon: &KilledOnDrop) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", daemon.0.id()))?;
    // User and system time are the 14th and 15th fields, in hundredths of a second.
    Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
