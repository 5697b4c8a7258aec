//! Kafka's `range` strategy: each topic's partitions are cut into one range for each member that reads it.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use crate::kafka::wire::consumer::group::join_group::Member;
use crate::kafka::wire::consumer::group::sync_group::Assignment;

pub(super) fn assign(members: &[Member], partitions: impl Fn(&str) -> u16) -> Vec<(String, Assignment)> {
    let mut readers = BTreeMap::<&str, BTreeSet<&str>>::new();
    for member in members {
        member.topics.iter().for_each(|topic| _ = readers.entry(topic).or_default().insert(&member.id));
    }
    let mut assignments: BTreeMap<&str, Assignment> = members.iter().map(|member| (&*member.id, Vec::new())).collect();
    for (topic, readers) in readers {
        let (count, mut first) = (usize::from(partitions(topic)), 0);
        for (index, reader) in readers.iter().enumerate().take(count) {
            let end = first + (count / readers.len() + usize::from(index < count % readers.len())) as i32;
            assignments.entry(reader).or_default().push((topic.into(), (first..end).collect()));
            first = end;
        }
    }
    assignments.into_iter().map(|(member, assignment)| (member.into(), assignment)).collect()
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use super::*;

    #[test]
    fn each_topic_is_shared_among_its_own_readers_in_the_order_of_their_ids() {
        let member =
            |id: &str, topics: &[&str]| Member { id: id.into(), topics: topics.iter().map(|&it| it.into()).collect() };
        let members =
            [member("c", &["x", "y"]), member("a", &["x", "x", "gone"]), member("b", &["x", "y"]), member("d", &[])];
        let assignments =
            assign(&members, |topic| [("x", 5), ("y", 1)].iter().find(|it| it.0 == topic).map_or(0, |it| it.1));
        let expected =
            r#"[("a", [("x", [0, 1])]), ("b", [("x", [2, 3]), ("y", [0])]), ("c", [("x", [4])]), ("d", [])]"#;
        assert_eq!(format!("{assignments:?}"), expected);
    }
}
