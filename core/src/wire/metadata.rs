//! Metadata, version 5.

use super::{Api, Reader, Writer};
use crate::ErrorCode;

pub const KEY: u8 = 3;
pub const API: Api = Api { key: KEY, version: 5 };

/// The least that one partition takes in a reply.
pub const MIN_PARTITION_LEN: u32 = 22;

/// Writes a request for as many of `topics` as fit, and gives how many did.
pub fn write<'a>(out: &mut Writer<'_>, topics: impl Iterator<Item = &'a str>, auto_create: bool) -> usize {
    let (count_at, mut count) = (out.later_i32(), 0);
    for name in topics {
        if out.room() < 2 + name.len() + 1 {
            break;
        }
        out.string(name);
        count += 1;
    }
    out.patch_i32(count_at, count as i32);
    out.bytes(&[auto_create.into()]);
    count
}

/// Writes a request for every topic, which a null list stands for.
#[cfg(all(feature = "metadata", heap))]
pub fn write_all_topics(out: &mut Writer<'_>) {
    out.i32(-1);
    out.bytes(&[false.into()]);
}

pub enum Event<'a> {
    Broker {
        id: i32,
        host: &'a [u8],
        port: i32,
    },
    Topic {
        code: ErrorCode,
        name: &'a [u8],
        partitions: u32,
    },
    /// A partition of the last topic. They come in any order.
    Partition {
        index: i32,
        leader: i32,
    },
}

#[derive(Clone, Copy, Default)]
enum Next {
    #[default]
    Start,
    Broker,
    Controller,
    Topic,
    Partition,
    InSyncReplicas,
    OfflineReplicas,
}

#[derive(Clone, Copy, Default)]
pub struct Parser {
    next: Next,
    /// Brokers left, and later topics left.
    left: u32,
    partitions_left: u32,
}

impl Parser {
    pub fn step<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Event<'a>>> {
        let mut event = None;
        self.next = match self.next {
            Next::Start => {
                let _throttle = reader.i32()?;
                self.left = reader.count()?;
                Next::Broker
            }
            Next::Broker if self.left == 0 => {
                reader.skip_string()?; // The cluster's id.
                Next::Controller
            }
            Next::Broker => {
                event = Some(Event::Broker { id: reader.i32()?, host: reader.string()?, port: reader.i32()? });
                reader.skip_string()?; // The rack.
                self.left -= 1;
                Next::Broker
            }
            Next::Controller => {
                let _controller = reader.i32()?;
                self.left = reader.count()?;
                Next::Topic
            }
            Next::Topic => {
                let (code, name, _internal) = (ErrorCode(reader.i16()?), reader.string()?, reader.bytes(1)?);
                self.partitions_left = reader.count()?;
                self.left -= 1;
                event = Some(Event::Topic { code, name, partitions: self.partitions_left });
                self.partition_or_topic()
            }
            Next::Partition => {
                let _code = reader.i16()?;
                event = Some(Event::Partition { index: reader.i32()?, leader: reader.i32()? });
                reader.skip_i32s()?; // The replicas.
                self.partitions_left -= 1;
                Next::InSyncReplicas
            }
            Next::InSyncReplicas => {
                reader.skip_i32s()?;
                Next::OfflineReplicas
            }
            Next::OfflineReplicas => {
                reader.skip_i32s()?;
                self.partition_or_topic()
            }
        };
        Some(event)
    }

    fn partition_or_topic(&self) -> Next {
        if self.partitions_left > 0 { Next::Partition } else { Next::Topic }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.next, Next::Topic) && self.left == 0
    }
}
