//! Flash that has changed, with and without checksums that fit.

use std::ops::Range;

use batchling::amqp::{Declaration, Header, Message, Value};
use batchling::spool::Failure;
use batchling::{Error, Platform};

use super::device::*;
use crate::{MINUTE, QUEUE, SECOND};

const RUN: u8 = 0xfb;
const STATE: u8 = 0xfa;
/// The bytes of a run's payload before its entries.
const RUN_HEAD_LEN: usize = 13;

/// The payloads of the intact frames of this `kind`.
fn payloads(device: &Device, image: &[u8], kind: u8) -> Vec<Range<usize>> {
    let found = (0..image.len() - 20).filter(|&at| image[at] == kind).filter_map(|at| {
        let payload = at + 16..at + 16 + (word(image, at) >> 8 & 0x7f_ffff) as usize;
        (payload.end + 4 <= image.len() && checksum(device, image, &payload) == word(image, payload.end))
            .then_some(payload)
    });
    found.collect()
}

fn word(image: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*image[at..].first_chunk().unwrap())
}

fn checksum(device: &Device, image: &[u8], payload: &Range<usize>) -> u32 {
    device.simulation.platform().crc32c(word(image, payload.start - 4), &image[payload.clone()])
}

/// Changes one to three bytes of `payload` from its byte `from` on, and mends its checksum.
fn scramble(device: &Device, image: &mut [u8], payload: &Range<usize>, from: usize, random: &mut fastrand::Rng) {
    for _ in 0..random.u8(1..=3) {
        let byte = &mut image[random.usize(payload.start + from..payload.end)];
        *byte = [random.u8(..), *byte ^ 1 << random.u8(..8), 0, 0xff][random.usize(..4)];
    }
    let checksum = checksum(device, image, payload);
    image[payload.end..][..4].copy_from_slice(&checksum.to_le_bytes());
}

#[test]
fn damage_loses_one_run_is_counted_and_fails_its_receipts() {
    let device = Device::flash(64 * KIB).offline();
    let publisher = device.boot();
    (0..10).for_each(|run| device.store(&publisher, run * 3..run * 3 + 3));
    let receipt = publisher.try_publish_tracked("", QUEUE, Message::new("30")).unwrap();
    device.store(&publisher, 31..33);
    device.store(&publisher, 33..36);
    let mut image = device.chip().image();
    let first_ordinal = |payload: &Range<usize>| word(&image, payload.start - 12);
    let lost = payloads(&device, &image, RUN).into_iter().find(|run| first_ordinal(run) == 30).unwrap();
    image[lost.start + 50] ^= 4;
    device.chip().set_image(&image);

    device.simulation.go_online();
    let Err(Error::Undelivered(failures)) = device.wait(publisher.flush(MINUTE)) else { panic!() };
    assert_eq!((failures.unknown, failures.cause), (3, Failure::Damaged.into()));
    assert_eq!(device.wait(receipt), Err(Error::Unknown(Failure::Damaged.into())));
    let status = status(&publisher);
    assert_eq!((status.records, status.lost, status.damage), (0, 3, 1));
    device.assert_queued((0..30).chain(33..36));
}

#[test]
fn nonsense_under_a_valid_checksum_never_stops_later_messages() {
    let device = Device::flash(16 * KIB).offline();
    let publisher = device.boot();
    let headers = [Header::new("a", 1), Header::new("b", Value::Texts(&["c", "d"])), Header::new("e", true)];
    _ = device.wait(publisher.within(SECOND).declare(Declaration::queue("other").arguments(&headers)));
    publisher.try_publish("", QUEUE, Message::new("1").headers(&headers).priority(1).message_id("m")).unwrap();
    publisher.try_publish("", QUEUE, Message::new(b"2").mandatory(false).expiration(MINUTE)).unwrap();
    device.wait(publisher.sync(SECOND)).unwrap();
    device.store(&publisher, 3..4);
    device.wait(publisher.close(SECOND)).unwrap();
    let (image, mut losses) = (device.chip().image(), 0);
    let [runs, states] = [RUN, STATE].map(|kind| payloads(&device, &image, kind));
    assert_eq!(runs.len(), 3);

    let seeds = super::lives::seeds(60);
    for seed in seeds.clone() {
        let (mut image, mut random) = (image.clone(), fastrand::Rng::with_seed(seed));
        let device = Device::flash(16 * KIB).with(|config| config.discard_refused(true));
        let is_in_state = seed % 6 == 0;
        match is_in_state {
            true => scramble(&device, &mut image, states.last().unwrap(), 0, &mut random),
            false => scramble(&device, &mut image, &runs[usize::from(seed % 6 > 1)], RUN_HEAD_LEN, &mut random),
        }
        device.chip().set_image(&image);
        let publisher = device.boot();
        device.publish_to(&publisher, "", 4..5);
        let flushed = device.wait(publisher.flush(MINUTE));
        assert!(matches!(flushed, Ok(()) | Err(Error::Undelivered(_))), "seed {seed}: {flushed:?}");
        let expected = &[body(3), body(4)][usize::from(is_in_state)..];
        assert!(device.broker.bodies(QUEUE).ends_with(expected), "seed {seed}");
        assert_eq!(device.broker.seen().violations, [""; 0], "seed {seed}");
        losses += u64::from(status(&publisher).lost > 0);
    }
    assert!(losses > (seeds.end - seeds.start) / 4, "only {losses} runs were found to be nonsense");
}
