//! SaslAuthenticate, versions 0 and 1.

use core::ops::RangeInclusive;

use super::{Api, Decoder, START, Step, Writer};
use crate::ErrorCode;

pub const KEY: u8 = 36;
pub const VERSIONS: RangeInclusive<u8> = 0..=1;
/// From this version on, a reply tells how long the session lasts.
const WITH_LIFETIME: u8 = 1;

pub const fn api(version: u8) -> Api {
    Api::classic(KEY, version)
}

/// Writes the body up to the mechanism's message, which the caller sends next.
pub fn write_start(out: &mut Writer<'_>, message_len: usize) {
    out.i32(message_len as i32);
}

pub enum Event {
    Status(ErrorCode),
    /// The next byte of the mechanism's message, which may be longer than the receive buffer.
    MessageByte(u8),
    /// The time until the session ends. It is zero if the session does not end.
    SessionLifetime {
        millis: i64,
    },
}

const MESSAGE_LEN: Step = 1;
const MESSAGE: Step = 2;

pub fn read(reply: &mut Decoder<'_>) -> Option<Event> {
    loop {
        match reply.next_step()? {
            START => {
                let code = reply.error_code();
                reply.skip_string(); // error_message
                reply.go_to(MESSAGE_LEN);
                return reply.emit(Event::Status(code));
            }
            MESSAGE_LEN => {
                reply.begin_array();
                reply.go_to(MESSAGE);
            }
            MESSAGE if reply.next_item() => {
                let byte = reply.u8();
                return reply.emit(Event::MessageByte(byte));
            }
            _ if reply.version() >= WITH_LIFETIME => {
                let millis = reply.i64();
                reply.finish();
                return reply.emit(Event::SessionLifetime { millis });
            }
            _ => reply.finish(),
        }
    }
}
