//! Why a Kafka transaction has ended without a commit, or cannot begin.

/// Why a Kafka transaction has ended without a commit, or cannot begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TransactionFailure {
    /// The application has aborted or dropped the transaction.
    #[error("the application gave it up")]
    Abandoned,
    /// The record was still waiting when its transaction was aborted.
    #[error("the record's transaction was aborted")]
    Aborted,
    /// The transaction has outlasted `transaction.timeout.ms`.
    #[error("it outlasted transaction.timeout.ms; commit sooner, or raise that")]
    TimedOut,
    /// The consumer has lost a partition, or has been moved back, since it handed over the transaction's records.
    #[error("the consumer no longer stands where it read the records; read them again")]
    ConsumerMoved,
    /// The brokers have turned out to be those of another cluster.
    #[error("the producer has moved to another cluster")]
    NewCluster,
    /// Another producer has started with the same transactional id. This is final.
    #[error("this producer is fenced, because another has taken its transactional.id; stop this one")]
    Fenced,
    /// The coordinator has fenced the producer after a transaction outlasted its timeout. Below `transaction.version`
    /// 2, a cluster does not say whether another producer has the id by now. This is final.
    #[error(
        "this producer is fenced, because a transaction outlasted transaction.timeout.ms; \
         unless another has its transactional.id, reclaim the id or restart"
    )]
    FencedAfterTimeout,
    /// The coordinator has fenced the producer after a request was lost that fences it by arriving late. A cluster does
    /// not say whether that happened, or another producer has the id. This is final.
    #[error(
        "this producer is fenced, perhaps by a late copy of its own request; \
         unless another has its transactional.id, reclaim the id or restart"
    )]
    FencedAfterLostRequest,
    /// A batch or offsets may still be on their way to a broker older than Kafka 3.7, which could add them to the next
    /// transaction. This is final.
    #[error("a lost request could still join the next transaction; reclaim the transactional.id or restart")]
    BatchInDoubt,
    /// The coordinator cannot give a producer a new epoch without fencing its successor.
    #[error("the broker is too old for safe transactions; Kafka 2.5 or later is needed")]
    BrokerTooOld,
    /// The cluster keeps saying that the transactional id has no coordinator.
    #[error(
        "the cluster has no transaction coordinator; it cannot create its transaction log with fewer brokers than \
         transaction.state.log.replication.factor"
    )]
    NoCoordinator,
}
