//! Big-endian fields in a buffer, as both protocols write and read them, and the hash that both use.

pub mod fnv;
mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;
