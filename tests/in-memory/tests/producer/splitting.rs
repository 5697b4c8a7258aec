//! Batches that the broker finds too large.

use crate::rig::*;
use batchling::{Capacity, Cause, Error, ErrorCode, Outcome};

fn limited(max_message_bytes: usize, partitions: i32, capacity: Capacity) -> Rig {
    let rig = Rig::sized(cluster(1, partitions), defaults().batch_size(16 * 1024), capacity).informed();
    rig.cluster.set_max_message_bytes(max_message_bytes);
    rig
}

#[test]
fn only_the_record_that_is_too_large_fails_and_a_flush_waits_for_the_pieces() {
    let (rig, large) = (limited(2048, 1, GATEWAY), "x".repeat(3072));
    rig.send("first");
    rig.send(&large);
    let small = rig.fill(100);
    let Err(Error::Undelivered(failures)) = rig.flush() else { panic!("nothing failed") };
    assert_eq!((failures.not_written, failures.unknown), (1, 0));
    assert_eq!(rig.outcome(&large), Outcome::NotWritten(Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE)));
    assert_eq!(rig.values(), [vec!["first".into()], small].concat());
    assert_eq!(rig.producer.pool_usage().used, 0);
}

#[test]
fn later_batches_do_not_pay_for_the_same_discovery() {
    let rig = limited(2048, 2, GATEWAY);
    rig.fill(100);
    rig.flush().unwrap();
    let discovery = rig.cluster.batches().len();
    rig.send_all(&numbered(2000, 100));
    rig.flush().unwrap();
    let later = &rig.cluster.batches()[discovery..];
    assert!(later.iter().all(|batch| batch.appended));
    assert!(later.iter().any(|batch| batch.bytes > 1024), "batches have shrunk too far");
}

#[test]
fn splitting_never_runs_out_of_pages() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let capacity = Capacity { pages: random.usize(3..6), page_size: 1024, ..DEVICE };
        let rig = limited(random.usize(150..400), random.i32(1..4), capacity);
        for round in 0..3 {
            rig.send_all(&numbered(random.usize(1..10) << (2 * round), random.usize(3..40)));
            assert_eq!(rig.flush(), Ok(()), "seed {seed}");
        }
    }
}
