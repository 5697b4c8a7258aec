//! Room in a full pool is shared among senders and among topics.

use std::sync::Arc;
use std::thread;

use super::*;

const VALUE: &[u8] = &[b'x'; 1000];

/// Gives how many records were accepted.
fn fill(topic: &Topic) -> usize {
    (0..).take_while(|&number| topic.try_send(Record::new(&value(number, 100))).is_ok()).count()
}

fn full_pool_behind(bytes_per_second: u32) -> Topic {
    let proxy = new_proxy();
    proxy.limit_uplink(bytes_per_second);
    let builder = builder(through(proxy)).buffer_memory(short_or_full(2 << 20, 32 << 20));
    let topic = open(builder, &KAFKA.new_topic(6, &[]));
    topic.partitions(patience()).unwrap();
    fill(&topic);
    topic.within(patience())
}

/// Sends until all senders together have sent `total`, and gives this one's share.
async fn compete(topic: Topic, sent: Arc<AtomicUsize>, total: usize) -> usize {
    let mut share = 0;
    loop {
        topic.send_async(Record::new(VALUE)).await.unwrap();
        if sent.fetch_add(1, Ordering::Relaxed) >= total {
            return share;
        }
        share += 1;
    }
}

#[track_caller]
fn assert_none_starves(shares: &[usize]) {
    let mean = shares.iter().sum::<usize>() / shares.len();
    let starved = shares.iter().filter(|&&share| share * 4 < mean).count();
    assert_eq!(starved, 0, "so many of {} senders sent under a quarter of the mean, {mean}", shares.len());
}

#[test]
fn each_of_64_threads_gets_its_share_of_a_full_pool() {
    let (topic, sent, total) = (full_pool_behind(4_000_000), Arc::default(), short_or_full(32_000, 240_000));
    let spawn = |_| {
        let sender = compete(topic.clone(), Arc::clone(&sent), total);
        thread::spawn(|| futures_lite::future::block_on(sender))
    };
    let threads = Vec::from_iter((0..64).map(spawn));
    assert_none_starves(&Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap())));
}

#[test]
fn each_of_5000_tasks_gets_its_share_of_a_full_pool() {
    let (topic, sent, total) = (full_pool_behind(2_000_000), Arc::default(), short_or_full(25_000, 120_000));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let tasks = Vec::from_iter((0..5000).map(|_| runtime.spawn(compete(topic.clone(), Arc::clone(&sent), total))));
    assert_none_starves(&Vec::from_iter(tasks.into_iter().map(|task| runtime.block_on(task).unwrap())));
}

#[test]
fn a_backlog_while_offline_leaves_room_for_another_topic() {
    let (proxy, names) = (new_proxy(), [(); 2].map(|()| KAFKA.new_topic(1, &[])));
    proxy.take_down();
    let readings = open(builder(through(proxy)).buffer_memory(short_or_full(1 << 20, 32 << 20)), &names[0]);
    let count = fill(&readings);
    let alarms = readings.producer().topic(&names[1]).unwrap();
    assert_eq!(alarms.try_send(Record::new(&value(0, 100))), Ok(()));
    proxy.heal();
    assert_eq!(readings.producer().flush(patience()), Ok(()));
    assert_eq!(names.map(|name| KAFKA.end_offsets(&name)[0]), [count as u64, 1]);
}

#[test]
fn a_backlog_for_a_missing_topic_does_not_hold_up_another() {
    let alarms = open(builder(direct()).buffer_memory(short_or_full(1 << 20, 32 << 20)), &KAFKA.new_topic(1, &[]));
    let missing = alarms.producer().topic("missing").unwrap();
    for offset in 0..3 {
        fill(&missing);
        let mut receipt = alarms.try_send_tracked(Record::new(VALUE)).unwrap();
        assert_eq!(receipt.wait_within(patience()).unwrap().offset, Some(offset));
    }
}
