//! Looking at a spool's file without changing it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

use batchling::spool::{Failure, Inspection};
use futures_lite::future::block_on;

use super::file::SpoolFile;

/// Reads and checks all that the spool at `path` has yet to deliver. It never makes, writes or locks the file.
///
/// A file that is no usable spool gives [`ErrorKind::InvalidData`], with a [`Failure`] inside.
/// While the spool [is in use](is_in_use), records that are overwritten during the call look like damage.
pub fn inspect(path: impl AsRef<Path>) -> io::Result<Inspection> {
    let file = open(path.as_ref())?;
    let len = file.metadata()?.len();
    block_on(batchling::spool::inspect(SpoolFile::new(file, len))).map_err(|failure| match failure {
        Failure::TooSmall => invalid(Failure::NotASpool),
        failure => invalid(failure),
    })
}

/// Whether a producer or a publisher has the spool at `path` open, in this process or another.
pub fn is_in_use(path: impl AsRef<Path>) -> io::Result<bool> {
    // An owner that starts now waits out this lock, which ends with the call.
    match open(path.as_ref())?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn open(path: &Path) -> io::Result<File> {
    // Opening a named pipe would wait for its writer.
    if fs::metadata(path)?.is_file() { File::open(path) } else { Err(invalid(Failure::NotASpool)) }
}

fn invalid(failure: Failure) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, failure)
}
