//! The names of the topics that a consumer reads. The rest of the consumer knows a topic by its index here.

use core::fmt;

use crate::Text;
use crate::common::heap::Arc;

#[derive(Clone)]
pub(super) enum TopicNames {
    /// The names with commas between. Each look-up walks the list.
    List(Text),
    /// A consumer on the heap may read thousands of topics, so its look-ups use a table.
    Table(Arc<[TableEntry]>),
}

pub(super) struct TableEntry {
    pub name: Text,
    /// The index of the name that would be in this place if the table were sorted.
    pub sorted: u16,
    /// The topic has been deleted, so a pattern no longer subscribes to it.
    pub is_dropped: bool,
}

impl TopicNames {
    pub fn get(&self, index: u16) -> Option<&str> {
        match self {
            Self::List(list) => split(list).nth(index.into()),
            Self::Table(table) => table.get(usize::from(index)).map(|entry| entry.name.as_str()),
        }
    }

    /// The names in order, without those that are dropped.
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        let is_dropped =
            |index| matches!(self, Self::Table(table) if table.get(index).is_some_and(|it: &TableEntry| it.is_dropped));
        (0..u16::MAX).filter(move |&index| !is_dropped(usize::from(index))).map_while(|index| self.get(index))
    }

    /// The index of the first topic with this name.
    pub fn find(&self, name: &[u8]) -> Option<u16> {
        let Self::Table(table) = self else {
            return self.iter().position(|topic| topic.as_bytes() == name).map(|index| index as u16);
        };
        let name_of = |entry: &TableEntry| self.get(entry.sorted).unwrap_or_default().as_bytes();
        let entry = table.get(table.partition_point(|entry| name_of(entry) < name))?;
        (name_of(entry) == name).then_some(entry.sorted)
    }
}

/// The names in a list with commas between.
pub(super) fn split(list: &Text) -> impl Iterator<Item = &str> {
    list.as_str().as_bytes().split(|&byte| byte == b',').map(|name| str::from_utf8(name.trim_ascii()).unwrap_or(""))
}

impl fmt::Debug for TopicNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
