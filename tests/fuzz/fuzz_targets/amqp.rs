//! All that RabbitMQ sends to a publisher.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::replay_amqp(input));
