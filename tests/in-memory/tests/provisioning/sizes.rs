//! Sizes by name give the same types as sizes by position.

use std::any::TypeId;

use batchling::consumer::{ConsumerMemory, ListenerMemory, RequesterMemory};
use batchling::{Memory, amqp};

#[track_caller]
fn assert_same<ByName: 'static, ByPosition: 'static>() {
    assert_eq!(TypeId::of::<ByName>(), TypeId::of::<ByPosition>(), "{}", std::any::type_name::<ByName>());
}

#[test]
fn a_size_that_is_left_out_has_the_default_of_its_type() {
    assert_same::<Memory!(pages: 16, partitions: 8), Memory<16, 8>>();
    assert_same::<ConsumerMemory!(bytes: 2048), ConsumerMemory<2048>>();
    assert_same::<ListenerMemory!(bytes: 2048), ListenerMemory<2048>>();
    assert_same::<RequesterMemory!(reply: 64), RequesterMemory<64>>();
    assert_same::<RequesterMemory!(pending: 1), RequesterMemory>();
    assert_same::<amqp::Memory!(pages: 16), amqp::Memory<16>>();
}

#[test]
fn each_name_sets_its_own_size_in_any_order() {
    const PAGES: usize = 8;
    type Named = Memory!(
        name: 31, buffer: 128, sockets: 2, waits: 5, brokers: 4, topics: 3, partitions: 9, pages: 2 * PAGES,
    );
    assert_same::<Named, Memory<16, 9, 3, 4, 5, 2, 128, 31>>();
    assert_same::<ConsumerMemory!(topics: 2, partitions: 3, bytes: 512), ConsumerMemory<512, 3, 2>>();
    assert_same::<ListenerMemory!(topics: 2, partitions: 3, bytes: 512), ListenerMemory<512, 3, 2>>();
    assert_same::<RequesterMemory!(partitions: 3, bytes: 400, pending: 2, reply: 64), RequesterMemory<64, 2, 400, 3>>();
    assert_same::<amqp::Memory!(buffer: 400, waits: 2, in_flight: 3, pages: 16), amqp::Memory<16, 3, 2, 400>>();
}
