//! The example firmware, under QEMU, against real Kafka.

use std::collections::BTreeMap;

use batchling_kafka::qemu::{Board, Device, Footprint, Image, Traffic};
use batchling_kafka::{Cluster, Listener, java, shared, wait_for};

const TOPIC: &str = "readings";
const SENSORS: [&str; 3] = ["pressure", "pulses", "temperature"];

fn wait_for_more(cluster: &Cluster, device: &mut Device, count: u64) {
    let total = || cluster.end_offsets(TOPIC).iter().sum::<u64>();
    // In steps, so that a slow host has its patience anew as long as records keep coming.
    for _ in 0..count / 500 {
        let goal = total() + 500;
        wait_for("more readings", || {
            device.assert_running();
            (total() >= goal).then_some(())
        });
    }
}

fn wait_for_readings_on(cluster: &Cluster, device: &mut Device, partitions: &[u32]) {
    wait_for("readings on each partition", || {
        device.assert_running();
        let ends = cluster.end_offsets(TOPIC);
        partitions.iter().all(|&partition| ends[partition as usize] >= 100).then_some(())
    });
}

#[test]
fn ten_thousand_readings_arrive_once_and_in_order_through_a_cut_link_and_a_leader_change() {
    let image = Image::build("firmware", "firmware");
    let cluster = Cluster::with_brokers(3).listener(Listener::new("DEVICE", "PLAINTEXT").proxied()).start();
    cluster.create_topic(TOPIC, 8, &[]);
    let proxies = || cluster.brokers().iter().map(|broker| broker.proxy("DEVICE"));

    let mut device = image.machine().reaching(&cluster.address("DEVICE")).offline().start();
    device.wait_for("ConnectTimedOut");
    device.set_link(true);
    wait_for_more(&cluster, &mut device, 3000);

    // The link goes while replies are owed, so the firmware has to send again what the brokers may have.
    proxies().for_each(|proxy| proxy.lose_replies());
    device.wait_until_silent();
    device.set_link(false);
    proxies().for_each(|proxy| proxy.cut());
    proxies().for_each(|proxy| proxy.heal());
    device.wait_for("ConnectTimedOut");
    device.set_link(true);
    wait_for_more(&cluster, &mut device, 3000);

    let ends = cluster.end_offsets(TOPIC);
    let busiest = (0..8).max_by_key(|&partition| ends[partition as usize]).unwrap();
    let old_leader = cluster.leader(TOPIC, busiest);
    cluster.broker(old_leader).kill();
    wait_for_more(&cluster, &mut device, 4000);
    assert_ne!(cluster.leader(TOPIC, busiest), old_leader);
    assert!(cluster.end_offsets(TOPIC)[busiest as usize] > ends[busiest as usize] + 500);
    drop(device);

    let mut counts = BTreeMap::<String, u64>::new();
    for stored in cluster.read_back(TOPIC) {
        let sensor = String::from_utf8(stored.content.key.unwrap()).unwrap();
        let count = counts.entry(sensor.clone()).or_default();
        assert_eq!(stored.content.value.unwrap(), format!("{count:08}").as_bytes(), "{sensor} at {}", stored.offset);
        *count += 1;
    }
    println!("read back, once each and in order: {counts:?}");
    assert_eq!(Vec::from_iter(counts.keys()), SENSORS);
    assert!(counts.values().sum::<u64>() >= 10_000);
}

#[test]
fn readings_keep_arriving_while_their_topic_grows_from_6_to_200_partitions() {
    let image = Image::build("firmware", "firmware");
    let cluster = Cluster::with_brokers(1).listener(Listener::new("DEVICE", "PLAINTEXT").proxied()).start();
    cluster.create_topic(TOPIC, 6, &[]);
    let keys = SENSORS.map(Vec::from);
    let [before, after] = [6, 200].map(|count| java::partitions(&keys, count));
    assert!(after.iter().all(|&partition| partition >= 8), "a key stays within the firmware's 8 slots");

    let mut device = image.machine().reaching(&cluster.address("DEVICE")).start();
    wait_for_readings_on(&cluster, &mut device, &before);
    cluster.grow_topic(TOPIC, 200);
    // The firmware's metadata is good for five minutes. Losing a connection while replies are owed makes it ask again.
    let proxy = cluster.broker(1).proxy("DEVICE");
    proxy.lose_replies();
    device.wait_until_silent();
    proxy.heal();
    proxy.cut();
    wait_for_readings_on(&cluster, &mut device, &after);
    drop(device);

    let mut counts = BTreeMap::<(Vec<u8>, u32), Vec<u64>>::new();
    for stored in cluster.read_back(TOPIC) {
        let count = str::from_utf8(&stored.content.value.unwrap()).unwrap().parse().unwrap();
        counts.entry((stored.content.key.unwrap(), stored.partition)).or_default().push(count);
    }
    for (index, key) in keys.iter().enumerate() {
        let [old, new] =
            [before[index], after[index]].map(|partition| counts.remove(&(key.clone(), partition)).unwrap());
        println!("{}: {} readings before the move, and {} after it", SENSORS[index], old.len(), new.len());
        let total = (old.len() + new.len()) as u64;
        assert!(old.into_iter().chain(new).eq(0..total), "{} has a gap, a repeat or a swap", SENSORS[index]);
    }
    assert!(counts.is_empty(), "readings reached other partitions: {:?}", counts.keys());
}

#[test]
fn a_battery_device_is_silent_asleep_and_wakes_to_one_connection_of_two_round_trips() {
    let (image, kafka) = (Image::build("checks", "wake"), batchling_kafka::shared());
    for transport in ["embassy-net", "embedded-nal-async"] {
        let topic = kafka.new_topic(8, &[]);
        let machine = image.machine().storing("topic", &topic).storing("transport", transport).storing("wake", [0]);
        let mut device = machine.reaching(kafka.bootstrap()).start();
        device.wait_for("asleep");
        assert_eq!(device.traffic(), Traffic::default());

        let [first, later] = [1, 2].map(|wake| {
            let before = device.traffic();
            device.store("wake", [wake]);
            device.wait_for("asleep");
            device.wait_until_silent();
            device.traffic() - before
        });
        println!("{transport}, a topic name of {} bytes\nfirst wake: {first:?}\nlater wake: {later:?}", topic.len());
        assert_eq!((later.connections, later.round_trips), (1, 2));

        let values = kafka.read_back(&topic).map(|stored| String::from_utf8(stored.content.value.unwrap()).unwrap());
        assert_eq!(Vec::from_iter(values), Vec::from_iter((0..20).map(|count| format!("{count:08}"))));
    }
}

/// What the `counts` firmware measures with one pool.
struct Counts {
    instructions_per_record: u64,
    longest_lock: u64,
    send_stack: u64,
}

/// Runs the `counts` firmware with these features. Gives the counts of its small pool and of its large one.
fn count(features: &str) -> [Counts; 2] {
    let cluster = batchling_testkit::Cluster::new(1).with_topic(TOPIC, 8);
    let listener = cluster.listen().unwrap();
    let address = listener.bootstrap();
    let machine = Image::build_with_features("counts", "counts", features).machine().counting_instructions();
    let mut device = machine.serial_to(&address).storing("address", &address).start();

    // 50,000 turns of a loop of two instructions.
    assert!((100_000..100_030).contains(&device.figure("calibration")));
    let counts = ["small", "large"].map(|pool| {
        let [sending, running, longest_lock, send_stack] =
            ["sending", "running", "longest_lock", "send_stack"].map(|name| device.figure(name));
        println!(
            "{pool} pool, features [{features}]: {sending} to send + {running} in the runner for each record; \
             longest lock {longest_lock}; a send's stack {send_stack} bytes"
        );
        Counts { instructions_per_record: sending + running, longest_lock, send_stack }
    });
    assert!(cluster.records(TOPIC).len() > 4000);
    assert_eq!(cluster.violations(), [""; 0]);
    counts
}

// One test runs both builds, because they are written to the same file.
#[test]
fn a_record_of_a_16_kib_batch_takes_under_2000_instructions_and_the_lock_is_held_for_under_1000() {
    let [small, large] = count("");
    let [small_with_alloc, large_with_alloc] = count("alloc");
    // Only the larger pool has room for batches of Kafka's usual 16 KiB.
    assert!(large.instructions_per_record <= 2000, "a record takes {} instructions", large.instructions_per_record);
    // With `alloc`, the same steps must also tell heap memory from static memory, and call the lock through a pointer.
    for (counts, lock_limit) in [(small, 1000), (large, 1000), (small_with_alloc, 1200), (large_with_alloc, 1200)] {
        assert!(counts.longest_lock <= lock_limit, "the lock is held for {} instructions", counts.longest_lock);
        assert!(counts.send_stack <= 1536, "a send takes {} bytes of stack", counts.send_stack);
    }
}

#[test]
fn java_reads_the_transactions_that_firmware_commits_over_one_socket() {
    let (image, kafka) = (Image::build_for(Board::Lm3s6965, "checks", "teller", "transactions"), shared());
    let topics = [kafka.new_topic(6, &[]), kafka.new_topic(6, &[])];
    let machine =
        image.machine().reaching(kafka.bootstrap()).storing("debits", &topics[0]).storing("credits", &topics[1]);
    let mut device = machine.start();
    for amount in ["10", "20", "30"] {
        device.wait_for(&format!("ended: {amount}"));
    }
    for topic in &topics {
        // Each transaction has left a record and a marker.
        kafka.wait_for_records(topic, 6);
        let mut values = kafka.committed_values(topic);
        values.sort();
        assert_eq!(values, ["10", "30"]);
    }
    println!("{:20}{}\n{:20}{}", "bytes", Footprint::HEADING, "with transactions", device.footprint());
}
