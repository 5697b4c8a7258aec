//! Replies to a consumer: offsets, groups, and Fetch with its batches and records.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::replay(parsers::consumer::read, input));
