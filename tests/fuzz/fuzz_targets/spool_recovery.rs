//! A producer must refuse an edited spool, or run on it.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| batchling_fuzz::spool::drain(input));
