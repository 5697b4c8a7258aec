//! A consumer must recover from forged replies, in a group and outside one.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| batchling_fuzz::forge(batchling_fuzz::CONSUMER, input));
