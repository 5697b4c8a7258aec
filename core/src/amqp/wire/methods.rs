//! The methods that the runner sends of its own accord.

use super::table::{long_value, short_string};
use super::{Channel, FRAME_END, HEARTBEAT_FRAME, METHOD_FRAME, Method, frame_start, method};
use crate::amqp::Config;
use crate::common::codec::Writer;
use crate::common::pool::Sink;

/// Without the first, a wrong password is only a closed socket. Without the second, an alarm is only a stalled one.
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

fn frame(out: &mut Writer<'_>, channel: u8, method: Method, arguments: &dyn Fn(&mut Writer<'_>)) {
    out.bytes(&[METHOD_FRAME, 0, channel]);
    counted(out, &|out| {
        out.bytes(&method);
        arguments(out);
    });
    out.byte(FRAME_END);
}

fn plain_frame(out: &mut Writer<'_>, channel: u8, method: Method, arguments: &[u8]) {
    frame(out, channel, method, &|out| out.bytes(arguments));
}

pub fn greet(out: &mut Writer<'_>) {
    out.bytes(b"AMQP\0\0\x09\x01");
}

pub fn log_in(out: &mut Writer<'_>, config: &Config) {
    frame(out, 0, method(10, 11), &|out| {
        counted(out, &|out| {
            out.bytes(b"\x07productS\0\0\0\x09batchling\x0fconnection_name");
            long_value(out, b'S', config.connection_name.as_str().as_bytes());
            short_string(out, "capabilities");
            long_value(out, b'F', CAPABILITIES);
        });
        short_string(out, "PLAIN");
        counted(out, &|out| {
            for part in [&config.user, &config.password] {
                out.byte(0);
                out.bytes(part.as_str().as_bytes());
            }
        });
        short_string(out, "en_US");
    });
}

/// Accepts the broker's limits, and opens the virtual host.
pub fn open(out: &mut Writer<'_>, config: &Config, channels: u8, frame_max: u32) {
    let ([a, b, c, d], [high, low]) = (frame_max.to_be_bytes(), config.heartbeat.to_be_bytes());
    plain_frame(out, 0, method(10, 31), &[0, channels, a, b, c, d, high, low]);
    frame(out, 0, method(10, 40), &|out| {
        short_string(out, config.virtual_host.as_str());
        out.bytes(&[0, 0]);
    });
}

pub fn close(out: &mut Writer<'_>) {
    plain_frame(out, 0, method(10, 50), &[0, 200, 0, 0, 0, 0, 0]);
}

pub fn accept_close(out: &mut Writer<'_>) {
    plain_frame(out, 0, method(10, 51), &[]);
}

/// Opens a channel, and puts it in its mode.
pub fn open_channel(out: &mut Writer<'_>, channel: Channel) {
    plain_frame(out, channel as u8, method(20, 10), &[0]);
    match channel {
        Channel::Confirms => plain_frame(out, channel as u8, method(85, 10), &[0]),
        Channel::Transactions => plain_frame(out, channel as u8, method(90, 10), &[]),
    }
}

pub fn accept_channel_close(out: &mut Writer<'_>, channel: Channel) {
    plain_frame(out, channel as u8, method(20, 41), &[]);
}

pub fn end_transaction(out: &mut Writer<'_>, commit: bool) {
    plain_frame(out, Channel::Transactions as u8, method(90, if commit { 20 } else { 30 }), &[]);
}

pub fn heartbeat(out: &mut Writer<'_>) {
    out.bytes(&frame_start(HEARTBEAT_FRAME, 0, 0));
    out.byte(FRAME_END);
}
