//! Replies to a search of the log, with the batch headers in them.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::replay(parsers::producer::search, input));
