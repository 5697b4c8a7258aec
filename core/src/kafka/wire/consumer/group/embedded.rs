//! Subscriptions and assignments, which the classic protocol carries as opaque bytes.
//!
//! Each version of either starts with the fields of the version before it.

use alloc::string::String;
use alloc::vec::Vec;

use super::{decoder, read_array, read_text};
use crate::common::codec::Writer;
use crate::kafka::wire::{Decoder, Encoding};

/// Partitions, by the names of their topics.
pub type NamedPartitions = Vec<(String, Vec<i32>)>;

// The first versions of a subscription that have these fields.
const WITH_OWNED: i16 = 1;
const WITH_GENERATION: i16 = 2;

/// The user data of an assignment that [`must_rejoin`](Assignment::must_rejoin). Other clients ignore it.
const REJOIN: &[u8] = b"rejoin";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberSubscription {
    pub topics: Vec<String>,
    /// The partitions that the member goes on reading during the rebalance.
    pub owned: NamedPartitions,
    /// The last generation that the member has joined, or -1. Of two claims to a partition, the later one stands.
    pub generation: i32,
}

impl MemberSubscription {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        // A join holds one subscription for each assignor, and must fit a device's buffer.
        let version = if self.generation < 0 && self.owned.is_empty() { 0 } else { WITH_GENERATION };
        write_embedded(out, version, |out| {
            out.i32(self.topics.len() as i32);
            self.topics.iter().for_each(|topic| out.string(topic));
            // Older versions of Java's assignor look for the generation in the user data.
            write_bytes(out, (self.generation >= 0).then_some(&self.generation.to_be_bytes()));
            if version == WITH_GENERATION {
                write_partitions(out, &self.owned);
                out.i32(self.generation);
            }
        });
    }

    /// A member whose subscription is malformed reads no topics, so that the other members can carry on.
    pub(super) fn read(bytes: &[u8]) -> Self {
        Self::read_fields(&mut decoder(bytes, Encoding::Classic)).unwrap_or_default()
    }

    fn read_fields(fields: &mut Decoder<'_>) -> Option<Self> {
        let (version, topics, user_data) = (fields.i16(), read_array(fields, read_text)?, read_bytes(fields));
        let owned = if version >= WITH_OWNED { read_partitions(fields)? } else { Vec::new() };
        let generation = if version >= WITH_GENERATION { fields.i32() } else { -1 };
        // The user data of every sticky assignor ends with the generation.
        let in_user_data = user_data.last_chunk().map(|&bytes| i32::from_be_bytes(bytes));
        let generation = in_user_data.filter(|_| generation < 0).unwrap_or(generation);
        fields.emit(Self { topics, owned, generation })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub partitions: NamedPartitions,
    /// The member is to give up partitions that others wait for. A static member that has restarted since its join
    /// cannot tell that from the partitions.
    pub must_rejoin: bool,
}

impl Assignment {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        write_embedded(out, 0, |out| {
            write_partitions(out, &self.partitions);
            write_bytes(out, self.must_rejoin.then_some(REJOIN));
        });
    }

    /// Gives `None` if the bytes are malformed. A member that the leader has left out gets none.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        if bytes.is_empty() {
            return Some(Self::default());
        }
        let fields = &mut decoder(bytes, Encoding::Classic);
        let (_version, partitions) = (fields.i16(), read_partitions(fields)?);
        Some(Self { partitions, must_rejoin: read_bytes(fields) == REJOIN })
    }
}

/// Null counts as empty.
pub fn read_bytes<'a>(fields: &mut Decoder<'a>) -> &'a [u8] {
    let len = fields.array_len();
    fields.bytes(len as usize)
}

fn write_bytes(out: &mut Writer<'_>, bytes: Option<&[u8]>) {
    out.i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
    out.bytes(bytes.unwrap_or_default());
}

fn write_embedded(out: &mut Writer<'_>, version: i16, write_fields: impl FnOnce(&mut Writer<'_>)) {
    let len_at = out.later_i32();
    out.i16(version);
    write_fields(out);
    out.patch_i32(len_at, (out.len() - len_at - 4) as i32);
}

fn write_partitions(out: &mut Writer<'_>, topics: &NamedPartitions) {
    out.i32(topics.len() as i32);
    for (topic, partitions) in topics {
        out.string(topic);
        out.i32(partitions.len() as i32);
        partitions.iter().for_each(|&partition| out.i32(partition));
    }
}

fn read_partitions(fields: &mut Decoder<'_>) -> Option<NamedPartitions> {
    read_array(fields, |topic| Some((read_text(topic)?, read_array(topic, |index| Some(index.i32()))?)))
}
