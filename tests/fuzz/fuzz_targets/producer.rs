//! Replies to a producer: versions, logins, metadata, producer ids, Produce and transactions.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::replay(parsers::producer::send, input));
