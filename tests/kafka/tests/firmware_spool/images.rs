//! The 32-bit firmware drains flash that the test kit has written on a 64-bit host.

use std::time::Duration;

use batchling::{Config, Header, Memory, Record, Timestamp};
use batchling_kafka::qemu::{FlashChip, Image};
use batchling_testkit::{Cluster, Fault, Flash, Simulation, StoredRecord};

const TOPICS: [&str; 2] = ["readings", "alarms"];
const RECORDS: usize = 600;
const FIRST_MILLIS: u64 = 1_750_000_000_000;
const PATIENCE: Duration = Duration::from_secs(60);

/// Boots the `drain` firmware on `image`, and waits until it has delivered all of it to `cluster`.
/// Gives the timestamps of the records that have one, in seconds and sorted.
fn drain(image: &[u8], cluster: &Cluster) -> Vec<u64> {
    let (listener, chip) = (cluster.listen().unwrap(), FlashChip::holding(image));
    let machine = Image::build("spool-checks", "drain").machine().with_flash(&chip);
    let mut device = machine.reaching(&listener.bootstrap()).start();
    let mut seconds = Vec::new();
    loop {
        let line = device.next_line().expect("the firmware stopped");
        match line.split_once('=') {
            Some(("second", second)) => seconds.push(second.parse().unwrap()),
            Some(("left", left)) => break assert_eq!(left, "0"),
            _ => {}
        }
    }
    assert_eq!(device.figure("damage"), 0);
    assert_eq!(cluster.violations(), [""; 0]);
    seconds.sort();
    seconds
}

/// The in-memory test `format` says what the image holds.
#[test]
fn the_image_of_version_1_drains() {
    let cluster = Cluster::new(1).with_topic(TOPICS[0], 2).with_topic(TOPICS[1], 1);
    // The image's times are simulated, and a broker that keeps them would refuse any that are ahead of its clock.
    cluster.use_log_append_time();
    let seconds = drain(include_bytes!("../../../in-memory/tests/spool/images/kafka-1.flash"), &cluster);
    assert_eq!(seconds, [&[1_700_000_000][..], &[1_800_000_000; 5], &[1_800_000_060; 2]].concat());

    let number =
        |record: &StoredRecord| str::from_utf8(record.value.as_ref().unwrap()).unwrap().parse::<u32>().unwrap();
    let mut readings = Vec::from_iter(cluster.records(TOPICS[0]).iter().map(number));
    readings.sort();
    assert_eq!(readings, Vec::from_iter(5..13));
    let [alarm] = &cluster.records(TOPICS[1])[..] else { panic!("the alarm is not there once") };
    assert_eq!(number(alarm), 13);
    assert_eq!(alarm.headers, [("unit".to_owned(), Some(b"C".to_vec()))]);
}

#[test]
fn a_backlog_with_a_batch_in_doubt_arrives_once_and_unchanged() {
    let cluster = Cluster::new(2).with_topic(TOPICS[0], 3).with_topic(TOPICS[1], 1);
    let simulation = Simulation::new(&cluster);
    let flash = Flash::<8>::new(&simulation, 128 << 10);
    let producer = simulation.boot(Config::new(Cluster::BOOTSTRAP), Memory::<16, 8, 2>::CAPACITY, flash.storage());
    let producer = producer.unwrap();
    let topics = TOPICS.map(|name| producer.topic(name).unwrap());
    let count_delivered = || TOPICS.iter().map(|topic| cluster.records(topic).len()).sum::<usize>();
    simulation.block_on(async {
        for number in 0..RECORDS {
            if number == 100 {
                producer.flush(PATIENCE).await.unwrap();
                cluster.inject(Fault::hang().after_append().always());
            }
            let (value, key, headers) = (number.to_string(), [(number % 7) as u8], [Header::new("unit", "kPa")]);
            let time = Timestamp::from_unix_millis(FIRST_MILLIS + number as u64);
            topics[number % 2].send(Record::new(&value).key(&key).headers(&headers).timestamp(time)).await.unwrap();
        }
        producer.sync(PATIENCE).await.unwrap();
    });
    simulation.advance(Duration::from_secs(1));
    simulation.cut_power();
    assert!((101..RECORDS / 2).contains(&count_delivered()), "the image needs a batch in doubt, and a backlog");
    cluster.clear_faults();

    drain(&flash.image(), &cluster);

    for (first, topic) in TOPICS.into_iter().enumerate() {
        let mut numbers = Vec::new();
        for record in cluster.records(topic) {
            let number: usize = str::from_utf8(&record.value.unwrap()).unwrap().parse().unwrap();
            assert_eq!(record.key.unwrap(), [(number % 7) as u8]);
            assert_eq!(record.timestamp as u64, FIRST_MILLIS + number as u64);
            assert_eq!(record.headers, [("unit".to_owned(), Some(b"kPa".to_vec()))]);
            numbers.push(number);
        }
        assert!((0..7).all(|key| numbers.iter().filter(|&number| number % 7 == key).is_sorted()));
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter((first..RECORDS).step_by(2)));
    }
}
