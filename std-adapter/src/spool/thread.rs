//! The thread that reads and writes a spool, so that no sync holds up the sockets.

use std::thread;

use batchling::Error;
use batchling::spool::{Failure, Spool};
use futures_lite::future::block_on;

use super::file::SpoolFile;
use super::open::{Locked, SpoolSettings};
use crate::reactor::no_resources;

/// Runs a spool on a thread of its own, which ends with its client. It has let go of the file by the time that a close
/// returns.
pub(crate) fn spawn(spool: Spool<SpoolFile>) -> Result<(), Error> {
    thread::Builder::new()
        .name("batchling-spool".into())
        .spawn(|| block_on(spool.run()))
        .map(drop)
        .map_err(no_resources)
}

/// Opens the spool of `settings` with `attach`, if there is one.
pub(crate) fn attach(
    settings: &SpoolSettings,
    attach: impl AsyncFnOnce(SpoolFile) -> Result<Spool<SpoolFile>, Error>,
) -> Result<Option<Spool<SpoolFile>>, Error> {
    let Some(path) = &settings.path else {
        return settings.size.map_or(Ok(None), |_| Err(Error::Config("a spool's size needs the spool's file too")));
    };
    let (file, storage) = Locked::open(path, settings.size)?;
    let spool = block_on(attach(storage)).map_err(|error| match error {
        // A file that has just been made is large enough.
        Error::Spool(Failure::TooSmall) => Failure::NotASpool.into(),
        error => error,
    })?;
    file.adopt(spool.size());
    Ok(Some(spool))
}
