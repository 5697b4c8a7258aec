//! Adding a consumer's offsets to a transaction.

use core::ptr;

use super::Consumer;
use super::partition_state::{PartitionState, UNKNOWN};
use crate::common::ledger::Access;
use crate::kafka::transaction_offsets::OffsetsStage;
use crate::{Cause, Error, Transaction, TransactionFailure};

impl Transaction {
    /// Has the commit also commit every record that `consumer` has handed over so far. It makes no request.
    ///
    /// The consumer must be [transactional](super::Subscription::transactional), and attached to this transaction's
    /// producer. A transaction takes the offsets of one consumer, any number of times. If the consumer has lost a
    /// partition whose records it has handed over, the transaction aborts.
    pub fn add_offsets(&self, consumer: &mut Consumer) -> Result<(), Error> {
        if !consumer.settings.is_transactional() || !ptr::eq(&*self.shared, &*consumer.producer.shared) {
            return Err(Error::Config(
                "a transaction takes the offsets of a transactional consumer of its own producer",
            ));
        }
        let (has_moved_back, joins) = (consumer.follow_transactions(), consumer.settings.joins);
        let (is_overtaken, has_offsets) = consumer.update(|state| {
            state.check_open()?;
            state.begin_commit();
            let has_offsets = state.partitions().iter().any(PartitionState::awaits_commit);
            // A broker forgets an offset that is not written again, unless its group has members.
            if has_offsets && !joins {
                state
                    .partitions()
                    .iter_mut()
                    .filter(|it| it.to_commit != UNKNOWN)
                    .for_each(PartitionState::begin_refresh);
            }
            Ok::<_, Error>((state.is_transaction_overtaken, has_offsets))
        })?;
        let (address, mut group_id) = (consumer.shared.address(), consumer.settings.group.clone());
        let result = self.shared.lock(|state| {
            let transaction = &mut state.transaction;
            if is_overtaken || has_moved_back {
                transaction.abort(Cause::Transaction(TransactionFailure::ConsumerMoved));
            }
            if !transaction.is_open() {
                return Err(transaction.refuse_record());
            }
            let offsets = &mut transaction.offsets;
            if matches!(offsets.stage, OffsetsStage::Added) && offsets.consumer != address {
                return Err(Error::Config("a transaction takes the offsets of only one consumer"));
            }
            if has_offsets {
                (offsets.stage, offsets.consumer) = (OffsetsStage::Added, address);
                core::mem::swap(&mut offsets.group_id, &mut group_id);
            }
            Ok(())
        });
        result.inspect_err(|_| self.shared.wake_runner())
    }
}
