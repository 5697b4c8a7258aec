//! An outbox in SQLite, as an application would write one. A producer without a spool sends its rows.

use anyhow::{Context, Result};
use batchling_std::Record;
use rusqlite::Connection;
use workload::spool::{Job, Report};

use crate::with_batchling::{PATIENCE, connect};
use crate::{commits, records, timed};

fn open(job: &Job) -> Result<Connection> {
    let database = Connection::open(job.file.as_ref().context("no file")?)?;
    // The cache is as large as batchling's pool, so that no commit spills.
    database.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA secure_delete = OFF;
         PRAGMA cache_size = -32768;
         CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY, key BLOB, value BLOB);",
    )?;
    Ok(database)
}

pub fn store(job: &Job) -> Result<Report> {
    let (database, mut records) = (open(job)?, records());
    let mut insert = database.prepare("INSERT INTO outbox (key, value) VALUES (?, ?)")?;
    timed(|| {
        for count in commits(job) {
            let transaction = database.unchecked_transaction()?;
            records.by_ref().take(count).try_for_each(|record| insert.execute(record).map(drop))?;
            transaction.commit()?;
        }
        Ok(job.records)
    })
}

pub fn drain(job: &Job) -> Result<Report> {
    let (database, producer) = (open(job)?, connect(&Job { file: None, ..job.clone() })?);
    let topic = producer.topic(&job.topic)?;
    let mut select = database.prepare("SELECT id, key, value FROM outbox ORDER BY id LIMIT ?")?;
    let mut delete = database.prepare("DELETE FROM outbox WHERE id <= ?")?;
    let limit = i64::try_from(job.commit.context("no size of a commit")?)?;
    timed(|| {
        let mut drained = 0;
        loop {
            let (mut rows, mut last) = (select.query([limit])?, None::<i64>);
            while let Some(row) = rows.next()? {
                topic.send(Record::new(row.get_ref(2)?.as_blob()?).key(row.get_ref(1)?.as_blob()?))?;
                last = Some(row.get(0)?);
            }
            let Some(last) = last else { return Ok(drained) };
            producer.flush(PATIENCE)?;
            drained += delete.execute([last])? as u64;
        }
    })
}
