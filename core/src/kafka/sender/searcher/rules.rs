//! When a partition's batches in doubt are looked for, and what follows from the result.

use crate::kafka::accumulator::{Batch, BatchState};
use crate::kafka::context::Context;
use crate::kafka::sender::lane::SpoolSignals;
use crate::kafka::sender::partition::{Partition, within_dedup_window};
use crate::kafka::sender::search::{Sought, Stage};
use crate::kafka::sender::sent::{LONGEST_DELAY, is_unresolved};
use crate::{Cause, ErrorCode};

/// The oldest batch that has no outcome, if it is in doubt and can be looked for.
///
/// Later batches wait their turn. If one counted as delivered ahead of this one, this one could no longer be sent.
pub fn sought(partition: &Partition) -> Option<Sought> {
    let batch = partition.sent.iter().find(|batch| is_unresolved(batch)).filter(|batch| batch.is_in_doubt())?;
    // A probe may have put some of the batch's records in the log.
    let is_whole = !partition.is_probing() && !partition.is_probed;
    (is_whole && !partition.producer.is_none()).then(|| Sought {
        producer: partition.producer,
        sequence: batch.sequence,
        count: batch.count,
        time: batch.has_wall_time().then(|| batch.max_time()),
        acknowledged: partition.next_offset,
    })
}

/// Whether a search must begin for the sought batch. No link may have a batch.
pub fn is_due(partition: &Partition, context: &Context) -> bool {
    let mut forgettable = partition.sent.iter().filter(|batch| is_forgettable(batch, context));
    let is_rejected = || unresolved_on(partition).next().is_some_and(|it| matches!(it.state, BatchState::Rejected));
    match partition.search.stage {
        Stage::Idle => forgettable.next().is_some() || is_rejected() || precedes_delivered(partition),
        // A batch may have grown old since the last search.
        Stage::Ended => forgettable.any(|batch| !batch.may_repeat),
        _ => false,
    }
}

/// Whether the leader has too few replicas. A batch in its log is then not as safe as `acks=all` promises.
pub fn lacks_replicas(partition: &Partition) -> bool {
    matches!(partition.trouble, ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        && !precedes_delivered(partition)
}

/// The sought batch is in the log at `offset`.
pub fn deliver(partition: &mut Partition, offset: i64) {
    if let Some(batch) = sought_mut(partition) {
        batch.deliver(offset, true);
    }
}

/// The scan has ended without finding the sought batch.
pub fn conclude(partition: &mut Partition, spool: Option<&mut SpoolSignals>, context: &Context) {
    let (search, has_delivered) = (&partition.search, precedes_delivered(partition));
    let has_settled = search.doubted_at.is_some_and(|at| context.timer.is_past(at + LONGEST_DELAY));
    match (search.scan.absent_before(), search.scan.is_overtaken(), has_delivered) {
        (Some(_), true, true) => {
            if let Some(batch) = sought_mut(partition) {
                batch.state = BatchState::Failed(Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
            }
            partition.search.stage = Stage::Idle;
        }
        (Some(log_end), false, false) if has_settled => partition.search.stage = Stage::Absent { log_end },
        _ => leave_open(partition, spool, context),
    }
}

/// Lets the batches in doubt go again, flagged if the broker may have forgotten them.
///
/// The flag comes before the resend, because a later search stops at the first copy. With a spool, that search may be
/// one of a later boot, so the flag must be durable.
pub fn leave_open(partition: &mut Partition, spool: Option<&mut SpoolSignals>, context: &Context) {
    let has_flagged = flag_forgettable(partition, context);
    partition.search.stage = match spool.filter(|spool| has_flagged && !spool.is_direct) {
        Some(spool) => {
            spool.wants_state = true;
            Stage::Flagged { is_recording: false, until: context.timer.after(context.config.request_timeout) }
        }
        None => Stage::Ended,
    };
}

/// An attempt has ended in doubt.
pub fn note_doubt(partition: &mut Partition, context: &Context) {
    drop_proof(partition, context);
    partition.search.doubted_at = Some(context.timer.now);
}

/// What the log has shown is out of date. Batches that were let go as absent may repeat after all.
pub fn drop_proof(partition: &mut Partition, context: &Context) {
    if matches!(partition.search.stage, Stage::Absent { .. }) {
        flag_forgettable(partition, context);
    }
    partition.search.stage = Stage::Idle;
}

/// Gives whether there was any batch to flag.
fn flag_forgettable(partition: &mut Partition, context: &Context) -> bool {
    let batches = partition.sent.iter_mut().filter(|batch| is_forgettable(batch, context));
    batches.map(|batch| batch.may_repeat = true).count() > 0
}

/// Whether the broker may hold `batch`, and yet append it again.
fn is_forgettable(batch: &Batch, context: &Context) -> bool {
    is_unresolved(batch) && batch.is_in_doubt() && !within_dedup_window(batch, context)
}

/// Whether a batch behind the sought one is delivered.
fn precedes_delivered(partition: &Partition) -> bool {
    unresolved_on(partition).any(|batch| matches!(batch.state, BatchState::Delivered(_)))
}

/// The oldest batch that has no outcome, and all behind it.
fn unresolved_on(partition: &Partition) -> impl Iterator<Item = &Batch> {
    partition.sent.iter().skip_while(|batch| !is_unresolved(batch))
}

fn sought_mut(partition: &mut Partition) -> Option<&mut Batch> {
    partition.sent.iter_mut().find(|batch| is_unresolved(batch))
}
