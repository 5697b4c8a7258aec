//! What can go wrong with a spool.

/// Why a spool cannot be opened or used, or what has become of a record in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SpoolFailure {
    /// The medium holds something else. It has not been changed.
    #[error("this is not a spool; choose another place, or erase it first")]
    NotASpool,
    /// A later release has written the spool. It has not been changed.
    #[error("a newer version of batchling wrote this spool; use that version to drain it")]
    NewerVersion,
    /// The spool was made on a medium with other sizes. It has not been changed.
    #[error("the spool was made for another size of flash; give it the same range, or format it")]
    OtherGeometry,
    /// The spool holds Kafka records and was opened for RabbitMQ, or the reverse. It has not been changed.
    #[error("the spool is for the other protocol; give Kafka and RabbitMQ a spool each")]
    OtherProtocol,
    /// Another producer or publisher has the file open. It has not been changed.
    #[error("the spool is in use; stop the program that has it, or choose another file")]
    InUse,
    /// The file cannot be opened or made. The log has the system's reason.
    #[error("the spool's file cannot be opened; check that its folder exists, and that this user may write there")]
    NoAccess,
    /// The file cannot be made at the size that was asked for.
    #[error("the disk has no room for the spool; free some, or ask for a smaller spool")]
    NoSpace,
    /// The medium cannot hold four segments.
    #[error("the spool is too small; it needs 64 KiB of a disk, or 16 KiB and four erase units of flash")]
    TooSmall,
    /// The pool is too small to be shared with a spool, or for records that the spool holds.
    #[error("the pool is too small for this spool; raise PAGES or buffer.memory")]
    PoolTooSmall,
    /// A write, an erase or a sync has failed. It is tried again each second.
    #[error("the spool cannot be written; check the flash, or the disk and its free space")]
    Storage,
    /// There is no room for more records.
    #[error("the spool is full; it has room again once its oldest records are delivered")]
    Full,
    /// The spool's task has been dropped while its client still runs.
    #[error("the spool's task has ended; keep `Spool::run` going until the client is closed")]
    Stopped,
    /// The record's bytes have been damaged on the medium.
    #[error("the record was lost to damage in the spool")]
    Damaged,
    /// The client was closed first. The record stays in the spool, and the next start sends it.
    #[error("the record stays in the spool, and will be sent after the next start")]
    LeftStored,
}
