//! A producer with a spool, for a test to kill: `mortal-producer BROKERS TOPIC SPOOL START`. It ends when its standard
//! input does.
//!
//! Its values are `START NUMBER` and padding. It prints `synced COUNT` once that many of its own records are durable.
//! For each batch that is acknowledged it prints `delivered COUNT START MAY_REPEAT`, with the start of the last record.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, process, thread};

use batchling_std::{Config, Outcome, Producer, Record, Settled};

const KEYS: u32 = 64;
const BURST: u32 = 10;

fn main() {
    let [brokers, topic, spool, start] = Vec::from_iter(env::args().skip(1)).try_into().expect("four arguments");
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        process::exit(1)
    }));
    thread::spawn(|| {
        _ = io::stdin().read(&mut [0]);
        process::exit(0)
    });
    let builder = Producer::builder(Config::new(brokers).on_outcome(report)).buffer_memory(4 << 20);
    let producer = builder.spool(spool).spool_size(2 << 20).connect().unwrap();
    let (topic, sent) = (producer.topic(&topic).unwrap(), AtomicU32::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0.. {
                let (key, value) = ((number % KEYS).to_string(), format!("{start} {number} {:.<80}", ""));
                topic.send(Record::new(&value).key(&key)).unwrap();
                if sent.fetch_add(1, Ordering::Release) % BURST == BURST - 1 {
                    thread::sleep(Duration::from_millis(2));
                }
            }
        });
        loop {
            thread::sleep(Duration::from_millis(5));
            let count = sent.load(Ordering::Acquire);
            producer.sync(Duration::MAX).unwrap();
            assert_eq!(producer.spool_status().unwrap().damage, 0, "a kill has damaged the spool");
            println!("synced {count}");
        }
    })
}

fn report(batch: &Settled<'_>) {
    let Outcome::Delivered(delivery) = batch.outcome() else { panic!("{:?}", batch.outcome()) };
    let last = String::from_utf8(batch.records().last().unwrap().value().unwrap().to_vec()).unwrap();
    println!("delivered {} {} {}", batch.count(), last.split(' ').next().unwrap(), delivery.may_repeat);
}
