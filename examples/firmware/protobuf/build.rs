//! Generates the message's type. This needs `protoc`.

use std::env;
use std::error::Error;
use std::path::Path;

use micropb_gen::{EncodeDecode, Generator};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=reading.proto");
    let mut generator = Generator::new();
    generator.encode_decode(EncodeDecode::EncodeOnly);
    Ok(generator.compile_protos(&["reading.proto"], Path::new(&env::var("OUT_DIR")?).join("messages.rs"))?)
}
