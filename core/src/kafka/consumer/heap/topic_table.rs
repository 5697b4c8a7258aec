//! Building the table of a consumer's topics.

use alloc::string::String;
use alloc::vec::Vec;

use crate::kafka::consumer::topic_names::{self, TableEntry, TopicNames};

impl TopicNames {
    pub(in crate::kafka::consumer) fn table<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = Vec::from_iter(names);
        let mut sorted = Vec::from_iter(0..names.len());
        sorted.sort_by_key(|&index| names[index]);
        let entry = |(&name, sorted)| TableEntry { name: String::from(name).into(), sorted: sorted as u16 };
        Self::Table(names.iter().zip(sorted).map(entry).collect())
    }

    /// The same names, in a table.
    pub(super) fn into_table(self) -> Self {
        match self {
            Self::List(list) => Self::table(topic_names::split(&list)),
            table => table,
        }
    }
}
