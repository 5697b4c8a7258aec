//! Asking the registry, through its brief outages.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use batchling_std::registry::{Registry, Schema};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// The kinds of schema that the command can use.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Avro,
    Json,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Avro, Self::Json].into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Avro => "avro",
            Self::Json => "json",
        }
    }

    pub fn check(self, schema: &Schema) -> Result<()> {
        let (id, found) = (schema.id, &schema.kind);
        ensure!(Self::named(found) == Some(self), "schema {id} is {found}, but -s says {}", self.name());
        Ok(())
    }
}

pub struct Lookup {
    registry: Registry,
    limit: Duration,
}

impl Lookup {
    pub fn new(registry: Registry, limit: Duration) -> Self {
        Self { registry: registry.timeout(limit), limit }
    }

    /// The inner error concerns only this schema. The outer one says that the registry cannot be used at all.
    pub fn ask(&self, question: impl Fn(&Registry) -> io::Result<Schema>) -> Result<Result<Schema>> {
        let started = Instant::now();
        loop {
            let error = match question(&self.registry) {
                Ok(schema) => return Ok(Ok(schema)),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::NotFound | ErrorKind::FileTooLarge => return Ok(Err(error.into())),
                ErrorKind::NotConnected if started.elapsed() + RETRY_PAUSE < self.limit => thread::sleep(RETRY_PAUSE),
                _ => return Err(error.into()),
            }
        }
    }
}
