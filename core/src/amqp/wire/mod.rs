//! AMQP 0-9-1's bytes: entries and methods are encoded, and frames parsed as a stream. Nothing here keeps time or state
//! beyond its place in a frame.

mod content;
mod frames;
mod method_id;
pub mod methods;
mod replies;
mod stored;
mod table;

pub use content::{Content, read_address};
pub use frames::write_entry;
pub use replies::{Event, Explanation, Replies};
pub use stored::first_stored;

/// The largest frame that is asked for, which is what RabbitMQ offers. Frames are streamed, so no buffer has this size.
pub const FRAME_MAX: u32 = 131_072;

/// No broker may offer less.
pub const FRAME_MIN: u32 = 4096;

/// That a declaration is durable, among the bits of its method.
const DURABLE: u8 = 2;

/// A frame's type, channel, size and end.
const FRAME_OVERHEAD: u32 = 8;
const FRAME_END: u8 = 0xCE;

const METHOD_FRAME: u8 = 1;
const HEADER_FRAME: u8 = 2;
const BODY_FRAME: u8 = 3;
const HEARTBEAT_FRAME: u8 = 8;

/// A content header's class, weight and body size.
const CONTENT_HEADER_LEN: u32 = 12;

/// A returned message carries no delivery tag, so each mandatory message gets its entry's number in this header.
const SEQ_HEADER: &str = "x-batchling-seq";

/// That header's bytes: the name with its length, the type, and an `i32`.
const SEQ_HEADER_LEN: u32 = SEQ_HEADER.len() as u32 + 6;

/// The most bytes of an entry's method, and of its properties. Each must fit one frame.
const MAX_PART_LEN: u32 = FRAME_MAX - FRAME_OVERHEAD - CONTENT_HEADER_LEN - SEQ_HEADER_LEN;

/// The channels, each of which is only ever in one mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Confirms = 1,
    Transactions = 2,
}

fn frame_start(kind: u8, channel: u8, size: u32) -> [u8; 7] {
    let [a, b, c, d] = size.to_be_bytes();
    [kind, 0, channel, a, b, c, d]
}
