//! A spool's reader, on edited images.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::spool::inspect(input));
