//! Big-endian fields in a buffer, as both protocols write and read them.

mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;
