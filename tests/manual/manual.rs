//! The Rust examples of the README and the manual. All are compiled, and those with `#[test]` also run.
//!
//! Most examples are fragments. The modules here supply the imports, values and functions that a fragment takes for
//! granted: `host` for a block marked `rust`, and `firmware` for one marked `rust firmware`.
#![allow(dead_code, unused_imports, unused_mut, unused_variables, reason = "a fragment shows only part of a program")]

mod hardware;

mod host {
    pub use std::time::Duration;

    pub use batchling_std::amqp::{Message, Publisher};
    pub use batchling_std::consumer::{Listener, Responder, Subscription};
    pub use batchling_std::*;

    pub struct Given {
        pub config: Config,
        pub producer: Producer,
        pub topic: Topic,
        pub publisher: Publisher,
        pub password: String,
        pub reading: [f32; 2],
        pub sensor_id: i64,
    }

    pub fn store(topic: &str, record: SettledRecord<'_>) {}

    pub fn parse(value: Option<&[u8]>) -> std::io::Result<u64> {
        Ok(0)
    }

    pub fn bill(order: u64) -> std::io::Result<()> {
        Ok(())
    }

    pub fn insert_rows<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> std::io::Result<()> {
        Ok(())
    }

    pub struct Totals;

    impl Totals {
        pub fn open() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub fn add(&mut self, record: consumer::Received<'_>) {}

        pub fn load(&mut self, topic: &str, partition: u32) -> std::io::Result<u64> {
            Ok(0)
        }

        pub fn save_and_unload(&mut self, partitions: &[(String, u32)]) -> std::io::Result<()> {
            Ok(())
        }

        pub fn discard(&mut self, partitions: &[(String, u32)]) {}
    }

    pub fn ask_identity_provider() -> std::io::Result<(String, Duration)> {
        Ok(Default::default())
    }
}

mod firmware {
    pub use core::time::Duration;

    pub use batchling::consumer::*;
    pub use batchling::stacks::*;
    pub use batchling::*;
    pub use static_cell::ConstStaticCell;

    pub use crate::hardware::*;

    #[cfg(feature = "embassy")]
    type Stack = embassy_net::Stack<'static>;
    #[cfg(not(feature = "embassy"))]
    type Stack = ();

    pub struct Given {
        pub producer: Producer,
        pub runner: Runner,
        pub limit: Duration,
        pub stack: Stack,
        pub receive: &'static mut [u8],
        pub transmit: &'static mut [u8],
        pub client_config: std::sync::Arc<rustls::ClientConfig>,
        pub tls_buffer: &'static mut [u8],
        pub flash: batchling_testkit::Flash<8>,
    }

    pub fn show_warning(trouble: Option<Trouble>) {}

    pub async fn obey(command: Option<&[u8]>) -> Result<(), Error> {
        Ok(())
    }
}

include!(concat!(env!("OUT_DIR"), "/examples.rs"));
