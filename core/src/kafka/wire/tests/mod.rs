//! Property tests against the `kafka-protocol` crate. It decodes our requests, and encodes the replies that we parse.

mod admin;
mod consumer;
mod fetch;
mod framing;
mod group;
mod producer;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use super::{Api, Decoder, ReplyStream, TopicUuid, UNANSWERED, Writer};
use crate::Cause;

/// The smallest receive buffer.
const BUFFER_LEN: usize = 128;
const CORRELATION: u16 = 0xbeef;

fn for_seeds(mut check: impl FnMut(&mut Rng)) {
    (0..40).for_each(|seed| check(&mut Rng::with_seed(seed)));
}

/// A string that a parser needs whole.
fn name(rng: &mut Rng) -> String {
    (0..rng.usize(1..100)).map(|_| rng.alphanumeric()).collect()
}

/// A nullable string that may be longer than the receive buffer.
fn long_text(rng: &mut Rng) -> Option<StrBytes> {
    rng.bool().then(|| "x".repeat(rng.usize(..400)).into())
}

fn random_bytes(rng: &mut Rng) -> Bytes {
    (0..rng.usize(..300)).map(|_| rng.u8(..)).collect()
}

/// A topic id, in our form and in that of `kafka-protocol`.
fn uuid<T: core::str::FromStr<Err: core::fmt::Debug>>(rng: &mut Rng) -> (TopicUuid, T) {
    let number = rng.u128(..);
    (TopicUuid(number.to_be_bytes()), format!("{number:032x}").parse().unwrap())
}

fn list<T>(rng: &mut Rng, max_len: usize, mut item: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=max_len)).map(|_| item(rng)).collect()
}

/// Tagged fields that no schema has. A classic version leaves them out.
fn unknown_tags(rng: &mut Rng) -> BTreeMap<i32, Bytes> {
    list(rng, 2, |rng| (rng.i32(100..100_000), random_bytes(rng))).into_iter().collect()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// Writes a request with `write_body`, checks its framing, and gives the body as `kafka-protocol` decodes it.
fn decode_request<R: kafka_protocol::protocol::Request>(api: Api, write_body: impl FnOnce(&mut Writer<'_>)) -> R {
    let (mut buffer, mut len) = (vec![0; 1 << 16], 0);
    let out = &mut Writer::new(&mut buffer, &mut len);
    let start = super::begin_request(out, api, CORRELATION.into(), "client");
    write_body(out);
    super::end_request(out, start, 0);

    assert_eq!(buffer[..4], (len as i32 - 4).to_be_bytes());
    let (mut bytes, version) = (Bytes::copy_from_slice(&buffer[4..len]), api.version.into());
    let header = RequestHeader::decode(&mut bytes, R::header_version(version)).unwrap();
    assert_eq!((header.request_api_key, header.request_api_version), (R::KEY, version));
    assert_eq!((header.correlation_id, header.client_id), (CORRELATION.into(), Some("client".into())));
    let request = R::decode(&mut bytes, version).unwrap();
    assert!(bytes.is_empty(), "bytes after the request");
    request
}

fn encode_reply<R: Encodable + HeaderVersion>(rng: &mut Rng, api: Api, reply: &R) -> Vec<u8> {
    let (mut bytes, version) = (Vec::new(), api.version.into());
    let header = ResponseHeader::default().with_correlation_id(CORRELATION.into());
    header.with_unknown_tagged_fields(unknown_tags(rng)).encode(&mut bytes, R::header_version(version)).unwrap();
    reply.encode(&mut bytes, version).unwrap();
    with_len(&bytes)
}

fn with_len(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as i32).to_be_bytes(), bytes].concat()
}

/// Feeds `bytes` through the smallest buffer in random pieces. Gives what `next_event` has found in each whole reply.
fn feed(
    rng: &mut Rng,
    api: Api,
    mut bytes: &[u8],
    mut next_event: impl FnMut(&mut Decoder<'_>) -> Option<String>,
) -> Result<Vec<Vec<String>>, Cause> {
    let (mut stream, mut buffer) = (ReplyStream::default(), Vec::new());
    let (mut replies, mut events) = (Vec::new(), Vec::new());
    let longest_piece = rng.choice([1, 7, BUFFER_LEN]).unwrap();
    while !bytes.is_empty() {
        let len = rng.usize(1..=longest_piece).min(bytes.len()).min(BUFFER_LEN - buffer.len());
        assert!(len > 0, "a step needs more than the smallest buffer");
        buffer.extend_from_slice(bytes.split_off(..len).unwrap());
        let mut decoder = stream.resume(&buffer);
        while decoder.begin(api, CORRELATION)? {
            events.extend(core::iter::from_fn(|| next_event(&mut decoder)));
            if !decoder.end()? {
                break;
            }
            replies.push(core::mem::take(&mut events));
        }
        let used = buffer.len() - stream.suspend(&decoder).len();
        buffer.drain(..used);
    }
    Ok(replies)
}

/// Checks that `reply` gives the `expected` events. It is sent twice, so the first must end where the second begins.
fn check_reply<R: Encodable + HeaderVersion>(
    rng: &mut Rng,
    api: Api,
    reply: &R,
    expected: &[String],
    next_event: impl FnMut(&mut Decoder<'_>) -> Option<String>,
) {
    let bytes = encode_reply(rng, api, reply).repeat(2);
    assert_eq!(feed(rng, api, &bytes, next_event).unwrap(), [expected, expected], "version {}", api.version);
}
