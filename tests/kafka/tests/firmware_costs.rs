//! What each feature adds to a firmware, and what each way to stay in touch costs on its link.

use std::thread;

use batchling_kafka::qemu::Image;
use batchling_kafka::{Kafka, shared};
use batchling_std::Record;
use batchling_std::consumer::{Listener, Responder, Subscription};

const REQUEST_FLASH_TARGET: i64 = 22 * 1024;
const HOURLY_TARGET: usize = 60_000;

#[test]
fn flash_and_statics_of_each_feature() {
    let sizes = |image: Image| [image.flash_bytes(), image.static_bytes()].map(u64::cast_signed);
    let base = sizes(Image::build_with_features("features", "sizes", ""));
    let print = |name: &str, image| {
        let [flash, statics] = sizes(image);
        println!("{name:24}{:10}{:10}", flash - base[0], statics - base[1]);
        flash - base[0]
    };
    println!("\n{:24}{:>10}{:>10}", "bytes added", "flash", "statics");
    for feature in ["topics", "metrics", "lz4-writing", "plain", "consumer", "commit", "lz4-reading", "listener"] {
        print(feature, Image::build_with_features("features", "sizes", feature));
    }
    for feature in ["scram-256", "scram-512"] {
        let unrolled = print(feature, Image::build_with_features("features", "sizes", feature));
        assert!(
            print(&format!("{feature}, compact"), Image::build_with_compact_hash("features", "sizes", feature))
                < unrolled
        );
    }
    assert!(print("request", Image::build_with_features("features", "sizes", "request")) <= REQUEST_FLASH_TARGET);
}

/// A way to stay in touch.
#[derive(Clone, Copy)]
struct Way {
    /// `readings`, `commands` or `requests`.
    kind: &'static str,
    /// The command latency, or the time between requests.
    period_seconds: u64,
    /// The commands or the replies are on the readings' leader.
    shares_leader: bool,
}

/// The bytes of an hour with a reading every 10 s, with IP and TCP headers.
fn bytes_an_hour(kafka: &Kafka, image: &Image, [readings, requests, inbox]: &[String; 3], way: Way) -> usize {
    // The hour is run 20 times as fast. A consumer with no latency polls by the true clock, so it runs for a minute.
    let (speed, count) = if way.kind == "commands" && way.period_seconds == 0 { (1, 6) } else { (20, 360) };
    let led_by = |topic: &str, broker| (0..3).find(|&partition| kafka.leader(topic, partition) == broker).unwrap();
    let mut machine = image.machine().reaching(kafka.bootstrap()).storing("way", way.kind);
    for (name, topic, broker) in
        [("readings", readings, 1), ("requests", requests, 1), ("inbox", inbox, 2 - u32::from(way.shares_leader))]
    {
        machine = machine
            .storing(name, topic)
            .storing(&format!("{name}-partition"), u64::from(led_by(topic, broker)).to_le_bytes());
    }
    let millis = |seconds: u64| (seconds * 1000 / speed).to_le_bytes();
    let mut device = machine.storing("interval", millis(10)).storing("period", millis(way.period_seconds)).start();
    // The first connections are over by then.
    let first = speed;
    let [before, after] = [first, first + count].map(|readings| {
        device.wait_for(&format!("readings={readings} "));
        device.traffic()
    });
    (after - before).packet_bytes * 360 / count as usize
}

#[test]
fn bytes_an_hour_of_each_way_to_stay_in_touch() {
    let (image, kafka) =
        (Image::build_for(batchling_kafka::qemu::Board::Lm3s6965, "features", "in-touch", "consumer"), shared());
    let ways = [
        ("readings", 0, true),
        ("commands", 0, true),
        ("commands", 60, true),
        ("commands", 900, true),
        ("commands", 900, false),
        ("requests", 900, true),
    ];
    let ways = ways.map(|(kind, period_seconds, shares_leader)| Way { kind, period_seconds, shares_leader });
    let [readings, requests, commands, replies] = [(); 4].map(|()| kafka.new_topic(3, &[]));
    let mut service = Listener::connect(kafka.bootstrap(), Subscription::new(&requests)).unwrap();
    let (stopper, responder) = (service.stopper(), Responder::new(service.producer()));
    let service = thread::spawn(move || service.run(|request| Ok(responder.reply(request, Record::new("no news"))?)));
    let totals = thread::scope(|scope| {
        let runs = ways.map(|way| {
            let topics =
                [&readings, &requests, if way.kind == "requests" { &replies } else { &commands }].map(String::clone);
            let (kafka, image) = (&kafka, &image);
            scope.spawn(move || bytes_an_hour(kafka, image, &topics, way))
        });
        runs.map(|run| run.join().unwrap())
    });
    stopper.stop();
    service.join().unwrap().unwrap();

    println!("\nreadings alone: {} bytes an hour, with topic names of {} bytes", totals[0], readings.len());
    for (Way { kind, period_seconds, shares_leader }, total) in ways.into_iter().zip(totals).skip(1) {
        let (added, place) = (total.saturating_sub(totals[0]), if shares_leader { "the same" } else { "another" });
        println!("{kind}, {period_seconds} s, on {place} broker: {added} more");
        assert!(period_seconds == 0 || (1..=HOURLY_TARGET).contains(&added));
    }
}
