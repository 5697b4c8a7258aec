use batchling::Record;
use batchling::schema::{Framed, NotFramed, read, read_protobuf};
use batchling_std::Json;

use super::*;

#[test]
fn the_id_goes_before_any_typed_key_or_value() {
    let (cluster, sim, producer) = start(config(), DEVICE);
    let topic = producer.topic("t").unwrap();
    // A device serializes a value of this length straight into its pages.
    let long = [7; 1000];
    topic.try_send(Record::typed(&Framed::new(258, Json([1]))).typed_key(&Framed::new(1, b"\x02k"))).unwrap();
    topic.try_send(Record::typed(&Framed::new(u32::MAX, &long))).unwrap();
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    assert_eq!(cluster.records("t")[0].key.as_deref().unwrap(), b"\0\0\0\0\x01\x02k");
    assert_eq!(values(&cluster)[0], b"\0\0\0\x01\x02[1]");
    assert_eq!(read(&values(&cluster)[1]), Ok((u32::MAX, &long[..])));
}

#[test]
fn message_indexes_are_zigzag_varints_and_the_first_message_is_one_zero() {
    let cases: [(&[u32], &[u8]); 5] =
        [(&[0], &[0]), (&[1], &[2, 2]), (&[0, 0], &[4, 0, 0]), (&[1, 0, 2], &[6, 2, 0, 4]), (&[64], &[2, 0x80, 1])];
    let (cluster, sim, producer) = start(config(), DEVICE);
    for (indexes, _) in cases {
        producer.topic("t").unwrap().try_send(Record::typed(&Framed::protobuf(9, indexes, b"\x08\x01"))).unwrap();
    }
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    assert_eq!(values(&cluster), cases.map(|(_, list)| [b"\0\0\0\0\x09", list, b"\x08\x01"].concat()));
    for ((indexes, _), value) in cases.into_iter().zip(values(&cluster)) {
        let (id, found, message) = read_protobuf(&value).unwrap();
        assert_eq!((id, &*Vec::from_iter(found), message), (9, indexes, &b"\x08\x01"[..]));
    }
}

#[test]
fn bytes_that_are_cut_or_not_framed_are_refused() {
    for bytes in [&b""[..], b"\0\0\0\0", b"\x01\0\0\0\x09", b"plain text"] {
        assert_eq!(read(bytes), Err(NotFramed));
    }
    assert_eq!(read(b"\0\0\0\0\x09"), Ok((9, &[][..])));
    let lists: [&[u8]; 6] = [&[], &[1], &[2, 1], &[4, 0], &[0xfe, 0xff, 0xff, 0xff, 0x0f, 0], &[0x80; 20]];
    for list in lists {
        assert!(read_protobuf(&[b"\0\0\0\0\x09", list].concat()).is_err(), "{list:?}");
    }
}
