//! Big-endian fields in a buffer, as both protocols write and read them.

#[cfg(any(feature = "consumer", feature = "amqp"))]
mod reader;
mod writer;

#[cfg(any(feature = "consumer", feature = "amqp"))]
pub use reader::Reader;
pub use writer::Writer;
