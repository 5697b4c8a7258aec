//! Adding partitions to a transaction, as the first dialect needs.

use super::verdict::Verdict;
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::kafka::accumulator::TopicPartition;
use crate::kafka::client::Client;
use crate::kafka::sender::partition::Partition;
use crate::kafka::sender::queues::Queues;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::transaction::Holder;
use crate::kafka::wire::transaction::add_partitions_to_txn::{self, Event};
use crate::{Cause, ErrorCode};

/// Writes the body of an AddPartitionsToTxn, for the partitions that hold records and have not been added.
pub fn write(queues: &Queues, client: &Client, holder: Holder<'_>, out: &mut Writer<'_>) {
    let mut request = add_partitions_to_txn::Request::begin(out, holder);
    for topic in queues.active() {
        // One partition that does not exist would fail the whole request.
        let is_due = |it: &&Partition| it.is_busy() && it.is_added.get() == Some(&false) && it.leader >= 0;
        let partitions = queues.grid.row(topic).1.iter().filter(is_due).map(|partition| partition.tp.index());
        request.add_topic(out, client.metadata.name(topic), partitions);
    }
    request.end(out);
}

/// Takes in what has arrived of the reply to AddPartitionsToTxn. At its end, gives the `gravest` of its errors.
pub fn read(
    queues: &mut Queues,
    client: &mut Client,
    link: usize,
    gravest: &mut ErrorCode,
    reply: &mut Decoder<'_>,
) -> Option<ErrorCode> {
    while let Some(event) = add_partitions_to_txn::read(reply) {
        match (event, client.links.get(link).reply_topic) {
            (Event::Topic { name }, _) => client.links.get(link).reply_topic = client.metadata.find(name),
            (Event::Partition { .. }, None) => reply.fail(Cause::Malformed),
            (Event::Partition { index, code: ErrorCode::NONE }, Some(topic)) => {
                let partition = index.try_into().ok().and_then(|index| queues.find(TopicPartition::new(topic, index)));
                partition.into_iter().for_each(|partition| partition.is_added = Gated::new(true));
            }
            (Event::Partition { code, .. }, Some(topic)) => {
                if code.outdates_metadata() {
                    client.metadata.outdate(topic);
                }
                if Verdict::of(code) > Verdict::of(*gravest) {
                    *gravest = code;
                }
            }
        }
    }
    reply.is_finished().then_some(*gravest)
}
