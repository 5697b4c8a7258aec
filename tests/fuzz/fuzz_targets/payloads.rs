//! Compressed records as a host reads them, and a schema registry's framing.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::payloads::read(input));
