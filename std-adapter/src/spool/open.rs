//! Opening a spool's file, or making it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use batchling::spool::{Failure, format};
use futures_lite::future::block_on;

use super::file::SpoolFile;
use crate::logging::emit;

const DEFAULT_SIZE: u64 = 1 << 30;
const MIN_SIZE: u64 = 64 * 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct SpoolSettings {
    pub path: Option<PathBuf>,
    pub size: Option<u64>,
}

/// A file that this process alone has, and a second handle on it.
pub(super) struct Locked {
    pub storage: SpoolFile,
    file: File,
}

impl Locked {
    /// Opens the file at `path`. If there is none, or an empty one, this makes a spool of `size` bytes there.
    pub fn open(path: &Path, size: Option<u64>) -> Result<Self, Failure> {
        let explain = |error: io::Error| match error.downcast::<Failure>() {
            Ok(failure) => failure,
            Err(error) => {
                emit!(error, "cannot open the spool {}: {error}", path.display());
                let is_full =
                    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge);
                if is_full { Failure::NoSpace } else { Failure::NoAccess }
            }
        };
        let file = open_or_create(path, size.unwrap_or(DEFAULT_SIZE)).map_err(explain)?;
        let len = file.metadata().map_err(explain)?.len();
        if size.is_some_and(|size| size != len) && len >= MIN_SIZE {
            emit!(
                warn,
                "the spool {} keeps its size of {len} bytes; to change that, drain it and delete it",
                path.display()
            );
        }
        // A process that was killed leaves bytes that can be read, and are not durable yet.
        file.sync_data().map_err(explain)?;
        Ok(Self { storage: SpoolFile::new(file.try_clone().map_err(explain)?, len), file })
    }

    /// Gives the storage, and what to call once that has proved to be a spool.
    pub fn split(self) -> (SpoolFile, impl FnOnce()) {
        (self.storage, move || _ = make_private(&self.file))
    }
}

fn open_or_create(path: &Path, size: u64) -> io::Result<File> {
    // An empty file, such as one from `mktemp`, stays locked while it is replaced.
    let _empty = match OpenOptions::new().read(true).write(true).open(path).and_then(lock) {
        Ok(file) if !file.metadata()?.is_file() => return Err(io::Error::other(Failure::NotASpool)),
        Ok(file) if file.metadata()?.len() > 0 => return Ok(file),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        missing_or_empty => missing_or_empty.ok(),
    };
    if size < MIN_SIZE {
        return Err(io::Error::other(Failure::TooSmall));
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut name = OsString::from(".");
    name.extend([path.file_name().unwrap_or_default(), ".batchling-new".as_ref()]);
    let draft = path.with_file_name(name);
    let file = lock(OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&draft)?)?;
    // Another process may have made the spool since the first look.
    if fs::metadata(&path).is_ok_and(|found| found.len() > 0) {
        _ = fs::remove_file(&draft);
        drop(file);
        return OpenOptions::new().read(true).write(true).open(&path).and_then(lock);
    }
    fill(&file, size).and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| _ = fs::remove_file(&draft))?;
    #[cfg(unix)]
    File::open(path.parent().unwrap_or(&path))?.sync_all()?;
    Ok(file)
}

fn lock(file: File) -> io::Result<File> {
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(Failure::InUse)),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Makes `file` an empty spool. It takes all its space now, so that a full disk cannot stop it from draining.
fn fill(file: &File, size: u64) -> io::Result<()> {
    make_private(file)?;
    file.set_len(0)?;
    fs4::fs_std::FileExt::allocate(file, size)?;
    file.set_len(size)?;
    block_on(format(SpoolFile::new(file.try_clone()?, size), fastrand::u32(..))).map_err(io::Error::other)?;
    file.sync_all()
}

/// Records may hold secrets, so only the file's owner may read it.
fn make_private(_file: &File) -> io::Result<()> {
    #[cfg(unix)]
    _file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(())
}
