//! Replies that are unwanted, cut short, or not Kafka's.

use super::*;
use crate::kafka::wire::consumer::offset_fetch;
use crate::kafka::wire::{api_versions, init_producer_id, metadata};

fn reply(correlation: i32, body: &[u8]) -> Vec<u8> {
    with_len(&[&correlation.to_be_bytes(), body].concat())
}

/// Gives how many InitProducerId replies `bytes` hold.
fn count_replies(rng: &mut Rng, api: Api, bytes: &[u8]) -> Result<usize, Cause> {
    feed(rng, api, bytes, |reply| init_producer_id::read(reply).map(|_| String::new())).map(|replies| replies.len())
}

#[test]
fn unwanted_replies_and_trailing_bytes_are_skipped() {
    for_seeds(|rng| {
        let unwanted = reply(UNANSWERED, &random_bytes(rng));
        let padded = reply(CORRELATION.into(), &vec![0; rng.usize(16..400)]);
        assert_eq!(count_replies(rng, init_producer_id::API, &[unwanted, padded].concat().repeat(2)), Ok(2));
    });
}

#[test]
fn a_reply_that_lacks_fields_does_not_take_them_from_the_next() {
    for_seeds(|rng| {
        let bytes = reply(CORRELATION.into(), &vec![0; rng.usize(..16)]).repeat(3);
        assert_eq!(count_replies(rng, init_producer_id::API, &bytes), Err(Cause::Malformed));
    });
}

#[test]
fn a_wrong_header_tells_what_the_peer_is() {
    for_seeds(|rng| {
        let wrong_id = reply(1, &[0; 16]);
        assert_eq!(count_replies(rng, init_producer_id::API, &wrong_id), Err(Cause::Malformed));
        assert_eq!(count_replies(rng, Api::NONE, &reply(CORRELATION.into(), &[0; 16])), Err(Cause::Malformed));
        assert_eq!(count_replies(rng, api_versions::API, &wrong_id), Err(Cause::NotKafka));
        assert_eq!(count_replies(rng, api_versions::API, b"HTTP"), Err(Cause::NotKafka));
        assert_eq!(count_replies(rng, api_versions::API, &[0x15, 3, 3, 0, 2, 2, 50]), Err(Cause::ExpectsTls));
    });
}

#[test]
fn a_count_of_partitions_that_the_reply_cannot_hold_is_not_passed_on() {
    let no_brokers = [0; 14].as_slice();
    let body = [no_brokers, &1i32.to_be_bytes(), b"\0\0\0\x01t\0", &1000i32.to_be_bytes(), &[0; 500]].concat();
    for_seeds(|rng| {
        let fed = feed(rng, metadata::API, &reply(CORRELATION.into(), &body), |reply| {
            assert!(!matches!(metadata::read(reply)?, metadata::Event::Topic { .. }), "the topic was passed on");
            Some(String::new())
        });
        assert_eq!(fed, Err(Cause::Malformed));
    });
}

#[test]
fn a_flexible_length_that_is_too_long_is_malformed() {
    // After the header's tag count come a throttle and the number of topics.
    let endless_varint = [[0; 5].as_slice(), &[0xff; 20]].concat();
    let tag_past_the_end = [1, 9, 100, 0, 0, 0, 0, 1, 0, 0, 0].to_vec();
    for_seeds(|rng| {
        for body in [&endless_varint, &tag_past_the_end] {
            let bytes = reply(CORRELATION.into(), body).repeat(20);
            let fed = feed(rng, offset_fetch::V7, &bytes, |reply| offset_fetch::read(reply).map(|_| String::new()));
            assert_eq!(fed, Err(Cause::Malformed));
        }
    });
}
