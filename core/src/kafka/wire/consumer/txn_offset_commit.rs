//! TxnOffsetCommit, versions 3 and 5, which are flexible. Its partitions and its reply are those of OffsetCommit 9.

use super::member::{MemberIdentity, write_nullable};
use crate::common::codec::Writer;
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::{Api, Encoding};

const KEY: u8 = 28;

/// The first version that has the member's generation or, if the request `adds_group`, that of the second dialect.
pub fn api(adds_group: bool) -> Api {
    Api { key: KEY, version: if adds_group { 5 } else { 3 }, encoding: Encoding::Flexible }
}

/// Writes the fields before the list of topics.
pub fn write_start(
    out: &mut Writer<'_>,
    transactional_id: &str,
    producer: ProducerIdAndEpoch,
    member: MemberIdentity<'_>,
) {
    Encoding::Flexible.string(out, transactional_id);
    Encoding::Flexible.string(out, member.group_id);
    producer.write(out);
    out.i32(member.generation);
    Encoding::Flexible.string(out, member.member_id);
    write_nullable(out, Encoding::Flexible, member.instance_id);
}
