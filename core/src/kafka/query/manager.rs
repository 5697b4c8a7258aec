//! The runner's side of a metadata query: one Metadata request, whose reply is kept whole.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Weak;
use alloc::vec;
use core::mem;

use once_cell::race::OnceBox;

use super::listing::{BrokerMetadata, Metadata, TopicMetadata};
use crate::common::link::Outgoing;
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, Refusal};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::metadata::{self, Detail};
use crate::{Cause, ErrorCode};

/// Enough for two million partitions.
const MAX_REPLY_LEN: u32 = 100 << 20;

/// Where the runner leaves what the cluster has said, or why it will not say.
pub(super) type Answer = OnceBox<Result<Metadata, Cause>>;

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Due,
    /// The request is in flight on this link.
    Asked(usize),
    Answered,
}

pub(super) struct MetadataQuery {
    rest: RequestManagers,
    topic: Option<String>,
    /// The caller withdraws the query by dropping this.
    answer: Weak<Answer>,
    progress: Progress,
    found: Metadata,
    /// The partition whose replicas are being read.
    partition: usize,
}

impl MetadataQuery {
    pub fn new(topic: Option<String>, answer: Weak<Answer>) -> Self {
        Self {
            rest: RequestManagers::default(),
            topic,
            answer,
            progress: Progress::Due,
            found: Metadata::default(),
            partition: 0,
        }
    }

    fn take(&mut self, detail: Detail<'_>) -> Option<()> {
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        match detail {
            Detail::Broker { id, host, port } => {
                self.found.brokers.push(BrokerMetadata { id, host: text(host), port: port as u16 });
            }
            Detail::Controller { id } => self.found.controller = (id >= 0).then_some(id),
            Detail::Topic { code, name, partitions } => self.found.topics.push(TopicMetadata {
                name: text(name),
                error: (code != ErrorCode::NONE).then_some(code),
                leaders: vec![None; partitions as usize],
                replicas: vec![vec![]; partitions as usize],
                in_sync_replicas: vec![vec![]; partitions as usize],
            }),
            Detail::Partition { index, leader } => {
                self.partition = index as usize;
                *self.found.topics.last_mut()?.leaders.get_mut(self.partition)? = (leader >= 0).then_some(leader);
            }
            Detail::Replica { id } => self.found.topics.last_mut()?.replicas.get_mut(self.partition)?.push(id),
            Detail::InSyncReplica { id } => {
                self.found.topics.last_mut()?.in_sync_replicas.get_mut(self.partition)?.push(id);
            }
        }
        Some(())
    }
}

impl RequestManager for MetadataQuery {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        let result = match (self.progress, poll.refusal.and_then(Refusal::general_cause)) {
            // The reply has to be read, whether or not the caller still waits.
            (Progress::Asked(_), _) => return true,
            _ if self.answer.strong_count() == 0 => return false,
            (Progress::Due, None) => {
                poll.client.links.need_any_broker();
                return true;
            }
            (Progress::Due, Some(cause)) => Err(cause),
            (Progress::Answered, _) => {
                self.found.brokers.sort_unstable_by_key(|broker| broker.id);
                self.found.topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                Ok(mem::take(&mut self.found))
            }
        };
        if let Some(answer) = self.answer.upgrade() {
            _ = answer.set(Box::new(result));
        }
        poll.result.progress = true;
        false
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        if self.progress != Progress::Due || !client.links.is_least_loaded(link) || !client.takes_managed_request(link)
        {
            return false;
        }
        self.progress = Progress::Asked(link);
        client.write_managed_request(link, (metadata::API, Span(0)), &mut out.split().0, &mut |_, out| {
            metadata::write_query(out, self.topic.as_deref());
            true
        })
    }

    fn receive(&mut self, _: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        if self.progress != Progress::Asked(link) {
            return false;
        }
        if reply.remaining() > MAX_REPLY_LEN {
            reply.fail(Cause::Malformed);
        }
        while let Some(detail) = metadata::read_details(reply) {
            self.take(detail).unwrap_or_else(|| reply.fail(Cause::Malformed));
        }
        if reply.is_finished() {
            self.progress = Progress::Answered;
        }
        true
    }

    fn update_metadata(&mut self, _: &mut Client, _: MetadataUpdate) {}

    fn closed(&mut self, _: &mut Client, closed: &ClosedLink) {
        if self.progress == Progress::Asked(closed.link) {
            self.progress = Progress::Due;
            self.found = Metadata::default();
        }
    }
}

impl Attached for MetadataQuery {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }
}
