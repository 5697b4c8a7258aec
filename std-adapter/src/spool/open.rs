//! Opening a spool's file, or making it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use batchling::spool::{Failure, format};
use futures_lite::future::block_on;

use super::file::SpoolFile;
use crate::logging::emit;

const DEFAULT_SIZE: u64 = 1 << 30;
const MIN_SIZE: u64 = 64 * 1024;
/// A lock can outlast its owner for a moment: while a killed process ends, or until a child process has started.
const LOCK_GRACE: Duration = Duration::from_millis(500);
const LOCK_PAUSE: Duration = Duration::from_millis(5);
/// Records may hold secrets, so only the file's owner may read it.
#[cfg(unix)]
const PRIVATE: u32 = 0o600;

#[derive(Clone, Debug, Default)]
pub(crate) struct SpoolSettings {
    pub path: Option<PathBuf>,
    pub size: Option<u64>,
}

/// A file that this process alone has.
pub(super) struct Locked<'a> {
    path: &'a Path,
    file: File,
    len: u64,
    wanted_size: Option<u64>,
}

impl<'a> Locked<'a> {
    /// Opens the file at `path`. If there is none, or an empty one, this makes a spool of `size` bytes there.
    pub fn open(path: &'a Path, size: Option<u64>) -> Result<(Self, SpoolFile), Failure> {
        let open = || {
            let file = open_or_create(path, size.unwrap_or(DEFAULT_SIZE))?;
            // A process that was killed leaves bytes that can be read, and are not durable yet.
            file.sync_data()?;
            let len = file.metadata()?.len();
            let storage = SpoolFile::new(file.try_clone()?, len);
            Ok((Self { path, file, len, wanted_size: size }, storage))
        };
        open().map_err(|error| explain(path, error))
    }

    /// The file has proved to be a spool that was made with at least `size` bytes, so it may be changed now.
    pub fn adopt(self, size: u64) {
        let (path, len) = (self.path.display(), self.len.max(size));
        if let Err(error) = make_private(&self.file) {
            emit!(warn, "other users may be able to read the spool {path}: {error}");
        }
        if self.len < size {
            emit!(warn, "the spool {path} has been cut short, from {size} bytes to {}", self.len);
            if let Err(error) = allocate(&self.file, size) {
                emit!(warn, "the spool {path} cannot get its size back: {error}");
            }
        }
        if self.wanted_size.is_some_and(|wanted| wanted != len) {
            emit!(warn, "the spool {path} keeps its size of {len} bytes; to change that, drain it and delete it");
        }
    }
}

/// A [`Failure`] has no room for the system's reason, so that goes to the log.
fn explain(path: &Path, error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| {
        emit!(error, "cannot open the spool {}: {error}", path.display());
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Failure::NoSpace,
            _ => Failure::NoAccess,
        }
    })
}

fn open_or_create(path: &Path, size: u64) -> io::Result<File> {
    // An empty file, such as one from `mktemp`, stays locked while it is replaced.
    let _empty = match open_existing(path) {
        Ok(file) if file.metadata()?.len() > 0 => return Ok(file),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        missing_or_empty => missing_or_empty.ok(),
    };
    if size < MIN_SIZE {
        return Err(io::Error::other(Failure::TooSmall));
    }
    let path = follow_links(path)?;
    let mut name = OsString::from(".");
    name.extend([path.file_name().unwrap_or_default(), ".batchling-new".as_ref()]);
    let (draft, folder) = (path.with_file_name(name), path.parent().unwrap_or(&path));
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, PRIVATE);
    let file = lock(options.read(true).write(true).create(true).truncate(false).open(&draft)?)?;
    // Another process may have made the spool since the first look.
    if fs::metadata(&path).is_ok_and(|found| found.len() > 0) {
        _ = fs::remove_file(&draft);
        drop(file);
        return open_existing(&path);
    }
    fill(&file, size, folder).and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| _ = fs::remove_file(&draft))?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(file)
}

fn open_existing(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other(Failure::NotASpool));
    }
    lock(OpenOptions::new().read(true).write(true).open(path)?)
}

/// Where `path` leads, even if nothing is there yet. Links that form a loop have made `open_existing` fail.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    while let Ok(target) = fs::read_link(&path) {
        path.pop();
        path.push(target);
    }
    Ok(path)
}

fn lock(file: File) -> io::Result<File> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_GRACE => thread::sleep(LOCK_PAUSE),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other(Failure::InUse)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Makes `file`, which is in `folder`, an empty spool.
fn fill(file: &File, size: u64, folder: &Path) -> io::Result<()> {
    file.set_len(0)?;
    // An allocation that fails would first fill the disk for everyone. Some file systems always report no space.
    if let Ok(free @ 1..) = fs4::available_space(folder)
        && free < size
    {
        return Err(io::Error::new(ErrorKind::StorageFull, format!("it needs {size} bytes, and {free} are free")));
    }
    allocate(file, size)?;
    block_on(format(SpoolFile::new(file.try_clone()?, size), fastrand::u32(..))).map_err(io::Error::other)?;
    file.sync_all()
}

/// Takes all the file's space now, so that a full disk cannot stop the spool from draining.
fn allocate(file: &File, size: u64) -> io::Result<()> {
    fs4::fs_std::FileExt::allocate(file, size)?;
    file.set_len(size)
}

fn make_private(_file: &File) -> io::Result<()> {
    #[cfg(unix)]
    _file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(PRIVATE))?;
    Ok(())
}
