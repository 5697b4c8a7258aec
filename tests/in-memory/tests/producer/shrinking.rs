//! A topic that is made again with fewer partitions.

use crate::rig::*;
use batchling::{Error, Outcome, Record};

/// Keys, and the partition of three that Java gives each. Of twelve, it gives them 0, 3, 6, 8, 11, 5 and 4.
const KEYS: [(&str, i32); 7] = [
    ("21", 0),
    ("abc", 0),
    ("foobar", 0),
    ("a-little-bit-long-string", 2),
    ("a-little-bit-longer-string", 2),
    ("lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8", 2),
    ("kafka", 1),
];

/// Records that are routed again can land behind newer ones with other keys.
fn sorted_values(rig: &Rig) -> Vec<String> {
    let mut values = rig.values();
    values.sort();
    values
}

#[test]
fn what_the_partitioner_placed_is_routed_again_in_order() {
    for capacity in [GATEWAY, SERVER] {
        let rig = Rig::sized(cluster(3, 12), defaults(), capacity).informed();
        rig.cluster.recreate_topic(TOPIC, 3);
        let values = numbered(700, 10);
        for (value, (key, _)) in values.iter().zip(KEYS.iter().cycle()) {
            rig.topic.try_send(Record::new(value).key(key)).unwrap();
            rig.pass(ms(3));
        }
        rig.flush().unwrap();
        assert_eq!(sorted_values(&rig), values);
        let records = rig.cluster.records(TOPIC);
        for (key, partition) in KEYS {
            let own: Vec<_> = records.iter().filter(|record| record.key.as_deref() == Some(key.as_bytes())).collect();
            assert!(own.iter().all(|record| record.partition == partition), "{key} is in the wrong partition");
            assert!(own.is_sorted_by_key(|record| &record.value), "{key} is out of order");
        }
    }
}

#[test]
fn only_a_record_that_named_a_partition_which_is_gone_fails() {
    let rig = Rig::new(cluster(1, 4), defaults()).informed();
    rig.simulation.go_offline();
    let values = numbered(8, 1);
    rig.send_all(&values[..4]);
    rig.send_to(3, "named");
    rig.send_all(&values[4..]);
    rig.cluster.recreate_topic(TOPIC, 2);
    rig.simulation.go_online();
    assert!(matches!(rig.flush(), Err(Error::Undelivered(failures)) if failures.not_written + failures.unknown == 1));
    assert!(matches!(rig.outcome("named"), Outcome::NotWritten(UNKNOWN_TOPIC) | Outcome::Unknown(UNKNOWN_TOPIC)));
    assert_eq!(sorted_values(&rig), values);
}
