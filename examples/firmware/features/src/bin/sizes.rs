//! Sends readings and waits for each, and uses whichever one thing a Cargo feature names. It is measured, never run.
#![no_std]
#![no_main]

use core::hint::black_box;

use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Error, Memory, Record, Topic};
use defmt::{unwrap, warn};
use embassy_executor::Spawner;
use static_cell::ConstStaticCell;

/// A consumer's topic takes room in the producer, and a listener's dead letters take more.
const TOPICS: usize =
    1 + cfg!(any(feature = "topics", feature = "consumer")) as usize + 2 * cfg!(feature = "listener") as usize;

/// Gives a `&'static mut` to a static of this type, which starts as its `new` makes it.
macro_rules! take {
    ($Type:ty) => {
        take!($Type = <$Type>::new())
    };
    ($Type:ty = $value:expr) => {{
        static MEMORY: ConstStaticCell<$Type> = ConstStaticCell::new($value);
        MEMORY.take()
    }};
}

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let config = Config::new("kafka:9092");
    #[cfg(feature = "plain")]
    let config = config.sasl(batchling::Sasl::plain("user", "password"));
    #[cfg(feature = "scram-256")]
    let config = config.sasl(batchling::Sasl::scram_sha_256("user", "password", |bytes| black_box(bytes).is_empty()));
    #[cfg(feature = "scram-512")]
    let config = config.sasl(batchling::Sasl::scram_sha_512("user", "password", |bytes| black_box(bytes).is_empty()));
    let memory = take!(Memory!(pages: 8, partitions: 8, topics: TOPICS));
    let (producer, mut runner) = unwrap!(batchling::new(config, memory, &EmbassyTime));
    #[cfg(feature = "lz4-writing")]
    runner.compress_lz4(take!(batchling::Lz4<512>));
    spawner.spawn(unwrap!(work(unwrap!(producer.topic("readings")))));

    let [receive, transmit] = take!([[u8; 1024]; 2] = [[0; _]; _]);
    runner.run(EmbassyNet::new(stack, receive, transmit)).await;
}

#[embassy_executor::task]
async fn work(readings: Topic) {
    if let Err(error) = use_feature(&readings).await {
        warn!("{}", error);
    }
}

async fn use_feature(readings: &Topic) -> Result<(), Error> {
    let reading = Record::new(black_box("21.5"));
    black_box(readings.send_tracked(reading).await?.await?);
    #[cfg(feature = "topics")]
    black_box(readings.producer().topic("alarms")?);
    #[cfg(feature = "metrics")]
    black_box(readings.producer().metrics());
    #[cfg(feature = "request")]
    {
        use batchling::consumer::{Replies, Requester, RequesterMemory};

        let service = Requester::new(readings, Replies::on("replies"), take!(RequesterMemory))?;
        black_box(service.request(reading, None).await?.value());
    }
    #[cfg(feature = "consumer")]
    {
        use batchling::consumer::{Consumer, ConsumerMemory, Subscription};

        let (subscription, memory) = (Subscription::new("commands").partition(0), take!(ConsumerMemory!(bytes: 512)));
        #[cfg(feature = "commit")]
        let subscription = subscription.commit_as("pump-7");
        #[cfg(feature = "lz4-reading")]
        let memory = memory.with_lz4(take!([u8; 1024] = [0; _]));
        let mut commands = Consumer::new(readings.producer(), subscription, memory)?;
        while let Some(command) = commands.next().await? {
            black_box(command.value());
        }
    }
    #[cfg(feature = "listener")]
    {
        use batchling::consumer::{Listener, ListenerMemory, Retries, Subscription};

        let subscription = Subscription::new("commands").partition(0).commit_as("pump-7");
        let mut listener =
            Listener::new(readings.producer(), subscription, Retries::new(), take!(ListenerMemory!(bytes: 512)))?;
        listener.run(async |command| black_box(command.value().map_or(Ok(()), |_| Ok(())))).await?;
    }
    Ok(())
}
