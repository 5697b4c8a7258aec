//! The stand-in for `fetch_session.rs` where there is no heap. Each request then lists all of its partitions.

use super::context::Context;
use crate::common::codec::Writer;
use crate::kafka::client::NodeId;
use crate::kafka::consumer::partition_state::{PartitionState, TopicPartition};
use crate::kafka::wire::Api;
use crate::kafka::wire::consumer::fetch::SessionEpoch;
use crate::kafka::wire::consumer::topic_list::TopicList;

#[derive(Default)]
pub(super) struct FetchSessions(());

pub(super) struct SessionRequest(());

impl FetchSessions {
    pub const IS_ENABLED: bool = false;

    pub fn begin_request(&mut self, _: NodeId, _: Api, _has_session: bool) -> SessionRequest {
        SessionRequest(())
    }

    pub fn take_id(&mut self, _: NodeId, _id: i32) {}

    pub fn take_log_end(&mut self, _: NodeId, _: TopicPartition, _log_end: i64) {}

    pub fn restart(&mut self, _: NodeId) -> bool {
        false
    }
}

impl SessionRequest {
    pub fn epoch(&self) -> SessionEpoch {
        SessionEpoch::NONE
    }

    pub fn add(&mut self, _: TopicPartition, _offset: i64, _: &mut PartitionState) -> bool {
        true
    }

    pub fn forget_others(&mut self, _: &Context<'_>, _: &mut TopicList, _: &mut Writer<'_>) {}
}
