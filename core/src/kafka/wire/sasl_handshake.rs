//! SaslHandshake, version 1.

use super::{Api, Decoder, START, Step, Writer};
use crate::ErrorCode;

pub const KEY: u8 = 17;
pub const API: Api = Api::classic(KEY, 1);

pub fn write(out: &mut Writer<'_>, mechanism: &str) {
    out.string(mechanism);
}

pub enum Event<'a> {
    Status(ErrorCode),
    /// The name of a mechanism that the broker offers.
    Mechanism(&'a [u8]),
}

const MECHANISMS: Step = 1;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a>> {
    loop {
        match reply.next_step()? {
            START => {
                let code = reply.error_code();
                reply.begin_array();
                reply.go_to(MECHANISMS);
                return reply.emit(Event::Status(code));
            }
            _ if reply.next_item() => {
                let name = reply.string();
                return reply.emit(Event::Mechanism(name));
            }
            _ => reply.finish(),
        }
    }
}
