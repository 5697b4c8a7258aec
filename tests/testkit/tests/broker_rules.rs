//! The broker model, spoken to by a client made of `kafka-protocol` alone.

use batchling_testkit::{ResponseError::*, *};
use bytes::{Bytes, BytesMut};
use kafka_protocol::{
    messages::{metadata_request::*, produce_request::*, *},
    protocol::{self, Decodable, Encodable, HeaderVersion},
    records::{Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType},
};
use std::{
    io::{Read, Write},
    net::TcpStream,
    time::{Duration, SystemTime},
};

const NOW_MS: i64 = 1_800_000_000_000;

fn frame<R: protocol::Request>(request: &R, version: i16) -> Vec<u8> {
    let mut body = Vec::new();
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    (header.encode(&mut body, R::header_version(version))).unwrap();
    request.encode(&mut body, version).unwrap();
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

fn parse<R: Decodable + HeaderVersion>(frame: &[u8], version: i16) -> R {
    let mut frame = Bytes::copy_from_slice(frame);
    ResponseHeader::decode(&mut frame, R::header_version(version)).unwrap();
    R::decode(&mut frame, version).unwrap()
}

fn records(epoch: i16, sequence: i32, count: i32, timestamp: i64) -> Vec<Record> {
    let record = |index: i32| Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: 7,
        producer_epoch: epoch,
        timestamp_type: TimestampType::Creation,
        offset: index.into(),
        sequence: sequence.wrapping_add(index),
        timestamp,
        key: None,
        value: Some("value".into()),
        headers: Default::default(),
    };
    (0..count).map(record).collect()
}

fn packed(records: &[Record], compression: Compression, pack: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut out = Vec::new();
    let options = RecordEncodeOptions { version: 2, compression };
    let pack = |plain: &mut BytesMut, out: &mut Vec<u8>, _| {
        out.extend(pack(plain));
        Ok(())
    };
    RecordBatchEncoder::encode_with_custom_compression(&mut out, records, &options, Some(pack)).unwrap();
    out
}

fn plain(records: &[Record]) -> Vec<u8> {
    packed(records, Compression::None, <[u8]>::to_vec)
}

fn batch(epoch: i16, sequence: i32, count: i32) -> Vec<u8> {
    plain(&records(epoch, sequence, count, NOW_MS))
}

fn produce_frame(batch: Vec<u8>, acks: i16) -> Vec<u8> {
    let partition = PartitionProduceData::default().with_records(Some(batch.into()));
    let topic = TopicProduceData::default().with_name(TopicName("t".into())).with_partition_data(vec![partition]);
    let request = ProduceRequest::default().with_acks(acks);
    frame(&request.with_topic_data(vec![topic]), 7)
}

fn exchange(cluster: &Cluster, mut input: Vec<u8>, now_ms: i64) -> (Next, Vec<u8>) {
    let now = SystemTime::UNIX_EPOCH + Duration::from_millis(now_ms as u64);
    let mut output = Vec::new();
    let mut session = cluster.accept(&cluster.address(1)).unwrap();
    (session.serve(now, &mut input, &mut output), output)
}

fn produce_at(cluster: &Cluster, batch: Vec<u8>, now_ms: i64) -> Result<i64, ResponseError> {
    let (_, reply) = exchange(cluster, produce_frame(batch, -1), now_ms);
    let response: ProduceResponse = parse(&reply[4..], 7);
    let result = &response.responses[0].partition_responses[0];
    ResponseError::try_from_code(result.error_code).map_or(Ok(result.base_offset), Err)
}

fn produce(cluster: &Cluster, batch: Vec<u8>) -> Result<i64, ResponseError> {
    produce_at(cluster, batch, NOW_MS)
}

fn cluster() -> Cluster {
    Cluster::new(2).with_topic("t", 1)
}

#[test]
fn only_the_last_five_batches_are_recognised_as_repeats() {
    let cluster = cluster();
    for sequence in 0..6 {
        assert_eq!(produce(&cluster, batch(0, sequence, 1)), Ok(sequence.into()));
    }
    assert_eq!(produce(&cluster, batch(0, 1, 1)), Ok(1));
    for (sequence, count) in [(0, 1), (5, 2), (7, 1)] {
        let result = produce(&cluster, batch(0, sequence, count));
        assert_eq!(result, Err(OutOfOrderSequenceNumber));
    }
    assert_eq!(cluster.records("t").len(), 6);
}

#[test]
fn an_unknown_producer_starts_anywhere_and_sequences_wrap() {
    let cluster = cluster();
    assert_eq!(produce(&cluster, batch(0, i32::MAX - 1, 5)), Ok(0));
    assert_eq!(produce(&cluster, batch(0, 3, 1)), Ok(5));
    cluster.forget_producers();
    cluster.set_unknown_producer(UnknownProducer::UnknownId);
    assert_eq!(produce(&cluster, batch(0, 4, 1)), Err(UnknownProducerId));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let cluster = cluster();
    assert_eq!(produce(&cluster, batch(0, 0, 1)), Ok(0));
    let skipping = produce(&cluster, batch(1, 1, 1));
    assert_eq!(skipping, Err(OutOfOrderSequenceNumber));
    assert_eq!(produce(&cluster, batch(1, 0, 1)), Ok(1));
    assert_eq!(produce(&cluster, batch(0, 1, 1)), Err(InvalidProducerEpoch));
}

#[test]
fn a_sweep_forgets_a_producer_only_if_its_last_batch_looks_old() {
    for (timestamp, offset_of_repeat) in [(NOW_MS, 0), (-1, 1)] {
        let cluster = cluster();
        let batch = plain(&records(0, 0, 1, timestamp));
        assert_eq!(produce(&cluster, batch.clone()), Ok(0));
        let later = NOW_MS + 600_000;
        assert_eq!(produce_at(&cluster, batch, later), Ok(offset_of_repeat));
    }
}

#[test]
fn malformed_batches_are_refused_and_reported() {
    let cluster = cluster();
    let mut corrupt = batch(0, 0, 1);
    *corrupt.last_mut().unwrap() ^= 1;
    assert_eq!(produce(&cluster, corrupt), Err(CorruptMessage));
    let mut gap = records(0, 0, 3, NOW_MS);
    gap.remove(1);
    let one = records(0, 0, 1, NOW_MS);
    for bad in [
        [batch(0, 0, 1), batch(0, 1, 1)].concat(),
        plain(&gap),
        batch(0, -5, 1),
        packed(&one, Compression::None, |plain| [plain, &[0]].concat()),
        packed(&one, Compression::Gzip, <[u8]>::to_vec),
    ] {
        assert_eq!(produce(&cluster, bad), Err(InvalidRecord));
    }
    assert_eq!(cluster.violations().len(), 6);
    assert_eq!(cluster.records("t"), []);
}

#[test]
fn size_time_and_leadership_are_checked() {
    let cluster = cluster();
    let future = plain(&records(0, 0, 1, NOW_MS + 3_600_001));
    assert_eq!(produce(&cluster, future), Err(InvalidTimestamp));
    cluster.set_max_message_bytes(batch(0, 0, 1).len());
    assert_eq!(produce(&cluster, batch(0, 0, 2)), Err(MessageTooLarge));
    assert_eq!(produce(&cluster, batch(0, 0, 1)), Ok(0));
    cluster.set_leader("t", 0, 2);
    assert_eq!(produce(&cluster, batch(0, 1, 1)), Err(NotLeaderOrFollower));
}

#[test]
fn every_codec_is_read() {
    type Pack = fn(&[u8]) -> Vec<u8>;
    fn snappy(plain: &[u8]) -> Vec<u8> {
        snap::raw::Encoder::new().compress_vec(plain).unwrap()
    }
    let codecs: [(Compression, Pack); 5] = [
        (Compression::Gzip, |plain| {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }),
        (Compression::Snappy, snappy),
        (Compression::Snappy, |plain| {
            let block = snappy(plain);
            let length = (block.len() as u32).to_be_bytes();
            [b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &length[..], &block].concat()
        }),
        (Compression::Lz4, |plain| {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }),
        (Compression::Zstd, |plain| {
            ruzstd::encoding::compress_to_vec(plain, ruzstd::encoding::CompressionLevel::Fastest)
        }),
    ];
    for (codec, pack) in codecs {
        let cluster = cluster();
        let batch = packed(&records(0, 0, 3, NOW_MS), codec, pack);
        assert_eq!(produce(&cluster, batch), Ok(0), "{codec:?}");
        assert_eq!(cluster.values("t"), ["value"; 3]);
    }
}

#[test]
fn acks_zero_gets_no_reply_and_an_error_closes_the_connection() {
    let cluster = cluster();
    let (next, reply) = exchange(&cluster, produce_frame(batch(0, 0, 1), 0), NOW_MS);
    assert!(reply.is_empty() && next != Next::Close);
    let refused = exchange(&cluster, produce_frame(batch(0, 9, 1), 0), NOW_MS);
    assert_eq!(refused, (Next::Close, Vec::new()));
}

#[test]
fn faults_strike_before_or_after_the_append() {
    let cluster = cluster();
    cluster.inject(Fault::error(NotEnoughReplicas));
    cluster.inject(Fault::error(RequestTimedOut).after_append());
    assert_eq!(produce(&cluster, batch(0, 0, 1)), Err(NotEnoughReplicas));
    assert_eq!(cluster.records("t").len(), 0);
    assert_eq!(produce(&cluster, batch(0, 0, 1)), Err(RequestTimedOut));
    assert_eq!(cluster.records("t").len(), 1);
    cluster.inject(Fault::disconnect().after_append());
    let lost = exchange(&cluster, produce_frame(batch(0, 1, 1), -1), NOW_MS);
    assert_eq!(lost, (Next::Close, Vec::new()));
    assert_eq!(cluster.records("t").len(), 2);
}

#[test]
fn a_listener_serves_its_own_addresses_and_closes_them_when_dropped() {
    let cluster = cluster();
    let listener = cluster.listen().unwrap();
    let [mut first, mut second] = [0, 1].map(|index| TcpStream::connect(listener.addresses()[index]).unwrap());
    let topic = MetadataRequestTopic::default().with_name(Some(TopicName("t".into())));
    let request = MetadataRequest::default().with_topics(Some(vec![topic]));
    first.write_all(&frame(&request, 5)).unwrap();
    let mut length = [0; 4];
    first.read_exact(&mut length).unwrap();
    let mut reply = vec![0; u32::from_be_bytes(length) as usize];
    first.read_exact(&mut reply).unwrap();
    let response: MetadataResponse = parse(&reply, 5);
    let advertised = (response.brokers.iter()).map(|b| format!("{}:{}", b.host, b.port));
    assert_eq!(advertised.collect::<Vec<_>>().join(","), listener.bootstrap());

    cluster.stop_broker(1);
    assert_eq!(first.read(&mut length).unwrap(), 0);
    drop(listener);
    assert_eq!(second.read(&mut length).unwrap_or(0), 0);
}

#[test]
fn after_a_restart_only_the_newest_batch_is_recognised() {
    let cluster = cluster();
    (0..3).for_each(|sequence| _ = produce(&cluster, batch(0, sequence, 1)).unwrap());
    cluster.restart_broker(1);
    let answers = [1, 2, 3].map(|sequence| produce(&cluster, batch(0, sequence, 1)));
    assert_eq!(answers, [Err(OutOfOrderSequenceNumber), Ok(2), Ok(3)]);
}

#[test]
fn every_bad_record_is_listed_from_version_8_and_a_bad_timestamp_decides_the_code() {
    let cluster = cluster();
    cluster.set_compacted("t", true);
    let mut records = records(0, 0, 3, NOW_MS);
    records[1..].iter_mut().for_each(|record| record.key = Some("key".into()));
    assert_eq!(produce(&cluster, plain(&records)), Err(InvalidRecord));

    records[2].timestamp += 86_400_000;
    let partition = PartitionProduceData::default().with_records(Some(plain(&records).into()));
    let topic = TopicProduceData::default().with_name(TopicName("t".into())).with_partition_data(vec![partition]);
    let request = ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic]);
    let response: ProduceResponse = parse(&exchange(&cluster, frame(&request, 8), NOW_MS).1[4..], 8);
    let result = &response.responses[0].partition_responses[0];
    let listed: Vec<i32> = result.record_errors.iter().map(|error| error.batch_index).collect();
    assert_eq!((result.error_code, listed), (InvalidTimestamp.code(), vec![0, 2]));

    cluster.act_as_kafka_2_3();
    assert_eq!(produce(&cluster, plain(&records)), Err(CorruptMessage));
}

#[test]
fn a_request_over_the_limit_is_hung_up_on_at_its_length() {
    let (cluster, request) = (cluster(), produce_frame(batch(0, 0, 1), -1));
    cluster.set_max_request_bytes(request.len() - 1);
    assert_eq!(exchange(&cluster, request[..4].into(), NOW_MS), (Next::Close, Vec::new()));
    assert_eq!((cluster.oversized_requests(), cluster.violations()), (vec![request.len()], Vec::new()));
    cluster.set_max_request_bytes(request.len());
    assert_eq!(produce(&cluster, batch(0, 0, 1)), Ok(0));
}
