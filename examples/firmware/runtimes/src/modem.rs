//! A transport for a modem that keeps one TCP connection.
//!
//! The modem is made up, and the tests play its part. A real one differs in its commands, but not in this file's shape.
//! Both directions carry the connection's bytes. `ESCAPE` starts a command or a notice, and stands for itself when doubled.

use batchling::{Cause, Stream, TakeTurns, Transport};
use embedded_io_async::{ErrorType, Read, Write};

use crate::Serial;

const ESCAPE: u8 = 0x10;
/// Ends any connection, and opens one. The port, the host's length and the host follow.
const DIAL: u8 = b'D';
/// Each dial gets this answer, or `REFUSED`.
const CONNECTED: u8 = b'C';
const REFUSED: u8 = b'R';
/// Either side ends the connection.
const HANG_UP: u8 = b'H';

enum Received {
    Data(u8),
    Notice(u8),
}

/// The modem's driver.
pub struct Modem {
    serial: Serial,
    // The runner drops a future whose deadline has passed, so what must outlast an attempt is kept here.
    is_escaped: bool,
    unanswered_dials: u32,
}

impl Modem {
    /// A modem with no connection.
    pub fn new(serial: Serial) -> Self {
        Self { serial, is_escaped: false, unanswered_dials: 0 }
    }

    async fn receive(&mut self) -> Received {
        loop {
            match (self.serial.read().await, core::mem::take(&mut self.is_escaped)) {
                (ESCAPE, false) => self.is_escaped = true,
                (byte @ ESCAPE, true) | (byte, false) => return Received::Data(byte),
                (notice, true) => return Received::Notice(notice),
            }
        }
    }
}

impl Transport for Modem {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        let [high, low] = port.to_be_bytes();
        self.serial.write(&[ESCAPE, DIAL, high, low, host.len() as u8]);
        self.serial.write(host.as_bytes());
        self.unanswered_dials += 1;
        // What comes before this dial's answer belongs to earlier attempts.
        loop {
            let Received::Notice(answer @ (CONNECTED | REFUSED)) = self.receive().await else { continue };
            self.unanswered_dials = self.unanswered_dials.saturating_sub(1);
            match (self.unanswered_dials, answer) {
                (0, CONNECTED) => break,
                (0, _) => return Err(Cause::Refused),
                _ => {}
            }
        }
        Ok(TakeTurns::new(self).on_close(async |modem, _gracefully| modem.serial.write(&[ESCAPE, HANG_UP])))
    }
}

impl ErrorType for Modem {
    type Error = Cause;
}

impl Read for Modem {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Cause> {
        let mut len = 0;
        // This waits for the first byte, and then takes only those that have come.
        while len < buffer.len() && (len == 0 || self.serial.has_input()) {
            let Received::Data(byte) = self.receive().await else { return Err(Cause::Disconnected) };
            buffer[len] = byte;
            len += 1;
        }
        Ok(len)
    }
}

impl Write for Modem {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Cause> {
        for &byte in bytes {
            self.serial.write(&[byte, byte][..if byte == ESCAPE { 2 } else { 1 }]);
        }
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}
