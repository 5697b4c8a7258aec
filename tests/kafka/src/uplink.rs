//! A slow link with a bounded buffer in front of it, as a modem has.

use std::io;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use socket2::SockRef;

const BUFFER_BYTES: usize = 32 * 1024;
/// A TCP segment on Ethernet. Loopback's 64 KiB ones would give the client a send buffer of megabytes.
const SEGMENT_BYTES: usize = 1448;

/// One queue for all connections, served first in, first out.
#[derive(Clone, Copy)]
pub struct Uplink {
    bytes_per_second: u32,
    /// When the last byte in the queue will have left.
    idle_at: Instant,
}

impl Uplink {
    pub fn new(bytes_per_second: u32) -> Self {
        Self { bytes_per_second, idle_at: Instant::now() }
    }

    /// Keeps the kernel from taking in far more than the buffer holds, on each connection that `listener` accepts.
    pub fn shrink_buffers(listener: &TcpListener) -> io::Result<()> {
        let socket = SockRef::from(listener);
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.set_tcp_mss(SEGMENT_BYTES as u32)
    }

    /// How much to carry at a time: 20 ms' worth, within limits.
    pub fn packet_bytes(&self) -> usize {
        (self.bytes_per_second as usize / 50).clamp(256, BUFFER_BYTES / 2)
    }

    /// Gives when the last of these bytes leaves.
    pub fn enqueue(&mut self, bytes: usize) -> Instant {
        self.idle_at = self.idle_at.max(Instant::now()) + self.time_to_carry(bytes);
        self.idle_at
    }

    pub fn time_until_room(&self) -> Duration {
        self.idle_at.saturating_duration_since(Instant::now()).saturating_sub(self.time_to_carry(BUFFER_BYTES))
    }

    fn time_to_carry(&self, bytes: usize) -> Duration {
        Duration::from_secs(bytes as u64) / self.bytes_per_second
    }
}
