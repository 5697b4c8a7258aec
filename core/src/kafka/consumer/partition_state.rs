//! What a consumer knows of one partition: its leader, its position and its committed offset.

use super::position_epoch::{Check, PositionEpoch};
use super::{Position, linked};
pub(super) use crate::common::errors::TopicPartition;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::wire::NO_EPOCH;
use crate::{ErrorCode, Instant};

/// An offset that is not known.
pub(super) const UNKNOWN: i64 = -1;

/// A partition with this many parked fetches is not fetched, so that short resumes cannot pile up records.
const MAX_PARKED: u8 = 2;

/// The partition that some records were fetched from, and its [version](PartitionState::version) at that time.
#[derive(Clone, Copy, Default)]
pub(super) struct VersionedPartition {
    pub tp: TopicPartition,
    pub version: u32,
}

/// Where a partition's next fetch starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FetchPosition {
    /// The partition is not read: another member has it, or it does not exist.
    Unassigned,
    /// At the group's offset, which OffsetFetch has yet to give.
    Committed,
    /// The partition has no committed offset. Where it starts depends on whether it is new.
    Start,
    /// At the start of the log, which ListOffsets has yet to give.
    Earliest,
    /// At the end of the log, which ListOffsets has yet to give.
    Latest,
    /// At the first record from this time on. ListOffsets has yet to give the end of the log, and then that record.
    Time(i64),
    /// This offset is outside the log. ListOffsets will show at which end.
    OutOfRange(i64),
    At(i64),
}

impl From<Position> for FetchPosition {
    fn from(position: Position) -> Self {
        match position {
            Position::Earliest => Self::Earliest,
            Position::Latest => Self::Latest,
            Position::Offset(offset) => Self::At(offset.try_into().unwrap_or(i64::MAX)),
            Position::Time(time) => Self::Time(time.0),
        }
    }
}

/// How far the renewal of a committed offset has come. A broker forgets an offset that is not written again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    Idle,
    /// The broker's offset is to be read first, since another consumer may have moved it.
    Check,
    Checking,
    Write,
}

/// What the fetches of one partition pass on to each other, apart from the offset.
#[derive(Clone, Copy)]
pub(super) struct FetchHistory {
    pub epoch: PositionEpoch,
    /// The CRC of a batch that has passed its check, and of which only a part has been kept.
    pub checked_crc: Option<u32>,
}

impl FetchHistory {
    pub const NONE: Self = Self { epoch: PositionEpoch::NONE, checked_crc: None };
}

/// How far a broker is believed that has called the position out of range. It may be a former leader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RangeDoubt {
    None,
    AwaitsMetadata,
    /// A Metadata reply has named the same leader since, so its next answer stands.
    LeaderConfirmed,
}

#[derive(Clone, Copy)]
pub(super) struct PartitionState {
    /// The leader in the last Metadata reply that listed the partition.
    pub leader: NodeId,
    /// That leader's epoch, unless the broker is too old to give one that can be trusted.
    pub leader_epoch: i32,
    /// The follower that the leader has sent this consumer to, or [`NO_LEADER`].
    pub follower: NodeId,
    pub history: FetchHistory,
    pub range_doubt: RangeDoubt,
    /// The partition has caught up, and is not fetched until the command latency calls for it.
    pub is_resting: bool,
    /// Rises at each seek. Records that were fetched under an older version are stale.
    pub version: u32,
    pub position: FetchPosition,
    /// The application has finished with every record before this offset.
    pub finished: i64,
    /// The application has stored every record before this offset, or had no such record handed over.
    pub stored: i64,
    /// The oldest record that the application is still working on, although `finished` has passed it. Neither a commit
    /// nor a rebalance goes past that record.
    pub held_from: i64,
    pub committed: i64,
    /// The offset for the next OffsetCommit.
    pub to_commit: i64,
    /// The leader epoch that goes with it. A seek may make the position forget that before the request is written.
    pub epoch_to_commit: i32,
    /// The offset in the last OffsetCommit that was sent.
    pub committing: i64,
    /// This consumer has committed an offset for the partition.
    pub has_committed: bool,
    pub refresh: Refresh,
    /// Where the log ended at the last fetch.
    pub log_end: i64,
    /// No request asks for the partition's position or records before this time.
    pub resume_at: Instant,
    pub failures: u16,
    /// The error code in the leader's last answer.
    pub last_error: ErrorCode,
    /// The last fetch was throttled, or was lost with its link.
    pub was_interrupted: bool,
    /// The link that carries a request for the partition's position or records.
    pub in_flight_on: Option<u16>,
    /// How many fetches from its broker have begun since it last got records, had none to get, or was asked for first.
    pub fetches_waited: u16,
    /// The application has paused the partition.
    pub is_paused: bool,
    /// How many of its completed fetches the handle has parked.
    pub parked: u8,
    /// A rebalance is taking the partition, so no more of its records are fetched or handed over.
    pub is_revoking: bool,
    /// The last event about the partition has told the application that it has it.
    pub is_announced: bool,
}

impl PartitionState {
    pub fn new(position: FetchPosition) -> Self {
        Self {
            leader: NO_LEADER,
            leader_epoch: NO_EPOCH,
            follower: NO_LEADER,
            history: FetchHistory::NONE,
            range_doubt: RangeDoubt::None,
            is_resting: false,
            version: 0,
            position,
            finished: if let FetchPosition::At(offset) = position { offset } else { UNKNOWN },
            stored: UNKNOWN,
            held_from: UNKNOWN,
            committed: UNKNOWN,
            to_commit: UNKNOWN,
            epoch_to_commit: NO_EPOCH,
            committing: UNKNOWN,
            has_committed: false,
            refresh: Refresh::Idle,
            log_end: UNKNOWN,
            resume_at: Instant::ORIGIN,
            failures: 0,
            last_error: ErrorCode::NONE,
            was_interrupted: false,
            in_flight_on: None,
            fetches_waited: 0,
            is_paused: false,
            parked: 0,
            is_revoking: false,
            is_announced: false,
        }
    }

    /// Moves the position. All that has been fetched or asked for becomes stale.
    pub fn seek(&mut self, position: FetchPosition) {
        let Self { leader, version, committed, to_commit, committing, has_committed, refresh, .. } = *self;
        let (version, is_paused, stored) = (version.wrapping_add(1), self.is_paused, self.stored);
        let Self { held_from, is_revoking, is_announced, leader_epoch, follower, mut history, .. } = *self;
        let Self { epoch_to_commit, fetches_waited, .. } = *self;
        if !matches!(position, FetchPosition::At(offset) if self.has_reached(offset)) {
            history.epoch = PositionEpoch::NONE;
        }
        *self =
            Self { leader, version, committed, to_commit, committing, has_committed, refresh, ..Self::new(position) };
        (self.leader_epoch, self.follower, self.history) = (leader_epoch, follower, history);
        (self.epoch_to_commit, self.fetches_waited) = (epoch_to_commit, fetches_waited);
        self.is_paused = linked::PAUSES.is_linked() && is_paused;
        if linked::HOLDS.is_linked() {
            self.held_from = held_from;
        }
        if linked::MEMBERSHIP.is_linked() {
            (self.is_revoking, self.is_announced) = (is_revoking, is_announced);
        }
        if linked::STORED_OFFSETS.is_linked() {
            self.stored = match position {
                FetchPosition::Unassigned => UNKNOWN,
                FetchPosition::At(offset) if stored == UNKNOWN || offset < stored => offset,
                _ => stored,
            };
        }
    }

    /// Moves the position to an offset that a broker has given with its leader `epoch`.
    pub fn seek_with_epoch(&mut self, offset: i64, epoch: i32) {
        self.seek(FetchPosition::At(offset));
        self.history.epoch = PositionEpoch::new(epoch, i64::MAX);
        if epoch != self.leader_epoch {
            self.history.epoch.doubt();
        }
    }

    /// The leader epoch to commit with `offset`. If the log still reaches `offset` in the position's epoch, it holds
    /// every record before that.
    pub fn epoch_for_commit(&self, offset: i64) -> i32 {
        if self.has_reached(offset) { self.history.epoch.number } else { NO_EPOCH }
    }

    fn has_reached(&self, offset: i64) -> bool {
        matches!(self.position, FetchPosition::At(position) if offset <= position)
    }

    /// The offset to fetch from, unless the partition rests or its position is yet to be found or checked.
    pub fn fetch_offset(&self) -> Option<i64> {
        let FetchPosition::At(offset) = self.position else { return None };
        let is_sound = self.history.epoch.check == Check::None && self.range_doubt != RangeDoubt::AwaitsMetadata;
        (is_sound && !self.is_resting).then_some(offset)
    }

    /// The broker to fetch from, once the leader is known.
    pub fn source(&self) -> NodeId {
        if self.follower == NO_LEADER { self.leader } else { self.follower }
    }

    /// Drops the records that have been fetched and are not finished. They are fetched again.
    pub fn rewind(&mut self) {
        if let FetchPosition::At(_) = self.position {
            self.seek(FetchPosition::At(self.finished));
        }
    }

    /// Ends the hold, and has the records from there on fetched again.
    pub fn put_back_held(&mut self) {
        if self.held_from != UNKNOWN {
            self.seek(FetchPosition::At(self.done_until()));
            self.held_from = UNKNOWN;
        }
    }

    /// The offset before which the application has no more work on any record.
    pub fn done_until(&self) -> i64 {
        if !linked::HOLDS.is_linked() || self.held_from == UNKNOWN {
            self.finished
        } else if self.finished == UNKNOWN {
            self.held_from
        } else {
            // A truncation can move the position back behind the hold.
            self.held_from.min(self.finished)
        }
    }

    /// Stops reading and committing the partition.
    pub fn unassign(&mut self) {
        self.seek(FetchPosition::Unassigned);
        self.is_paused = false;
        self.is_revoking = false;
        self.held_from = UNKNOWN;
        self.committed = UNKNOWN;
        self.end_commit();
    }

    /// Has `offset` sent in the next commit.
    pub fn plan_commit(&mut self, offset: i64) {
        let epoch = self.epoch_for_commit(offset);
        if epoch != NO_EPOCH || offset != self.to_commit {
            (self.to_commit, self.epoch_to_commit) = (offset, epoch);
        }
    }

    /// Gives up the commit that is yet to be made.
    pub fn end_commit(&mut self) {
        self.to_commit = UNKNOWN;
        self.refresh = Refresh::Idle;
    }

    /// Whether the partition is in no request, and is not pausing.
    pub fn is_free(&self, now: Instant) -> bool {
        self.in_flight_on.is_none() && self.resume_at <= now && !self.is_held() && !self.is_going()
    }

    /// Adds the partition to the request on `link`. Gives `false` unless it [is free](Self::is_free).
    pub fn join_request(&mut self, link: usize, now: Instant) -> bool {
        let is_free = self.is_free(now);
        if is_free {
            self.in_flight_on = Some(link as u16);
        }
        is_free
    }

    /// Whether a pause keeps the partition from being fetched. Its position is still looked up.
    pub fn is_held(&self) -> bool {
        linked::PAUSES.is_linked()
            && (self.is_paused || self.parked >= MAX_PARKED)
            && matches!(self.position, FetchPosition::At(_))
    }

    /// As `is_revoking`, for code that a firmware with no group also links.
    #[inline]
    pub fn is_going(&self) -> bool {
        linked::MEMBERSHIP.is_linked() && self.is_revoking
    }

    pub fn is_in_flight_on(&self, link: usize) -> bool {
        self.in_flight_on == Some(link as u16)
    }

    /// Has the committed offset written again, unless a newer one is on its way.
    pub fn begin_refresh(&mut self) {
        self.refresh = Refresh::Write;
        if self.to_commit == UNKNOWN {
            self.plan_commit(self.committed);
        }
    }

    pub fn awaits_commit(&self) -> bool {
        self.to_commit != UNKNOWN && (self.to_commit != self.committed || self.refresh == Refresh::Write)
    }

    /// Whether the application has finished with all that has been fetched.
    pub fn is_drained(&self) -> bool {
        self.position == FetchPosition::At(self.finished)
    }

    pub fn is_at_end(&self) -> bool {
        self.position == FetchPosition::Unassigned || self.log_end != UNKNOWN && self.finished >= self.log_end
    }
}
