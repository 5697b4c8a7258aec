//! Subscribing to a list or a pattern of topics, and building the table of their names.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::kafka::consumer::topic_names::{self, TableEntry, TopicNames};
use crate::kafka::consumer::{Subscription, linked};

impl Subscription {
    /// Every partition of each of these topics.
    pub fn from_topics(topics: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (topics, mut subscription) = (Vec::from_iter(topics), Self::new(""));
        // A subscription must have a topic. An empty name has it refused when the consumer starts.
        if !topics.is_empty() {
            subscription.topics = TopicNames::table(topics.iter().map(AsRef::as_ref));
        }
        subscription
    }

    /// Every partition of each topic whose name `matches`, for a consumer on the heap. `batchling-std` has
    /// `topics_matching` for a regular expression. Kafka's internal topics never match.
    ///
    /// The consumer lists the cluster's topics once in each [`metadata_max_age`](crate::Config::metadata_max_age), and
    /// calls `matches` on the runner. A topic that appears is read from its oldest record. One that is deleted is dropped.
    pub fn matching(matches: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        linked::PATTERNS.link();
        let mut subscription = Self::new("");
        subscription.topics = TopicNames::table([]);
        subscription.heap.pattern = Some(Arc::new(matches));
        subscription
    }

    /// Whether its topics are those that [match a pattern](Self::matching).
    #[doc(hidden)]
    pub fn has_pattern(&self) -> bool {
        self.heap.has_pattern()
    }
}

impl TopicNames {
    pub(super) fn table<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::table_with_dropped(names, |_| false)
    }

    /// A table in which the topics whose indexes meet `is_dropped` can be looked up, but are not listed.
    pub(super) fn table_with_dropped<'a>(
        names: impl IntoIterator<Item = &'a str>,
        is_dropped: impl Fn(u16) -> bool,
    ) -> Self {
        let names = Vec::from_iter(names);
        let mut sorted = Vec::from_iter(0..names.len());
        sorted.sort_by_key(|&index| names[index]);
        let entry = |(index, sorted): (usize, usize)| TableEntry {
            name: String::from(names[index]).into(),
            sorted: sorted as u16,
            is_dropped: is_dropped(index as u16),
        };
        Self::Table(sorted.into_iter().enumerate().map(entry).collect())
    }

    /// The same names, in a table.
    pub(super) fn into_table(self) -> Self {
        match self {
            Self::List(list) => Self::table(topic_names::split(&list)),
            table => table,
        }
    }
}
