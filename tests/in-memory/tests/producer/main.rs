//! What the producer does, one behaviour to a test. It is all one binary, so that it is linked once.

mod bad_records;
mod batching;
mod connections;
mod dependencies;
mod device;
mod fairness;
mod host;
mod idempotence;
mod links;
mod memory;
mod outages;
mod outcomes;
mod peers;
mod record_fields;
mod records;
mod refusals;
mod restarts;
mod rig;
mod routing;
mod sharing;
mod shedding;
mod shrinking;
mod splitting;
mod topics;
mod wall_clock;
