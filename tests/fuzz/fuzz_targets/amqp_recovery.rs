//! A publisher must recover from forged frames.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| batchling_fuzz::forge(batchling_fuzz::AMQP, input));
