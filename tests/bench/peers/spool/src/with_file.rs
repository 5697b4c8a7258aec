//! What the disk can do with no format at all.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise, posix_fallocate};
use workload::spool::{Job, RECORD_LEN, Report, record};

use crate::timed;

/// Writes from the start of the file. A new file takes all its space first, as a spool does.
pub fn write(job: &Job) -> Result<Report> {
    let path = job.file.as_ref().context("no file")?;
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    posix_fallocate(&file, 0, job.file_len.try_into()?)?;
    file.sync_all()?;
    let bytes = Vec::from_iter((0..).flat_map(record).take(job.write_len));
    let per_write = job.commit.unwrap_or((job.write_len / RECORD_LEN) as u64);
    let writes = job.records.div_ceil(per_write);
    timed(|| {
        (0..writes).try_for_each(|_| file.write_all(&bytes).and_then(|()| file.sync_data()))?;
        Ok(writes * per_write)
    })
}

pub fn evict(job: &Job) -> Result<Report> {
    let file = File::open(job.file.as_ref().context("no file")?)?;
    // The kernel drops only clean pages.
    file.sync_all()?;
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    Ok(Report::default())
}
