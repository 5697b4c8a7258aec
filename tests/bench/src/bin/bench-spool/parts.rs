//! What each part of the benchmark runs, and its targets.

use anyhow::{Result, ensure};
use batchling_bench::Program;
use workload::spool::{Job, RECORD_LEN, Report, Task};

use crate::rsyslog::Rsyslog;
use crate::stage::Stage;
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Samples, Table, Target};

const MIB: u64 = 1 << 20;

const SPOOL: &str = "spool";
const SPOOL_OVERWRITING: &str = "spool, overwriting";
const SPOOL_EVICTED: &str = "spool, pages evicted";
const SPOOL_ONLINE: &str = "spool, online";
const ONLY_LATE: &str = "`store_only_late`";
const NO_SPOOL: &str = "no spool";
const PLAIN: &str = "plain writes";
const PLAIN_OVERWRITING: &str = "plain writes, overwriting";
const SQLITE: &str = "SQLite";
const RSYSLOG: &str = "rsyslog";

pub fn backlog(stage: &Stage, table: &mut Table) -> Result<()> {
    // Two backlogs go round this file. Its segments and commits are as large as those of the default size.
    let store = Job { file_len: 320 * MIB, ..stage.job(Task::Store, 2_000_000) };
    let drain = Job { task: Task::Deliver, records: 0, ..store.clone() };
    let plain = Job { task: Task::Write, write_len: MIB as usize, ..store.clone() };
    let commit = store.records / stage.trace(&store, false)?.syncs;
    stage.clear()?;
    let sqlite = Job { commit: Some(commit), ..stage.job(Task::SqliteStore, 500_000) };
    let rsyslog = Rsyslog { program: Program::prepare("rsyslog")?, folder: &stage.folder };

    let (mut storing, mut draining) = (Samples::default(), Samples::default());
    for _ in 0..stage.rounds {
        storing.add(SPOOL, stage.run(&store)?);
        draining.add(SPOOL, stage.deliver(&drain, store.records)?);
        stage.run(&store)?;
        stage.evict()?;
        draining.add(SPOOL_EVICTED, stage.deliver(&drain, store.records)?);
        stage.evict()?;
        storing.add(SPOOL_OVERWRITING, stage.run(&store)?);
        stage.clear()?;

        let first_lap = stage.run(&plain)?;
        storing.add(PLAIN, first_lap);
        draining.add(PLAIN, first_lap);
        stage.evict()?;
        storing.add(PLAIN_OVERWRITING, stage.run(&plain)?);
        stage.clear()?;

        storing.add(SQLITE, stage.run(&sqlite)?);
        draining.add(SQLITE, stage.deliver(&Job { task: Task::SqliteDrain, ..sqlite.clone() }, sqlite.records)?);
        stage.clear()?;

        let mut broker = stage.start_broker()?;
        storing.add(RSYSLOG, rsyslog.store(1000 / stage.shrink, &broker)?);
        stage.clear()?;
        // With fewer records, the first request may hold them all.
        draining.add(RSYSLOG, rsyslog.drain(50_000, &mut broker)?);
        stage.clear()?;
    }

    table.rates("Storing", &storing, &[SPOOL, SPOOL_OVERWRITING, PLAIN, PLAIN_OVERWRITING, SQLITE, RSYSLOG]);
    table.ratio("Storing", &storing, [SPOOL, PLAIN], AtLeast(0.6));
    table.ratio("Storing", &storing, [SPOOL_OVERWRITING, PLAIN_OVERWRITING], AtLeast(0.6));
    table.ratio("Storing", &storing, [SPOOL, SQLITE], AtLeast(5.0));
    table.ratio("Storing", &storing, [SPOOL, RSYSLOG], Target::None);
    table.rates("Draining", &draining, &[SPOOL, SPOOL_EVICTED, SQLITE, RSYSLOG]);
    table.ratio("Draining", &draining, [SPOOL, PLAIN], AtLeast(0.6));
    table.ratio("Draining", &draining, [SPOOL_EVICTED, PLAIN], AtLeast(0.6));
    table.ratio("Draining", &draining, [SPOOL, SQLITE], AtLeast(5.0));
    table.ratio("Draining", &draining, [SPOOL, RSYSLOG], Target::None);
    table.note(format!(
        "Plain writes are of 1 MiB, each with an `fdatasync`, and count {RECORD_LEN} bytes as a record. Both they and \
         the spool go to a new `fallocate`d file, or overwrite one whose pages have been evicted."
    ));
    table.note(format!(
        "SQLite commits {commit} records at once, as many as the spool stores for each `fdatasync`. \
         rsyslog syncs each record, and does not wait for the broker before it lets go of one."
    ));
    Ok(())
}

pub fn single(stage: &Stage, table: &mut Table) -> Result<()> {
    let job = |task| Job { commit: Some(1), write_len: 4096, ..stage.job(task, 1000) };
    let mut samples = Samples::default();
    for _ in 0..stage.rounds {
        for (case, task) in [(SPOOL, Task::Store), (SQLITE, Task::SqliteStore), (PLAIN, Task::Write)] {
            samples.add(case, stage.run(&job(task))?);
            stage.clear()?;
        }
        let online = job(Task::Store);
        samples.add(SPOOL_ONLINE, stage.deliver(&online, online.records)?);
        stage.clear()?;
    }
    let title = "One record a commit";
    table.rates(title, &samples, &[SPOOL, SPOOL_ONLINE, SQLITE, PLAIN]);
    table.ratio(title, &samples, [SPOOL, SQLITE], Target::None);
    table.ratio(title, &samples, [SPOOL, PLAIN], Target::None);
    table.note("With one record a commit, plain writes are of 4 KiB.".into());
    Ok(())
}

pub fn online(stage: &Stage, table: &mut Table) -> Result<()> {
    let job = stage.job(Task::Deliver, 4_000_000);
    with_and_without("To the discarding broker", stage, table, &job, |job| stage.deliver(job, job.records))
}

pub fn kafka(stage: &Stage, table: &mut Table) -> Result<()> {
    let (kafka, _cluster) = batchling_bench::kafka();
    let deliver = |job: &Job| {
        let topic = kafka.new_topic(6, &[]);
        let report = stage.run(&Job { broker: Some(kafka.bootstrap().into()), topic: topic.clone(), ..job.clone() })?;
        let delivered: u64 = kafka.end_offsets(&topic).iter().sum();
        ensure!(delivered == job.records, "Kafka has got {delivered} of {} records", job.records);
        kafka.delete_topic(&topic);
        Ok(report)
    };
    let job = stage.job(Task::Deliver, 2_000_000);
    // The JVM compiles the broker while it runs.
    for _ in 0..3 {
        deliver(&Job { file: None, ..job.clone() })?;
    }
    table.note("Kafka is one broker on the same CPUs and disk. It does not sync what it is sent.".into());
    with_and_without("To Kafka", stage, table, &job, deliver)
}

fn with_and_without(
    title: &str,
    stage: &Stage,
    table: &mut Table,
    job: &Job,
    deliver: impl Fn(&Job) -> Result<Report>,
) -> Result<()> {
    let mut samples = Samples::default();
    for _ in 0..stage.rounds {
        samples.add(NO_SPOOL, deliver(&Job { file: None, ..job.clone() })?);
        for (case, only_late) in [(SPOOL, false), (ONLY_LATE, true)] {
            samples.add(case, deliver(&Job { only_late, ..job.clone() })?);
            stage.clear()?;
        }
    }
    table.rates(title, &samples, &[NO_SPOOL, SPOOL, ONLY_LATE]);
    table.ratio(title, &samples, [SPOOL, NO_SPOOL], AtLeast(0.5));
    table.ratio(title, &samples, [ONLY_LATE, NO_SPOOL], Target::None);
    Ok(())
}

pub fn counts(stage: &Stage, table: &mut Table) -> Result<()> {
    let single = Job { commit: Some(1), ..stage.job(Task::Store, 1000) };
    for (link, is_online) in [("offline", false), ("online", true)] {
        let calls = stage.trace(&single, is_online)?;
        stage.clear()?;
        // A new segment takes a sync of its own, and so may the outcomes of each interval. Rounding leaves those out.
        let each = (calls.syncs as f64 / single.records as f64 * 10.0).round() / 10.0;
        let case = format!("`fdatasync` for a `send` and `sync`, {link} ({} for {})", calls.syncs, single.records);
        table.figure(&case, each.into(), AtMost(1.0));
    }
    let bulk = |task| stage.job(task, 1_000_000);
    let only_late = Job { only_late: true, ..bulk(Task::Deliver) };
    for (case, job, is_online) in [
        ("offline", bulk(Task::Store), false),
        ("online", bulk(Task::Deliver), true),
        ("`store_only_late`, at full speed", only_late.clone(), true),
        ("`store_only_late`, flushing every 10,000 records", Job { commit: Some(10_000), ..only_late }, true),
        ("one record a commit", single, false),
    ] {
        let ratio = stage.trace(&job, is_online)?.bytes_written as f64 / (job.records * RECORD_LEN as u64) as f64;
        stage.clear()?;
        table.figure(&format!("Bytes written for a byte of keys and values: {case}"), ratio.into(), Target::None);
    }
    table.note("Calls and bytes are counted by strace, in one run each.".into());
    Ok(())
}

pub fn start(stage: &Stage, table: &mut Table) -> Result<()> {
    let mut peaks = Vec::new();
    for (stored, bytes, file_len) in [("10 MiB", 10 * MIB, 1024 * MIB), ("10 GiB", 10_240 * MIB, 13_312 * MIB)] {
        ensure!(stage.free_bytes()? > file_len + 1024 * MIB, "the disk has no room for {} MiB", file_len / MIB);
        let store = Job { file_len, ..stage.job(Task::Store, bytes.div_ceil(RECORD_LEN as u64)) };
        let start = Job { task: Task::Start, ..store.clone() };
        let mut samples = Samples::default();
        samples.add(SPOOL, stage.run(&store)?);
        for _ in 0..stage.rounds {
            stage.evict()?;
            samples.add("pages evicted", stage.run(&start)?);
            samples.add("warm", stage.run(&start)?);
        }
        stage.clear()?;
        table.rates(&format!("Storing {stored}, once"), &samples, &[SPOOL]);
        for case in ["warm", "pages evicted"] {
            let millis = samples.figure(case, |report| report.seconds * 1e3);
            table.figure(&format!("Start with {stored} stored, {case} (ms)"), millis, AtMost(250.0));
        }
        let peak = samples.figure("warm", |report| report.peak_bytes as f64 / MIB as f64);
        table.figure(&format!("Start with {stored} stored, peak resident memory (MiB)"), peak, Target::None);
        peaks.push(peak.median);
    }
    table.figure("**Memory with 10 GiB stored / with 10 MiB**", (peaks[1] / peaks[0]).into(), AtMost(1.1));
    table.note("A start is the call of `connect`. The stored sizes count only keys and values.".into());
    Ok(())
}
