//! How much of a slow uplink carries records that are acknowledged, for batchling, Java and librdkafka.
//!
//! Its argument is the path of the `batchling` command. The runs mostly wait, so all of them go at once.

use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use anyhow::{Context, Result, ensure};
use batchling_kafka::{Cluster, Listener, Proxy, java};

/// Each client is given as many records as its link carries in this time. Java's expire after 120 s.
const BACKLOG_SECONDS: usize = 90;
/// A client that has not finished by then is stopped.
const LIMIT: Duration = Duration::from_secs(200);
const TARGET_SHARE: f64 = 0.85;
const PARTITIONS: u32 = 6;
/// A key is `@` and the record's number, so that the record can be recognised on the wire and in the log.
const KEY_BYTES: usize = 10;
const BATCH_HEADER_BYTES: usize = 61;

#[derive(Clone, Copy, PartialEq)]
enum Client {
    Batchling,
    Java,
    Librdkafka,
}

const CLIENTS: [Client; 3] = [Client::Batchling, Client::Java, Client::Librdkafka];

impl Client {
    /// The command that sends a file's lines with the client's defaults.
    fn command(self, batchling: &str, broker: &str, topic: &str, file: &str) -> Command {
        let kcat_flags = ["-b", broker, "-t", topic, "-K:", "-l", file];
        let (mut command, arguments) = match self {
            Self::Batchling => (Command::new(batchling), [&["produce"], &kcat_flags[..]].concat()),
            Self::Java => (java::command("Lines"), vec![broker, topic, file]),
            // Without -E, kcat exits when its only connection times out, although librdkafka would go on.
            Self::Librdkafka => (Command::new("kcat"), [&["-P", "-E"], &kcat_flags[..]].concat()),
        };
        command.args(arguments).stderr(if self == Self::Batchling { Stdio::inherit() } else { Stdio::null() });
        command
    }
}

#[derive(Clone, Copy)]
struct Case {
    bytes_per_second: u32,
    round_trip: Duration,
    value_bytes: usize,
}

impl Case {
    fn all() -> Vec<Self> {
        let loads = [(2_000, 100), (20_000, 100), (200_000, 100), (20_000, 900_000), (200_000, 900_000)];
        let delayed = |(bytes_per_second, value_bytes)| {
            [50, 600].map(|millis| Self { bytes_per_second, round_trip: Duration::from_millis(millis), value_bytes })
        };
        loads.map(delayed).concat()
    }

    fn records(&self) -> usize {
        (self.bytes_per_second as usize * BACKLOG_SECONDS).div_ceil(KEY_BYTES + self.value_bytes + 10)
    }

    fn write_input(&self) -> Result<String> {
        let file = env::temp_dir().join(format!("{}-{}.txt", self.bytes_per_second, self.value_bytes));
        let value = "x".repeat(self.value_bytes);
        fs::write(&file, String::from_iter((0..self.records()).map(|number| format!("@{number:09}:{value}\n"))))?;
        Ok(file.display().to_string())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, delay) = (self.bytes_per_second / 1000, self.round_trip.as_millis());
        match self.value_bytes {
            bytes @ ..1000 => write!(f, "{rate} kB/s | {delay} ms | {bytes} B"),
            bytes => write!(f, "{rate} kB/s | {delay} ms | {} kB", bytes / 1000),
        }
    }
}

/// The records that some bytes hold.
struct Count {
    distinct: usize,
    repeats: usize,
}

impl Count {
    fn of<'a>(streams: impl IntoIterator<Item = &'a Vec<u8>>) -> Self {
        let is_key = |bytes: &&[u8]| bytes[0] == b'@' && bytes[1..].iter().all(u8::is_ascii_digit);
        let keys = Vec::from_iter(streams.into_iter().flat_map(|bytes| bytes.windows(KEY_BYTES).filter(is_key)));
        let distinct = keys.iter().collect::<HashSet<_>>().len();
        Self { distinct, repeats: keys.len() - distinct }
    }
}

/// One client in one case.
struct Run {
    case: Case,
    client: Client,
    listener: &'static str,
    input: String,
}

struct Finished {
    all_acknowledged: bool,
    /// From the first connection to the client's exit.
    elapsed: Duration,
    sent: Vec<Vec<u8>>,
}

impl Run {
    fn send(&self, batchling: &str, proxy: &Proxy) -> Result<Finished> {
        proxy.limit_uplink(self.case.bytes_per_second);
        proxy.delay(self.case.round_trip / 2);
        proxy.capture();
        let mut command = self.client.command(batchling, &proxy.address().to_string(), self.listener, &self.input);
        let (mut child, mut started) = (command.spawn()?, Instant::now());
        let spawned = started;
        let status = loop {
            thread::sleep(Duration::from_millis(20));
            if proxy.connections() == 0 && spawned.elapsed() < LIMIT {
                started = Instant::now();
            } else if started.elapsed() > LIMIT {
                child.kill()?;
            }
            if let Some(status) = child.try_wait()? {
                break status;
            }
        };
        let (elapsed, sent) = (started.elapsed(), proxy.captured());
        proxy.take_down();
        Ok(Finished { all_acknowledged: status.success(), elapsed, sent })
    }

    fn score(&self, kafka: &Cluster, finished: &Finished) -> Score {
        let batches = Vec::from_iter((0..PARTITIONS).flat_map(|partition| kafka.batches(self.listener, partition)));
        let stored = Count::of(batches.iter().map(|batch| &batch.bytes));
        let bytes: usize = batches.iter().map(|batch| batch.bytes.len() - BATCH_HEADER_BYTES).sum();
        let distinct_bytes = bytes as f64 * stored.distinct as f64 / (stored.distinct + stored.repeats).max(1) as f64;
        let capacity = f64::from(self.case.bytes_per_second) * finished.elapsed.as_secs_f64();
        let is_complete = finished.all_acknowledged && stored.distinct == self.case.records();
        Score {
            share: distinct_bytes / capacity,
            is_complete,
            sent_twice: Count::of(&finished.sent).repeats,
            stored_twice: stored.repeats,
        }
    }
}

struct Score {
    /// The part of the link's capacity that the stored records account for, each counted once.
    share: f64,
    /// Every record was acknowledged. Otherwise `share` is only an upper bound on what was.
    is_complete: bool,
    sent_twice: usize,
    stored_twice: usize,
}

impl Score {
    fn meets_target(&self) -> bool {
        self.is_complete && self.share >= TARGET_SHARE && self.sent_twice + self.stored_twice == 0
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = if self.is_complete { "" } else { "unfinished, at most " };
        write!(f, "{bound}{:.0}%; {}, {}", self.share * 100.0, self.sent_twice, self.stored_twice)
    }
}

fn main() -> Result<()> {
    let batchling = &env::args().nth(1).context("run this through `tests/run bench links`")?;
    let mut runs = Vec::new();
    for case in Case::all() {
        let input = case.write_input()?;
        for client in CLIENTS {
            // A broker advertises one address for each listener, so each proxy needs its own. It names the topic too.
            runs.push(Run { case, client, listener: format!("LINK{}", runs.len()).leak(), input: input.clone() });
        }
    }
    let settings = Cluster::with_brokers(1).property("num.network.threads", "1");
    let proxied = |run: &Run| Listener::new(run.listener, "PLAINTEXT").proxied();
    let kafka = &runs.iter().fold(settings, |settings, run| settings.listener(proxied(run))).start();
    runs.iter().for_each(|run| kafka.create_topic(run.listener, PARTITIONS, &[]));
    // A new broker takes seconds over its first producer, which no client should be charged for.
    Client::Batchling.command(batchling, kafka.bootstrap(), &kafka.new_topic(1, &[]), &runs[0].input).status()?;

    let finished = thread::scope(|scope| {
        let threads = Vec::from_iter(runs.iter().map(|run| {
            // Clients that all started at once would wait for the CPU, and not for their links.
            thread::sleep(Duration::from_secs(1));
            scope.spawn(move || run.send(batchling, kafka.broker(1).proxy(run.listener)))
        }));
        threads.into_iter().map(|thread| thread.join().expect("a run panicked")).collect::<Result<Vec<_>>>()
    })?;
    let scores = Vec::from_iter(runs.iter().zip(&finished).map(|(run, finished)| run.score(kafka, finished)));

    println!("Each cell: the share of the link; records sent twice, records stored twice.\n");
    println!("| uplink | round trip | values | batchling | Java | librdkafka |\n|---|---|---|---|---|---|");
    let (rows, _) = scores.as_chunks();
    for (case, [ours, java, librdkafka]) in Case::all().iter().zip(rows) {
        println!("| {case} | {ours} | {java} | {librdkafka} |");
    }
    let misses = rows.iter().filter(|[ours, ..]| !ours.meets_target()).count();
    ensure!(misses == 0, "batchling misses the target of {:.0}%, none twice, in {misses} cases", TARGET_SHARE * 100.0);
    Ok(())
}
