//! FindCoordinator, version 1.

use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, START, Step};

pub const API: Api = Api::classic(10, 1);

pub fn write(out: &mut Writer<'_>, group_id: &str) {
    out.string(group_id);
    out.i8(0); // key_type: group
}

pub fn write_for_transaction(out: &mut Writer<'_>, transactional_id: &str) {
    out.string(transactional_id);
    out.i8(1); // key_type: transaction
}

pub enum Reply<'a> {
    Coordinator { id: i32, host: &'a [u8], port: i32 },
    Error(ErrorCode),
}

const COORDINATOR: Step = 1;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Reply<'a>> {
    loop {
        if reply.next_step()? == START {
            let (_throttle, code) = (reply.throttle(), reply.error_code());
            if code != ErrorCode::NONE {
                reply.finish();
                return reply.emit(Reply::Error(code));
            }
            reply.skip_string(); // error_message
            reply.go_to(COORDINATOR);
        } else {
            let coordinator = Reply::Coordinator { id: reply.i32(), host: reply.string(), port: reply.i32() };
            reply.finish();
            return reply.emit(coordinator);
        }
    }
}
