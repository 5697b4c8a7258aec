//! Writing the requests to the coordinator, and acting on its answers.

use super::coordinator::{InFlight, Request};
use super::markers::{LastEnd, Markers};
use super::verdict::Verdict;
use super::{TransactionManager, partitions};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, NodeId, Owner};
use crate::kafka::sender::queues::Queues;
use crate::kafka::transaction_state::Ending;
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::transaction::{
    Dialect, Holder, add_offsets_to_txn, add_partitions_to_txn, end_txn, features, init_producer_id,
};
use crate::kafka::wire::{Decoder, find_coordinator, produce};
use crate::{Cause, ErrorCode, Text, TransactionFailure};

/// The feature level is kept at least this long, however soon metadata ages.
const MIN_FEATURE_AGE: Span = Span::seconds(60);

impl TransactionManager {
    /// Writes the request that is due on `link`, if one is.
    #[inline(always)]
    pub fn write(&mut self, queues: &mut Queues, client: &mut Client, link: usize, out: &mut Writer<'_>) -> bool {
        self.is_on() && self.write_due(queues, client, link, out).is_some()
    }

    fn write_due(&mut self, queues: &mut Queues, client: &mut Client, link: usize, out: &mut Writer<'_>) -> Option<()> {
        let request = self.coordinator.take_due(client, link)?;
        let api = match request {
            Request::Features | Request::InitProducerId
                if !client.links.get(link).versions.transactions.has_safe_bump =>
            {
                self.refuse(Cause::Transaction(TransactionFailure::BrokerTooOld));
                return None;
            }
            Request::Commit if !self.begin_commit() => return None,
            Request::FindCoordinator => find_coordinator::API,
            Request::Features => features::API,
            Request::InitProducerId => init_producer_id::API,
            Request::AddPartitions => add_partitions_to_txn::API,
            Request::AddOffsets => add_offsets_to_txn::API,
            Request::Commit | Request::Abort | Request::AwaitMarkers => end_txn::api(self.epoch.dialect),
        };
        if matches!(request, Request::AddPartitions | Request::AddOffsets) {
            self.progress.note_at_broker(client.now());
        }
        self.coordinator.note_sending(request, client, link);
        let start = client.begin_request(link, api, out);
        let config = &*self.shared.config;
        let holder = Holder { transactional_id: config.transactional_name()?, producer: self.epoch.producer };
        match request {
            Request::FindCoordinator => find_coordinator::write_for_transaction(out, holder.transactional_id),
            Request::Features => features::write(out),
            Request::InitProducerId => init_producer_id::write(out, holder, config.transaction_limit()),
            Request::AddPartitions => partitions::write(queues, client, holder, out),
            Request::AddOffsets => {
                self.progress.has_unverified_write |= !client.links.get(link).versions.transactions.verifies_batches;
                let group_id = self.shared.lock(|state| state.transaction.offsets.group_id.clone());
                add_offsets_to_txn::write(out, holder, group_id.as_ref().map_or("", Text::as_str));
            }
            Request::Commit | Request::Abort => end_txn::write(out, api, holder, request == Request::Commit),
            Request::AwaitMarkers => {
                let Some(LastEnd { producer, commits }) = self.markers.pending else { unreachable!() };
                self.markers.note_asked();
                end_txn::write(out, api, Holder { producer, ..holder }, commits);
            }
        }
        client.end_request(link, api, Owner::Sender, start, out);
        Some(())
    }

    /// Reads what has arrived of the reply on `link`, if it is from the coordinator. Gives whether it is.
    #[inline(always)]
    pub fn receive(&mut self, queues: &mut Queues, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let is_own = self.is_on() && client.links.get(link).oldest().api.key != produce::KEY;
        if is_own {
            self.read(queues, client, link, reply);
        }
        is_own
    }

    fn read(&mut self, queues: &mut Queues, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> Option<()> {
        let in_flight = self.coordinator.answering(client, link)?;
        let InFlight { request, sent_at, .. } = *in_flight;
        let (code, producer) = match request {
            Request::FindCoordinator => (self.coordinator.receive_lookup(client, reply)?, None),
            Request::Features => {
                let features::Reply { code, transaction_version } = features::read(reply)?;
                if code == ErrorCode::NONE {
                    let is_v2 = transaction_version >= 2 && client.links.get(link).versions.transactions.offers_v2;
                    let until = client.context.timer.after(client.context.config.metadata_max_age.max(MIN_FEATURE_AGE));
                    self.epoch.set_dialect(if is_v2 { Dialect::V2 } else { Dialect::V1 }, until);
                }
                (code, None)
            }
            Request::InitProducerId => init_producer_id::read(reply).map(|it| (it.code, Some(it.producer)))?,
            Request::AddPartitions => (partitions::read(queues, client, link, &mut in_flight.code, reply)?, None),
            Request::AddOffsets => (add_offsets_to_txn::read(reply)?, None),
            Request::Commit | Request::Abort | Request::AwaitMarkers => {
                end_txn::read(reply).map(|it| (it.code, it.producer))?
            }
        };
        match Verdict::of(code) {
            Verdict::Success if producer.is_some_and(|it| it.id < 0 || it.epoch < 0) => reply.fail(Cause::Malformed),
            Verdict::Success => {
                self.coordinator.note_answered();
                self.late.note_success(request, sent_at);
                if matches!(request, Request::Commit | Request::Abort) && producer.is_some() {
                    let end = LastEnd { producer: self.epoch.producer, commits: request == Request::Commit };
                    self.markers = Markers::after(end, sent_at, &client.context.timer);
                }
                self.take_success(request, producer);
            }
            Verdict::NotAttempted | Verdict::Retry => {
                // Any other answer may come after the coordinator has begun to write to its log.
                let is_untouched =
                    matches!(code, ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
                self.progress.is_commit_in_doubt |= request == Request::Commit && !is_untouched;
                if code != ErrorCode::CONCURRENT_TRANSACTIONS {
                    self.markers.release_batches();
                }
                self.coordinator.back_off(code, client);
            }
            _ => self.take_error(request, code, client),
        }
        Some(())
    }

    /// Acts on the success of `request`, whose reply may give the next epoch.
    fn take_success(&mut self, request: Request, producer: Option<ProducerIdAndEpoch>) {
        match request {
            Request::FindCoordinator | Request::Features => {}
            Request::AwaitMarkers => self.markers = Markers::default(),
            Request::InitProducerId => {
                self.markers = Markers::default();
                producer.into_iter().for_each(|producer| self.epoch.renew(producer));
            }
            Request::AddPartitions => self.progress.is_confirmed = true,
            Request::AddOffsets => {
                self.progress.is_confirmed = true;
                self.permit_offsets();
            }
            Request::Commit | Request::Abort => {
                let is_commit = request == Request::Commit;
                match producer {
                    Some(producer) => self.epoch.renew(producer),
                    // An abort can leave gaps in the sequence numbers.
                    None => self.epoch.is_spent |= !is_commit || self.progress.has_lost_request || self.frees_slots,
                }
                // A caller still waits for an abort only if the coordinator has turned its commit down.
                let refused = Ending::Aborted(Cause::Broker(ErrorCode::INVALID_TXN_STATE));
                self.end(Some(if is_commit { Ending::Committed } else { refused }));
            }
        }
    }

    /// Acts on an error that a mere retry does not mend.
    fn take_error(&mut self, request: Request, code: ErrorCode, client: &mut Client) {
        let (cause, verdict, is_v1) = (Cause::Broker(code), Verdict::of(code), self.epoch.dialect == Dialect::V1);
        let is_late = self.progress.may_have_timed_out(client.context.config.transaction_limit(), client.now());
        let is_in_doubt = self.progress.is_commit_in_doubt;
        match (request, verdict) {
            (Request::FindCoordinator | Request::Features, _) => return self.refuse_and_retry(code, client),
            // The coordinator has gone on to a later transaction.
            (Request::AwaitMarkers, _) => self.take_success(request, None),
            (_, Verdict::Fenced) if is_v1 && (is_late || self.epoch.is_overdue) => {
                self.give_up(Cause::Transaction(TransactionFailure::FencedAfterTimeout))
            }
            (_, Verdict::Fenced) if self.late.may_have_fenced(request) => {
                self.give_up(Cause::Transaction(TransactionFailure::FencedAfterLostRequest))
            }
            (_, Verdict::Fenced) => self.give_up(Cause::Transaction(TransactionFailure::Fenced)),
            (Request::AddPartitions | Request::AddOffsets, _) => self.fail(cause),
            // The id that the next InitProducerId names cannot fence a successor, which has another.
            (Request::Commit | Request::Abort, Verdict::UnknownProducer) => {
                self.epoch.is_spent = true;
                self.epoch.is_overdue = is_late;
                self.end(Some(self.progress.ending_without_commit(cause)));
            }
            (Request::Commit, Verdict::Refused) if !is_in_doubt => self.abort_instead(Some(cause)),
            // The coordinator has aborted the transaction. An abort confirms that, and gives the next epoch.
            (Request::Commit, Verdict::Abort) if !is_v1 => {
                let cause = if is_late { Cause::Transaction(TransactionFailure::TimedOut) } else { cause };
                self.abort_instead((!is_in_doubt).then_some(cause));
            }
            // No request has opened the transaction.
            (Request::Abort, Verdict::Abort) if is_v1 && !self.progress.is_confirmed => {
                self.take_success(request, None)
            }
            (Request::Commit | Request::Abort, Verdict::Abort) => self.give_up(cause),
            _ => return self.refuse_and_retry(code, client),
        }
        self.coordinator.note_answered();
    }

    /// Ends the waits of `begin`. A transaction that has yet to end goes on trying.
    fn refuse_and_retry(&mut self, code: ErrorCode, client: &mut Client) {
        self.refuse(Cause::Broker(code));
        self.coordinator.back_off(code, client);
    }

    /// The coordinator has turned the commit down. Given a `cause`, no earlier attempt can have succeeded.
    fn abort_instead(&mut self, cause: Option<Cause>) {
        self.progress.has_failed = true;
        self.publish(|transaction| transaction.ending = cause.map(Ending::Aborted));
    }

    pub fn broker_gone(&mut self, broker: NodeId) {
        self.coordinator.forget(broker);
    }

    /// A link has ended. Call it before its batches are queued again.
    #[inline(always)]
    pub fn closed(&mut self, queues: &mut Queues, client: &mut Client, closed: &ClosedLink) {
        if !self.is_on() {
            return;
        }
        self.progress.has_lost_request |= queues.grid.cells_mut().iter().any(|it| it.is_in_flight_to(closed.broker));
        let Some(request) = self.coordinator.take_lost(closed, client) else { return };
        self.late.note_lost(request, &self.epoch, client.now());
        match request {
            Request::AwaitMarkers => self.markers.release_batches(),
            Request::AddPartitions | Request::AddOffsets | Request::Commit | Request::Abort => {
                self.progress.has_lost_request = true;
                self.progress.is_commit_in_doubt |= request == Request::Commit;
            }
            _ => {}
        }
    }
}
