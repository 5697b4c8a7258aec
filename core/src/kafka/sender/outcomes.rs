//! The last step: telling the application what has become of a batch.

use crate::Settled;
use crate::common::ledger::Access;
use crate::common::linked;
use crate::common::logging::emit;
use crate::common::outage_log::FailureLog;
use crate::kafka::accumulator::{Batch, BatchState};
use crate::kafka::client::Client;
use crate::kafka::metrics::{Counters, Volume};
use crate::kafka::shared::{Shared, State};

#[derive(Default)]
pub(super) struct Outcomes {
    failure_log: FailureLog,
}

impl Outcomes {
    /// Gives the outcome of `batch` to the metrics, the callback, the log and the receipts.
    #[inline(always)]
    pub fn report(&mut self, batch: &mut Batch, shared: &Shared, client: &Client) {
        let (topic, config) = (batch.tp.topic(), &*client.context.config);
        batch.finish();
        if Counters::IS_ENABLED {
            let (volume, outcome) = (Volume::of_batch(batch.count, batch.len), batch.outcome());
            shared.lock(|State { counters, accumulator, .. }| {
                counters.count_settled(volume, outcome, batch.mark.opened, client.now());
                accumulator.topics.head_mut(topic).settled.count(volume, outcome);
            });
        }
        if config.observes_outcomes() || linked::CONTROL.is_linked() {
            batch.stamp(&client.context.wall_origin);
        }
        if config.observes_outcomes() {
            config.report_outcome(&Settled { topic: client.metadata.name(topic), batch }, &*shared.platform);
        }
        if let BatchState::Failed(cause) = batch.state
            && self.failure_log.is_due(cause, topic, client.now())
        {
            emit!(warn, "{} records for {} failed: {}", { batch.count }, client.metadata.name(topic), cause);
        }
        if linked::RECEIPTS.is_linked() && !batch.tracked.is_empty() {
            let (first, outcome) = (batch.first, batch.outcome());
            shared.settle_receipts(&mut batch.tracked, first, outcome);
        }
    }
}
