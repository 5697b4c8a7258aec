//! What stands in for a firmware's HAL, for RTIC's monotonic and for a TLS library.

use batchling::Transport;
use batchling_testkit::{Cluster, Simulation};

pub fn modem() -> impl Transport {
    Simulation::new(&Cluster::new(1)).transport()
}

pub mod board {
    pub fn millis() -> u64 {
        0
    }

    pub fn new_reading() -> Option<[u8; 2]> {
        None
    }

    pub fn sleep_until(section: critical_section::CriticalSection<'_>, millis: u64) {}
}

pub struct Mono;
pub struct MonoInstant(u64);

impl Mono {
    pub fn now() -> MonoInstant {
        MonoInstant(0)
    }

    pub async fn delay_until(at: MonoInstant) {}
}

impl MonoInstant {
    pub fn from_ticks(ticks: u64) -> Self {
        Self(ticks)
    }

    pub fn as_ticks(&self) -> u64 {
        self.0
    }
}

pub mod your_tls {
    use embedded_io_async::{ErrorKind, ErrorType, Read, Write};

    pub type Error = ErrorKind;

    pub struct Session<'a, S>(S, &'a mut [u8]);

    pub async fn connect<'a, S: Read + Write>(
        stream: S,
        host: &str,
        buffer: &'a mut [u8],
    ) -> Result<Session<'a, S>, Error> {
        Ok(Session(stream, buffer))
    }

    impl<S> Session<'_, S> {
        pub async fn finish(self, gracefully: bool) -> S {
            self.0
        }
    }

    impl<S> ErrorType for Session<'_, S> {
        type Error = Error;
    }

    impl<S> Read for Session<'_, S> {
        async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
            Ok(0)
        }
    }

    impl<S> Write for Session<'_, S> {
        async fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
            Ok(bytes.len())
        }

        async fn flush(&mut self) -> Result<(), Error> {
            Ok(())
        }
    }
}
