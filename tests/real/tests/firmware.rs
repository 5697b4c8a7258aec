//! The example firmware, under QEMU, against real Kafka.

use std::collections::BTreeMap;

use batchling_real::qemu::{Device, Image};
use batchling_real::{Cluster, Listener, wait_for};

const TOPIC: &str = "readings";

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
    assert_eq!(Vec::from_iter(counts.keys()), ["pressure", "pulses", "temperature"]);
    assert!(counts.values().sum::<u64>() >= 10_000);
}
