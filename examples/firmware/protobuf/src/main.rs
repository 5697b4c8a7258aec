//! Sends readings as Protobuf that Confluent's deserializers read, with no allocator and no buffer of its own.
#![no_std]
#![no_main]

use core::convert::Infallible;

use batchling::schema::Framed;
use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Memory, Output, Record, Serialize, Timestamp, Topic};
use defmt::unwrap;
use embassy_executor::Spawner;
use embassy_time::Timer;
use micropb::{MessageEncode, PbEncoder, PbWrite};
use static_cell::ConstStaticCell;

use crate::messages::sensors_::Reading;

#[allow(clippy::all, nonstandard_style, unused, reason = "it is generated")]
mod messages {
    include!(concat!(env!("OUT_DIR"), "/messages.rs"));
}

/// `Reading` is the first message in its file.
const READING_INDEXES: &[u32] = &[0];

static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8)> = ConstStaticCell::new(Memory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
static TOPIC_NAME: ConstStaticCell<[u8; 64]> = ConstStaticCell::new([0; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let (producer, mut runner) = unwrap!(batchling::new(Config::new("kafka:9092"), MEMORY.take(), &EmbassyTime));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));

    // Each registry gives the schema another id, so the id is a setting and not a constant.
    let schema_id = u32::from_be_bytes(unwrap!(board::host::stored(c"schema-id", &mut [0; 8]).try_into().ok()));
    let topic = unwrap!(str::from_utf8(board::host::stored(c"topic", TOPIC_NAME.take())).ok());
    spawner.spawn(unwrap!(sample(unwrap!(producer.topic(topic)), schema_id)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    runner.run(EmbassyNet::new(stack, receive, transmit)).await;
}

#[embassy_executor::task]
async fn sample(readings: Topic, schema_id: u32) {
    for number in 0.. {
        // A thaw stands in for a thermometer.
        let reading = Reading { number, temperature: -150 + 100 * (number % 30) as i32 };
        let value = Framed::protobuf(schema_id, READING_INDEXES, Protobuf(reading));
        unwrap!(readings.send(Record::typed(&value).key("sensor-7")).await);
        Timer::after_millis(100).await;
    }
}

/// Makes any of micropb's messages a typed key or value.
struct Protobuf<M>(M);

impl<M: MessageEncode> Serialize for Protobuf<M> {
    fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
        let Ok(()) = self.0.encode(&mut PbEncoder::new(Writer(out)));
        Ok(())
    }
}

struct Writer<'a, 'b>(&'a mut Output<'b>);

impl PbWrite for Writer<'_, '_> {
    type Error = Infallible;

    fn pb_write(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.0.write(bytes);
        Ok(())
    }
}
