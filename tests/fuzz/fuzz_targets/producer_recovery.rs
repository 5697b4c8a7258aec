//! A producer must recover from forged replies, with and without logins and transactions.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| batchling_fuzz::forge(batchling_fuzz::PRODUCER, input));
