//! What the producer does, one behaviour to a test. It is all one binary, so that it is linked once.

mod batching;
mod connections;
mod dependencies;
mod device;
mod host;
mod idempotence;
mod memory;
mod outcomes;
mod peers;
mod records;
mod rig;
mod routing;
mod shedding;
mod splitting;
mod topics;
mod wall_clock;
