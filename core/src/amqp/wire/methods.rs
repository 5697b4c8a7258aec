//! Writing the methods that are not entries: those of the connection, the channels and the transaction.

use super::method_id::{self, MethodId};
use super::table::{long_value, short_string};
use super::{Channel, FRAME_END, HEARTBEAT_FRAME, METHOD_FRAME, frame_start};
use crate::amqp::Config;
use crate::common::codec::Writer;
use crate::common::linked;
use crate::common::pool::Sink;

/// These ask the broker to say when it refuses a password, and when it blocks publishing. Otherwise it would only close
/// the socket, or stop reading it.
const CAPABILITIES: &[u8] = b"\x1cauthentication_failure_closet\x01\x12connection.blockedt\x01";

impl Sink for Writer<'_> {
    fn bytes(&mut self, bytes: &[u8]) {
        Writer::bytes(self, bytes);
    }
}

/// Writes the length of what `write` writes, and then that.
fn counted(out: &mut Writer<'_>, write: &dyn Fn(&mut Writer<'_>)) {
    let at = out.later_i32();
    write(out);
    out.patch_i32(at, (out.len() - at - 4) as i32);
}

fn frame(out: &mut Writer<'_>, channel: u8, id: MethodId, arguments: &dyn Fn(&mut Writer<'_>)) {
    out.bytes(&[METHOD_FRAME, 0, channel]);
    counted(out, &|out| {
        out.bytes(&id.to_be_bytes());
        arguments(out);
    });
    out.byte(FRAME_END);
}

fn plain_frame(out: &mut Writer<'_>, channel: u8, id: MethodId, arguments: &[u8]) {
    frame(out, channel, id, &|out| out.bytes(arguments));
}

pub fn protocol_header(out: &mut Writer<'_>) {
    out.bytes(b"AMQP\0\0\x09\x01");
}

/// Names the client, and logs in.
pub fn start_ok(out: &mut Writer<'_>, config: &Config) {
    frame(out, 0, method_id::CONNECTION_START_OK, &|out| {
        counted(out, &|out| {
            out.bytes(b"\x07productS\0\0\0\x09batchling\x0fconnection_name");
            long_value(out, b'S', config.connection_name.as_str().as_bytes());
            short_string(out, "capabilities");
            long_value(out, b'F', CAPABILITIES);
        });
        if linked::EXTERNAL_LOGIN.is_linked() && config.is_external {
            short_string(out, "EXTERNAL");
            counted(out, &|_| {});
        } else {
            short_string(out, "PLAIN");
            counted(out, &|out| {
                for part in [&config.user, &config.password] {
                    out.byte(0);
                    out.bytes(part.as_str().as_bytes());
                }
            });
        }
        short_string(out, "en_US");
    });
}

/// Accepts the broker's limits, and opens the virtual host.
pub fn tune_ok_and_open(out: &mut Writer<'_>, config: &Config, channels: u8, frame_max: u32) {
    let ([a, b, c, d], [high, low]) = (frame_max.to_be_bytes(), config.heartbeat.to_be_bytes());
    plain_frame(out, 0, method_id::CONNECTION_TUNE_OK, &[0, channels, a, b, c, d, high, low]);
    frame(out, 0, method_id::CONNECTION_OPEN, &|out| {
        short_string(out, config.virtual_host.as_str());
        out.bytes(&[0, 0]);
    });
}

pub fn close(out: &mut Writer<'_>) {
    plain_frame(out, 0, method_id::CONNECTION_CLOSE, &[0, 200, 0, 0, 0, 0, 0]);
}

pub fn close_ok(out: &mut Writer<'_>) {
    plain_frame(out, 0, method_id::CONNECTION_CLOSE_OK, &[]);
}

/// Opens a channel, and selects confirms or transactions on it.
pub fn open_channel(out: &mut Writer<'_>, channel: Channel) {
    plain_frame(out, channel as u8, method_id::CHANNEL_OPEN, &[0]);
    match channel {
        Channel::Confirms => plain_frame(out, channel as u8, method_id::CONFIRM_SELECT, &[0]),
        Channel::Transactions => plain_frame(out, channel as u8, method_id::TX_SELECT, &[]),
    }
}

pub fn channel_close_ok(out: &mut Writer<'_>, channel: Channel) {
    plain_frame(out, channel as u8, method_id::CHANNEL_CLOSE_OK, &[]);
}

pub fn end_transaction(out: &mut Writer<'_>, commit: bool) {
    plain_frame(
        out,
        Channel::Transactions as u8,
        if commit { method_id::TX_COMMIT } else { method_id::TX_ROLLBACK },
        &[],
    );
}

pub fn heartbeat(out: &mut Writer<'_>) {
    out.bytes(&frame_start(HEARTBEAT_FRAME, 0, 0));
    out.byte(FRAME_END);
}
