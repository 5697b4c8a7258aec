//! A spool in a real file.

mod damage;
mod full;
mod inspecting;
mod opening;
mod owners;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use batchling_std::spool::{Failure, Status};
use batchling_std::{Builder, Error, Producer, Record};
use tempfile::TempDir;

use crate::support::{ClosedPort, PATIENCE};
use crate::{Broker, TOPIC, builder};

/// Sixteen segments of 16 KiB.
const SIZE: u64 = 256 << 10;
const SEGMENT: usize = 16 << 10;
const BLOCK: usize = 4096;

/// A folder, and the place of a spool in it.
struct Site {
    folder: TempDir,
    path: PathBuf,
    no_broker: ClosedPort,
}

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("spool"), folder, no_broker: ClosedPort::new() }
    }

    fn holding(bytes: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        fs::write(&site.path, bytes).unwrap();
        site
    }

    fn offline(&self) -> Builder {
        with_spool(builder(self.no_broker.address()), &self.path)
    }

    fn online(&self, broker: &Broker) -> Builder {
        with_spool(broker.builder(), &self.path)
    }

    /// Stores `values`, so many in each commit, and closes.
    fn store(&self, values: &[String], per_commit: usize) -> Status {
        let producer = self.offline().connect().unwrap();
        values.chunks(per_commit).for_each(|values| commit(&producer, values));
        close(&producer)
    }

    /// Gives what a new broker gets from the spool, and the status after that.
    fn drain(&self) -> (Vec<String>, Status) {
        let broker = Broker::start();
        let producer = self.online(&broker).connect().unwrap();
        let flushed = producer.flush(PATIENCE);
        let status = close(&producer);
        match flushed {
            Err(Error::Undelivered(failures)) => assert_eq!(failures.unknown, status.lost),
            flushed => assert_eq!((flushed, status.lost), (Ok(()), 0)),
        }
        assert_eq!(status.records, 0);
        (broker.values(), status)
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    fn mode(&self) -> u32 {
        fs::metadata(&self.path).unwrap().permissions().mode() & 0o777
    }

    fn set_mode(&self, mode: u32) {
        fs::set_permissions(&self.path, PermissionsExt::from_mode(mode)).unwrap();
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// Checks that opening the file fails with `failure`, and changes neither its bytes, its mode nor its folder.
    #[track_caller]
    fn assert_refused(&self, failure: Failure) {
        self.set_mode(0o644);
        let (bytes, names) = (self.bytes(), self.names());
        assert_eq!(self.offline().connect().unwrap_err(), Error::Spool(failure));
        assert!(self.bytes() == bytes);
        assert_eq!((self.mode(), self.names()), (0o644, names));
    }
}

fn with_spool(builder: Builder, path: &Path) -> Builder {
    builder.buffer_memory(128 << 10).flush_on_drop(Duration::ZERO).spool(path).spool_size(SIZE)
}

fn commit(producer: &Producer, values: &[String]) {
    let topic = producer.topic(TOPIC).unwrap();
    values.iter().for_each(|value| topic.send(Record::new(value)).unwrap());
    producer.sync(PATIENCE).unwrap();
}

fn close(producer: &Producer) -> Status {
    producer.close(Duration::ZERO).unwrap();
    producer.spool_status().unwrap()
}

/// Values of 100 bytes that can be found in a file.
fn readings(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("reading {number:04}{:.<88}", "")).collect()
}

fn offset_of(value: &str, bytes: &[u8]) -> usize {
    bytes.windows(value.len()).position(|window| window == value.as_bytes()).unwrap()
}
