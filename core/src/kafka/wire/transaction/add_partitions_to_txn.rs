//! AddPartitionsToTxn, version 1.

use super::Holder;
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, OpenArray, START, Step};

pub const API: Api = Api::classic(24, 1);

/// The body of a request, while topics are added to it.
pub struct Request {
    topics: OpenArray,
    count: u32,
}

impl Request {
    pub fn begin(out: &mut Writer<'_>, holder: Holder<'_>) -> Self {
        holder.write(out, API);
        Self { topics: API.encoding.begin_array(out), count: 0 }
    }

    /// Adds as many of a topic's `partitions` as fit. A request always takes its first, so that a buffer that is too
    /// small is reported.
    pub fn add_topic(&mut self, out: &mut Writer<'_>, name: &str, partitions: impl Iterator<Item = u16>) {
        let start = out.len();
        out.string(name);
        let (array, mut count) = (API.encoding.begin_array(out), 0);
        for index in partitions {
            if out.room() < size_of::<i32>() && self.count + count > 0 {
                break;
            }
            out.i32(index.into());
            count += 1;
        }
        array.end(out, count);
        if count == 0 { out.truncate(start) } else { self.count += 1 }
    }

    pub fn end(self, out: &mut Writer<'_>) {
        self.topics.end(out, self.count);
    }
}

pub enum Event<'a> {
    Topic {
        name: &'a [u8],
    },
    /// The answer for one partition of the last topic.
    Partition {
        index: i32,
        code: ErrorCode,
    },
}

const TOPICS: Step = 1;
const PARTITIONS: Step = 2;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a>> {
    loop {
        match reply.next_step()? {
            START => {
                let _throttle = reply.throttle();
                reply.begin_array();
                reply.go_to(TOPICS);
            }
            TOPICS if reply.next_item() => {
                let name = reply.string();
                reply.begin_array();
                reply.go_to(PARTITIONS);
                return reply.emit(Event::Topic { name });
            }
            TOPICS => reply.finish(),
            _ if reply.next_item() => {
                let partition = Event::Partition { index: reply.i32(), code: reply.error_code() };
                return reply.emit(partition);
            }
            _ => reply.go_to(TOPICS),
        }
    }
}
