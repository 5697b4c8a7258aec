//! The leader epochs of one partition's log.

/// Each epoch that the log has, and the offset at which it begins. Both rise, and the last is the current one.
pub(crate) struct Epochs(Vec<(i32, i64)>);

impl Default for Epochs {
    fn default() -> Self {
        Self(vec![(0, 0)])
    }
}

impl Epochs {
    pub fn current(&self) -> i32 {
        self.at(i64::MAX)
    }

    /// The epoch that `offset` belongs to.
    pub fn at(&self, offset: i64) -> i32 {
        self.0.iter().rfind(|(_, start)| *start <= offset).map_or(-1, |(epoch, _)| *epoch)
    }

    /// Begins the next epoch at the log's `end`. Like Kafka, this drops the epochs that are left with no records.
    pub fn begin_next(&mut self, end: i64) {
        let next = self.current() + 1;
        self.0.retain(|(_, start)| *start < end);
        self.0.push((next, end));
    }

    /// The last epoch that is not above `epoch` and the offset at which it ends, for an epoch before the current one.
    pub fn end_of_former(&self, epoch: i32) -> Option<(i32, i64)> {
        let (_, end) = self.0.iter().find(|(later, _)| *later > epoch)?;
        Some((self.0.iter().rfind(|(known, _)| *known <= epoch).map_or(epoch, |(known, _)| *known), *end))
    }
}
