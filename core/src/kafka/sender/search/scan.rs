//! Which offsets of a log a search reads, and what their batch headers prove.
//!
//! A scan starts at the last acknowledged batch, and reads to the end of the log. If that batch is not known or is gone,
//! the scan starts at the first record that is as new as the sought batch, and then goes back in growing ranges.
//! A time is only a guess: a broker that stamps records itself has another clock.

use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::consumer::list_offsets::{EARLIEST, LATEST};
use crate::kafka::wire::consumer::stored::Header;

/// The offsets of the first range that goes back. Each later one makes what has been read four times as long.
const FIRST_STEP_BACK: i64 = 1024;

/// The batch that is looked for.
#[derive(Clone, Copy)]
pub struct Sought {
    pub producer: ProducerIdAndEpoch,
    pub sequence: i32,
    pub count: u16,
    /// Its newest timestamp, if it has one.
    pub time: Option<i64>,
    /// The low bits of the offset after the last acknowledged batch, or zero if there is none.
    pub acknowledged: u32,
}

/// A request that a scan needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Query {
    ListOffsets { timestamp: i64 },
    Fetch { offset: i64 },
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    #[default]
    FindEnd,
    /// Reading from the last acknowledged record.
    FromAcknowledged,
    FindTime,
    FromTime,
    FindStart,
    GoingBack,
    /// Reading from a batch that is known to be in this log, and to come before the sought one.
    FromEarlier,
}

#[derive(Default)]
pub struct Scan {
    step: Step,
    /// Compaction may have removed a batch from what has been read.
    has_gap: bool,
    /// The log has a batch that the producer numbered after the sought one, or in its place.
    is_overtaken: bool,
    log_start: i64,
    /// The high watermark when the scan began.
    log_end: i64,
    /// The range that is being read, and the next offset in it. All from `until` to `log_end` has been read.
    from: i64,
    until: i64,
    cursor: i64,
}

impl Scan {
    /// The next request, unless the scan is over.
    pub fn query(&self, sought: &Sought) -> Option<Query> {
        let timestamp = match self.step {
            Step::FindEnd => LATEST,
            Step::FindTime => sought.time.unwrap_or(0).max(0),
            Step::FindStart => EARLIEST,
            _ => return self.wants_batches().then_some(Query::Fetch { offset: self.cursor }),
        };
        Some(Query::ListOffsets { timestamp })
    }

    /// Takes in the answer to the ListOffsets `query`. For a time, it is negative if no record is that new.
    /// Gives whether it has moved the scan on.
    pub fn take_offset(&mut self, query: Query, offset: i64, sought: &Sought) -> bool {
        // A reply that lists the partition twice must not answer the next query too.
        if self.query(sought) != Some(query) || offset < 0 && self.step != Step::FindTime {
            return false;
        }
        match self.step {
            Step::FindEnd => {
                (self.log_end, self.from) = (offset, offset);
                match offset - i64::from((offset as u32).wrapping_sub(sought.acknowledged)) {
                    after @ 1.. if sought.acknowledged != 0 => self.begin_range(Step::FromAcknowledged, after - 1),
                    _ => self.start_without_acknowledged(sought),
                }
            }
            Step::FindTime if (0..self.from).contains(&offset) => self.begin_range(Step::FromTime, offset),
            Step::FindTime => self.step = Step::FindStart,
            _ => {
                self.log_start = offset;
                self.go_back();
            }
        }
        true
    }

    /// The log does not have the offset that was fetched. Gives whether the scan can go on.
    pub fn take_out_of_range(&mut self, sought: &Sought) -> bool {
        let can_go_on = self.step == Step::FromAcknowledged;
        if can_go_on {
            self.from = self.log_end;
            self.start_without_acknowledged(sought);
        }
        can_go_on
    }

    /// Takes in the next batch of the log. Gives whether it is the sought one.
    pub fn take_batch(&mut self, header: &Header, sought: &Sought) -> bool {
        if !self.wants_batches() || header.end_offset <= self.cursor {
            return false;
        }
        let span = header.end_offset - header.base_offset;
        self.has_gap |= header.base_offset > self.cursor || i64::from(header.count) < span;
        self.cursor = header.end_offset;
        if header.producer != sought.producer.id {
            return false;
        }
        let is_not_earlier = header.epoch == sought.producer.epoch && header.sequence >= sought.sequence;
        let is_sought = is_not_earlier && header.sequence == sought.sequence && span == i64::from(sought.count);
        // A topic that was made again has other batches at the acknowledged offset.
        let is_acknowledged = self.step == Step::FromAcknowledged && header.end_offset == self.from + 1;
        if is_not_earlier && !is_sought {
            self.is_overtaken = true;
        } else if is_sought || is_acknowledged {
            *self = Self { step: Step::FromEarlier, has_gap: false, is_overtaken: false, until: self.log_end, ..*self };
        }
        is_sought
    }

    /// The broker has no batch from the cursor on, although the range goes further.
    pub fn skip_range(&mut self) {
        self.has_gap = true;
        self.cursor = self.until;
    }

    /// A Fetch reply is over. Moves on to the next range, if this one has been read.
    pub fn end_fetch(&mut self) {
        match self.step {
            _ if self.wants_batches() => {}
            Step::FromTime => self.step = Step::FindStart,
            Step::GoingBack => self.go_back(),
            _ => {}
        }
    }

    /// The end of the log, if the scan is over and proves that the sought batch is not before that offset.
    pub fn absent_before(&self) -> Option<i64> {
        // Retention may have removed the batch from a log that starts later.
        let is_whole = self.step == Step::FromEarlier || self.step == Step::GoingBack && self.from == 0;
        (is_whole && !self.has_gap && !self.wants_batches()).then_some(self.log_end)
    }

    pub fn is_overtaken(&self) -> bool {
        self.is_overtaken
    }

    fn wants_batches(&self) -> bool {
        self.cursor < self.until && !(self.is_overtaken && self.step == Step::FromEarlier)
    }

    fn start_without_acknowledged(&mut self, sought: &Sought) {
        self.step = if sought.time.is_some() { Step::FindTime } else { Step::FindStart };
    }

    fn go_back(&mut self) {
        let len = (self.log_end - self.from).saturating_mul(3).max(FIRST_STEP_BACK);
        self.begin_range(Step::GoingBack, (self.from - len).max(self.log_start).min(self.from));
    }

    /// Has the offsets read from `offset` up to those that have been.
    fn begin_range(&mut self, step: Step, offset: i64) {
        (self.step, self.until, self.from, self.cursor) = (step, self.from, offset, offset);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_query_takes_one_answer_and_only_a_time_may_have_no_offset() {
        let producer = ProducerIdAndEpoch { id: 1, epoch: 0 };
        let (mut scan, sought) =
            (Scan::default(), Sought { producer, sequence: 0, count: 1, time: Some(7), acknowledged: 0 });
        let mut take = |timestamp, offset| scan.take_offset(Query::ListOffsets { timestamp }, offset, &sought);
        assert_eq!([take(LATEST, -1), take(LATEST, 5000), take(LATEST, 0)], [false, true, false]);
        assert_eq!([take(7, -1), take(7, i64::MIN)], [true, false]);
        assert_eq!([take(EARLIEST, i64::MIN), take(EARLIEST, 4500), take(EARLIEST, 0)], [false, true, false]);
        assert!(scan.query(&sought) == Some(Query::Fetch { offset: 4500 }));
    }
}
