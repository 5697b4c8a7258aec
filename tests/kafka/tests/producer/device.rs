//! The core as a device runs it: one socket that takes turns, the portable checksum, and no wall clock.

use std::io;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use batchling::{Capacity, Cause, Config, Instant, Platform, Producer, Runner, Stream, TakeTurns, Transport};
use batchling_kafka::PATIENCE;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embedded_io_async::{ErrorType, Read, Write};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};

/// A producer, and a thread for its runner that ends when this is dropped.
pub struct Device {
    pub producer: Producer,
    wire: Wire,
    runtime: Runtime,
}

impl Device {
    pub fn start(config: Config, capacity: Capacity) -> Self {
        Self::start_with(config, capacity, |_| {})
    }

    pub fn start_with(config: Config, capacity: Capacity, set_up: fn(&mut Runner)) -> Self {
        let uptime = Arc::new(Uptime(std::time::Instant::now()));
        let (producer, mut runner) = batchling::with_heap::<CriticalSectionRawMutex>(config, capacity, uptime).unwrap();
        set_up(&mut runner);
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (wire, handle) = (Wire::default(), runtime.handle().clone());
        let transport = wire.clone();
        runtime.spawn_blocking(move || handle.block_on(futures_lite::future::or(runner.run(transport), tick())));
        Self { producer, wire, runtime }
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub fn flush(&self) {
        self.block_on(self.producer.flush(PATIENCE)).unwrap();
    }

    /// All that it has written to its sockets.
    pub fn written(&self) -> Vec<u8> {
        self.wire.0.lock().unwrap().clone()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        _ = self.block_on(self.producer.close(Duration::ZERO));
    }
}

/// Waking early is harmless, so a tick serves as the timer.
async fn tick() {
    loop {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

struct Uptime(std::time::Instant);

impl Platform for Uptime {
    fn now(&self) -> Instant {
        Instant::from_millis(self.0.elapsed().as_millis() as u64)
    }

    fn wake_at(&self, _: Instant, _: &Waker) {}
}

#[derive(Clone, Default)]
struct Wire(Arc<Mutex<Vec<u8>>>);

struct Socket(TcpStream, Wire);

impl Transport for Wire {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        let stream = TcpStream::connect((host, port)).await.map_err(|_| Cause::Refused)?;
        stream.set_nodelay(true).unwrap();
        Ok(TakeTurns::new(Socket(stream, self.clone())))
    }
}

impl ErrorType for Socket {
    type Error = io::Error;
}

impl Read for Socket {
    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).await
    }
}

impl Write for Socket {
    async fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(stream, Wire(written)) = self;
        stream.write(bytes).await.inspect(|&len| written.lock().unwrap().extend(&bytes[..len]))
    }

    async fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
