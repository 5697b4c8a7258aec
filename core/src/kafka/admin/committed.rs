//! Finding a group's coordinator, and reading and writing the group's offsets there.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::call::Call;
use super::error::AdminError;
use super::exchange::Request;
use super::log_offsets::{TopicPartition, read_partitions, write_partitions};
use crate::kafka::wire::consumer::member::MemberIdentity;
use crate::kafka::wire::consumer::{offset_commit, offset_fetch};
use crate::kafka::wire::{Decoder, NO_EPOCH, find_coordinator};
use crate::{BrokerMetadata, Error, ErrorCode};

#[derive(Clone, Copy)]
pub(super) struct Committed {
    pub offset: u64,
    /// The number of partitions that the topic had when the group began to read it, if the commit says.
    pub original_count: Option<u16>,
}

pub(super) type Offsets = BTreeMap<TopicPartition, Committed>;

/// The way to one group's coordinator.
pub(super) struct Coordinator {
    pub group: String,
    broker: Option<BrokerMetadata>,
}

impl Coordinator {
    pub fn of(group: &str) -> Result<Self, Error> {
        if group.len() > i16::MAX as usize {
            return Err(Error::Config("a group's name must be at most 32,767 bytes"));
        }
        Ok(Self { group: group.into(), broker: None })
    }

    /// Repeats `request` until `read` finds a code that is not worth another attempt.
    pub async fn ask<T>(
        &mut self,
        call: &mut Call,
        request: &Request,
        read: impl Fn(&mut Decoder<'_>) -> Option<(ErrorCode, T)>,
    ) -> Result<(ErrorCode, T), AdminError> {
        loop {
            if self.broker.is_none() {
                self.broker = self.find(call).await?;
            }
            if let Some(broker) = &self.broker
                && let Some((code, reply)) = call.ask(Some(broker), request, &read).await?
            {
                if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION || !call.retries_after(code) {
                    return Ok((code, reply));
                }
                // A coordinator can store the offsets, and then lose its place or wait in vain for its replicas.
                call.is_in_doubt |= request.is_change && code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
            }
            self.broker = None;
            call.pause().await?;
        }
    }

    /// Every offset that the group has.
    pub async fn offsets(&mut self, call: &mut Call) -> Result<Offsets, AdminError> {
        // Later versions would wait for open transactions, which a busy group always has.
        let request = Request::new(&[offset_fetch::V3], |out, api| {
            let request = offset_fetch::Request { api, group_id: &self.group };
            request.write_start(out);
            out.i32(-1); // topics: all
            request.write_end(out);
        });
        match self.ask(call, &request, read_offsets).await? {
            (ErrorCode::NONE | ErrorCode::GROUP_ID_NOT_FOUND, offsets) => Ok(offsets),
            (code, _) => Err(AdminError::of_group(&self.group, code)),
        }
    }

    /// Commits from outside the group, which a coordinator allows only while the group has no members.
    pub async fn commit(&mut self, call: &mut Call, offsets: &Offsets) -> Result<(), AdminError> {
        let partitions = Vec::from_iter(offsets.keys().cloned());
        let request = Request::new(&[offset_commit::V6, offset_commit::V3], |out, api| {
            let request = offset_commit::Request { api, member: MemberIdentity::outside(&self.group) };
            request.write_start(out);
            write_partitions(out, api, &partitions, |out, tp| {
                request.write_partition(out, offsets[tp].offset as i64, NO_EPOCH, offsets[tp].original_count);
            });
            request.write_end(out);
        });
        let read = |reply: &mut Decoder<'_>| read_commit(reply, offsets.len());
        let (code, (topic, committed)) = self.ask(call, &request.changing(true), read).await?;
        Err(match code {
            ErrorCode::NONE => return Ok(()),
            _ if committed > 0 => {
                let (all, topic) = (offsets.len(), topic.escape_debug());
                let subject = format!("the broker took only {committed} of the {all} offsets: topic {topic}");
                AdminError::refused(subject, code, "")
            }
            ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
                AdminError::of_topic(&topic, code, "")
            }
            _ => AdminError::of_group(&self.group, code),
        })
    }

    /// Makes one attempt, and gives `None` if another is needed.
    async fn find(&self, call: &mut Call) -> Result<Option<BrokerMetadata>, AdminError> {
        let request = Request::new(&[find_coordinator::API], |out, _| find_coordinator::write(out, &self.group));
        let read = |reply: &mut Decoder<'_>| match find_coordinator::read(reply)? {
            find_coordinator::Reply::Coordinator { id, host, port } => {
                Some(Ok(BrokerMetadata { id, host: String::from_utf8_lossy(host).into(), port: port.try_into().ok()? }))
            }
            find_coordinator::Reply::Error(code) => Some(Err(code)),
        };
        match call.ask(None, &request, read).await? {
            Some(Err(code)) if !call.retries_after(code) => Err(AdminError::of_group(&self.group, code)),
            found => Ok(found.and_then(Result::ok)),
        }
    }
}

fn read_offsets(reply: &mut Decoder<'_>) -> Option<(ErrorCode, Offsets)> {
    let (mut offsets, mut last, mut failure) = (Offsets::new(), offset_fetch::Committed::default(), None);
    let status = read_partitions(reply, offset_fetch::read, |topic, partition| {
        match partition {
            offset_fetch::Partition::Committed(committed) => last = committed,
            offset_fetch::Partition::Status(ErrorCode::NONE) => {
                if let Ok(offset) = last.offset.try_into() {
                    let committed = Committed { offset, original_count: last.original_count };
                    offsets.insert((topic.into(), last.index.try_into().ok()?), committed);
                }
            }
            // The topic has been deleted since.
            offset_fetch::Partition::Status(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {}
            offset_fetch::Partition::Status(code) => failure = Some(code),
        }
        Some(())
    })?;
    Some((failure.filter(|_| status == ErrorCode::NONE).unwrap_or(status), offsets))
}

/// Gives the first error with its topic, and how many of the `expected` partitions have none.
fn read_commit(reply: &mut Decoder<'_>, expected: usize) -> Option<(ErrorCode, (String, usize))> {
    let (mut failure, mut committed) = (None, 0);
    read_partitions(reply, offset_commit::read, |topic, offset_commit::Partition { code, .. }| {
        match code {
            ErrorCode::NONE => committed += 1,
            _ => _ = failure.get_or_insert_with(|| (code, topic.into())),
        }
        Some(())
    })?;
    let (code, topic) = failure.or_else(|| (committed == expected).then(Default::default))?;
    Some((code, (topic, committed)))
}
