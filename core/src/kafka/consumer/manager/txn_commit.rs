//! Committing a transactional consumer's offsets, with TxnOffsetCommit.
//!
//! The request carries the member's present generation. That is the one under which the records were read, as far as
//! it matters: had the member given up one of their partitions since, the transaction would be refused here.

use super::commit::write_offsets;
use super::context::Context;
use super::membership::MembershipManager;
use super::partition_list::PartitionsReply;
use super::request::{InFlight, Request};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::consumer::partition_state::PartitionState;
use crate::kafka::transaction_offsets::{IdStatus, OffsetsStage, TransactionOffsets};
use crate::kafka::wire::consumer::{offset_commit, txn_offset_commit};
use crate::{Cause, Error, ErrorCode, Instant};

/// How often a refused transactional id is asked for again, and reported.
const CLAIM_INTERVAL: Span = Span::seconds(1);

#[derive(Default)]
pub(super) struct TxnCommitManager {
    claim_at: Instant,
}

impl TxnCommitManager {
    /// Gives the request that the offsets need next. `lookup` is an OffsetFetch, if one is due.
    pub fn poll(&mut self, cx: &mut Context<'_>, lookup: Option<Request>) -> Option<Request> {
        let consumer = cx.state.address();
        let (id, permit, is_accepted) = exchange(cx, |offsets| {
            let is_accepted = matches!(offsets.stage, OffsetsStage::Accepted) && offsets.consumer == consumer;
            (offsets.id, offsets.permit_for(consumer), is_accepted)
        })?;
        let (is_overtaken, needs_commit) = cx.state.lock(|state| {
            state.is_transaction_ending = is_accepted;
            (state.is_transaction_overtaken, state.partitions().iter().any(PartitionState::awaits_commit))
        });
        match permit {
            Some(_) if is_overtaken => end(cx, OffsetsStage::Refused(Cause::Broker(ErrorCode::REBALANCE_IN_PROGRESS))),
            Some(_) if needs_commit => return Some(Request::OffsetCommit),
            Some(_) => {
                cx.state.lock(|state| state.is_transaction_ending = true);
                end(cx, OffsetsStage::Accepted);
            }
            None => {}
        }
        if id == IdStatus::Held {
            return lookup;
        }
        if lookup.is_some() {
            self.claim_id(cx, id);
        }
        None
    }

    /// Has the producer take its transactional id, which ends any transaction of an earlier holder.
    fn claim_id(&mut self, cx: &mut Context<'_>, id: IdStatus) {
        cx.is_stalled = true;
        if cx.tick(&mut self.claim_at, CLAIM_INTERVAL) {
            if let IdStatus::Refused(cause) = id {
                cx.report(Error::Unavailable(cause));
            }
            exchange(cx, |offsets| offsets.is_id_wanted = true);
            cx.client.context.needs_turn = true;
        }
    }
}

pub(super) fn write(
    cx: &mut Context<'_>,
    membership: &MembershipManager,
    link: usize,
    out: &mut Writer<'_>,
) -> Option<InFlight> {
    let permit = exchange(cx, |offsets| offsets.permit_for(cx.state.address()))??;
    let (api, member) = (txn_offset_commit::api(permit.adds_group), membership.identity(cx));
    let is_written = cx.write_request(link, api, Span(0), out, &mut |cx, out| {
        let transactional_id = cx.client.context.config.transactional_name().unwrap_or_default();
        txn_offset_commit::write_start(out, transactional_id, permit.producer, member);
        write_offsets(cx, &offset_commit::Request { api: offset_commit::V9, member }, out)
    });
    exchange(cx, |offsets| offsets.is_in_flight = is_written);
    is_written.then(|| InFlight::OffsetCommit(PartitionsReply::new(link)))
}

/// Acts on an error that sending the same offsets again would not mend.
pub(super) fn fail(cx: &mut Context<'_>, code: ErrorCode) {
    end(cx, OffsetsStage::Refused(Cause::Broker(code)));
}

/// The request has been answered, unless it `was_lost`.
pub(super) fn end_request(cx: &Context<'_>, was_lost: bool) {
    exchange(cx, |offsets| {
        offsets.is_in_flight = false;
        offsets.was_lost |= was_lost;
    });
}

/// Tells the sender how the offsets have ended, unless their transaction is over.
fn end(cx: &mut Context<'_>, stage: OffsetsStage) {
    exchange(cx, |offsets| {
        if offsets.permit_for(cx.state.address()).is_some() {
            offsets.stage = stage;
        }
    });
    cx.client.context.needs_turn = true;
}

fn exchange<R>(cx: &Context<'_>, work: impl FnOnce(&mut TransactionOffsets) -> R) -> Option<R> {
    cx.producer().shared.lock(|state| state.transaction.offsets().map(work))
}
