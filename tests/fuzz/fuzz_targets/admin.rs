//! Replies to an operator's requests, and to a query for metadata.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::replay(parsers::admin::ask, input));
