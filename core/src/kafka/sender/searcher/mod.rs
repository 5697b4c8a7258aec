//! Looking for a batch in doubt in its partition's log, where sending it again could repeat it.
//!
//! A broker forgets a producer, but its log keeps the producer id, the epoch and the sequence number of each batch.
//! While a partition's log is searched, the partition sends nothing and does not restart. A search that fails changes
//! nothing else: the batch then goes as it would have without one.

mod exchange;
mod rules;

use exchange::ReplyReader;

use super::lane::SpoolSignals;
use super::partition::Partition;
use super::queues::Queues;
use super::search::{Scan, Search, Stage};
use super::sent::Attempt;
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::linked;
use crate::kafka::accumulator::{BatchState, Doubt};
use crate::kafka::client::{Client, ClosedLink, NodeId};
use crate::kafka::context::Context;
use crate::kafka::shared::Shared;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::{fetch, list_offsets};

/// The default of `Config::log_search_bytes` on a host.
const HOST_MAX_BYTES: u32 = 16 << 20;

pub(super) struct Searcher {
    /// The most that is fetched for one partition's batches in doubt. Zero turns searches off.
    max_bytes: u32,
    /// Some partition has a request to write in this turn.
    has_query: bool,
}

impl Searcher {
    pub fn new(shared: &Shared) -> Self {
        let default = if shared.limits.tuning.is_device() { 0 } else { HOST_MAX_BYTES };
        let max_bytes = shared.config.log_search_bytes.as_ref().copied().unwrap_or(default);
        // A broker remembers a producer while its transaction is open.
        Self { max_bytes: if shared.config.is_transactional() { 0 } else { max_bytes }, has_query: false }
    }

    #[inline(always)]
    fn is_on(&self) -> bool {
        (linked::HOST_TUNING.is_linked() || linked::LOG_SEARCH.is_linked()) && self.max_bytes > 0
    }

    pub fn begin_turn(&mut self) {
        self.has_query = false;
    }

    /// Whether `partition` must send nothing for now.
    #[inline(always)]
    pub fn holds(&self, partition: &Partition, context: &Context) -> bool {
        self.is_on()
            && rules::sought(partition).is_some()
            && match partition.search.stage {
                Stage::Scanning | Stage::Flagged { .. } => true,
                _ => rules::is_due(partition, context),
            }
    }

    /// Begins, continues or ends the search of `partition`. Gives whether the partition must not recover in this turn.
    /// Its topic's records were routed for `placed_for` partitions.
    #[inline(always)]
    pub fn advance(
        &mut self,
        partition: &mut Partition,
        placed_for: u16,
        spool: Option<&mut SpoolSignals>,
        client: &mut Client,
    ) -> bool {
        if !self.is_on() || partition.sent.summary().out {
            return false;
        }
        let context = &mut client.context;
        let Some(sought) = rules::sought(partition) else {
            match partition.sent.iter().any(|batch| batch.is_in_doubt()) {
                true => (partition.search.stage, partition.search.exchange) = (Stage::Idle, None),
                false => partition.search = Search::default(),
            }
            return false;
        };
        if rules::is_due(partition, context) {
            let search = &mut partition.search;
            (search.stage, search.scan, search.exchange) = (Stage::Scanning, Scan::default(), None);
            search.doubted_at.get_or_insert(context.timer.now);
        }
        // The records of a topic that has shrunk wait to be routed again, and this partition may be gone.
        let topic = client.metadata.state(partition.tp.topic());
        let has_shrunk = (1..placed_for).contains(&topic.count) && topic.unconfirmed == 0;
        let is_futile = has_shrunk || rules::lacks_replicas(partition);
        let Search { stage, scan, budget, exchange, .. } = &mut partition.search;
        match (*stage, *exchange) {
            (Stage::Idle | Stage::Absent { .. } | Stage::Ended, _) => return false,
            (Stage::Flagged { until, .. }, _) if context.timer.is_past_or_arm(until) => *stage = Stage::Ended,
            (Stage::Flagged { .. }, _) => return true,
            (Stage::Scanning, _) if is_futile => {
                *exchange = None;
                rules::leave_open(partition, spool, context);
            }
            (Stage::Scanning, Some(sent)) => {
                // The link's own timeout does not end a reply that keeps coming, and the batch would wait behind it.
                if context.timer.is_past_or_arm(sent.sent_at + budget.time_left(context)) {
                    client.hang_up(sent.link);
                }
                return true;
            }
            (Stage::Scanning, None) if scan.query(&sought).is_none() => rules::conclude(partition, spool, context),
            (Stage::Scanning, None) if budget.is_spent(self.max_bytes, context) => {
                rules::leave_open(partition, spool, context);
            }
            (Stage::Scanning, None) => {
                if partition.leader >= 0 && !budget.is_pausing(context) {
                    self.has_query = true;
                    client.links.need_broker(partition.leader, context);
                }
                return true;
            }
        }
        context.needs_turn = true;
        // A batch that is let go may have been overtaken, so its partition must recover before a link takes it.
        !matches!(partition.search.stage, Stage::Ended)
    }

    /// Writes a request for a partition that `broker` leads. A link carries one at a time, so that records get through.
    #[inline(always)]
    pub fn write(
        &self,
        queues: &mut Queues,
        client: &mut Client,
        link: usize,
        broker: NodeId,
        out: &mut Writer<'_>,
    ) -> bool {
        if !self.is_on() || !self.has_query || client.room_for_records(link, true).is_none() {
            return false;
        }
        let is_taken = |it: &Partition| it.search.exchange.is_some_and(|exchange| exchange.link == link);
        if find(queues, is_taken).is_some() {
            return false;
        }
        let context = &mut client.context;
        let is_ready = |Partition { leader, search, .. }: &Partition| {
            let has_query = *leader == broker && search.stage == Stage::Scanning && search.exchange.is_none();
            has_query && !search.budget.is_spent(self.max_bytes, context) && !search.budget.is_pausing(context)
        };
        let Some(partition) = find(queues, is_ready) else { return false };
        let Some(query) = rules::sought(partition).and_then(|it| partition.search.scan.query(&it)) else {
            return false;
        };
        let max_bytes = partition.search.budget.fetch_bytes(self.max_bytes);
        let is_written = exchange::write(partition, query, max_bytes, client, link, out);
        if !is_written {
            partition.search.budget.give_up();
            client.context.needs_turn = true;
        }
        is_written
    }

    /// Reads what has arrived of the reply on `link`, if the request was a search's. Gives whether it was.
    #[inline(always)]
    pub fn receive(&self, queues: &mut Queues, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let connection = client.links.get(link);
        if !self.is_on() || ![fetch::V4.key, list_offsets::API.key].contains(&connection.oldest().api.key) {
            return false;
        }
        let request = (link, connection.oldest_correlation());
        let has_asked = |it: &Partition| it.search.exchange.is_some_and(|it| (it.link, it.correlation) == request);
        match find(queues, has_asked).and_then(|partition| Some((partition.search.exchange?, partition))) {
            Some((exchange, partition)) => ReplyReader { partition, exchange, client }.receive(reply),
            // The batches have got their outcomes meanwhile.
            None => reply.skip_reply(),
        }
        true
    }

    /// The broker has acknowledged a batch at `offset`. Call this before the batch is delivered.
    #[inline(always)]
    pub fn note_success(&self, partition: &mut Partition, attempt: Attempt, offset: i64, context: &Context) {
        if !self.is_on() {
            return;
        }
        match (partition.search.stage, partition.sent.get_mut(attempt)) {
            // A search cannot see above the high watermark. Any offsets that it has not read may hold a copy.
            (Stage::Absent { log_end }, Some(batch)) if attempt.is_oldest && offset == log_end => {
                batch.doubt = Doubt::None;
                partition.search.stage = Stage::Absent { log_end: offset.saturating_add(batch.count.into()) };
            }
            (Stage::Idle | Stage::Ended, _) if attempt.is_oldest => {}
            _ => rules::drop_proof(partition, context),
        }
    }

    /// The broker has answered a batch of `partition` with an error.
    #[inline(always)]
    pub fn note_error(&self, partition: &mut Partition, code: ErrorCode, context: &Context) {
        if self.is_on() && !code.proves_not_written() {
            rules::note_doubt(partition, context);
        }
    }

    /// A link has ended. Call this before the partition takes its batches back.
    #[inline(always)]
    pub fn link_lost(&self, partition: &mut Partition, lost: &ClosedLink, context: &mut Context) {
        if !self.is_on() {
            return;
        }
        if let Some(exchange) = partition.search.exchange.take_if(|exchange| exchange.link == lost.link) {
            partition.search.budget.spend_time(exchange.sent_at, context);
            partition.search.budget.note_failure(context);
            partition.search.scan.end_fetch();
        }
        let may_have_arrived =
            |request| lost.may_have_arrived(request) && partition.answered(lost.broker, request).is_some();
        if partition
            .sent
            .iter()
            .any(|it| matches!(it.state, BatchState::InFlight(request) if may_have_arrived(request)))
        {
            rules::note_doubt(partition, context);
        }
    }
}

/// The first partition of an active topic that meets `condition`.
fn find(queues: &mut Queues, mut condition: impl FnMut(&Partition) -> bool) -> Option<&mut Partition> {
    let tp = queues.active().flat_map(|topic| queues.grid.row(topic).1).find(|partition| condition(partition))?.tp;
    queues.find(tp)
}
