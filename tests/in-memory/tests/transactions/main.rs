//! Kafka transactions, in both dialects and on a broker that checks nothing.

mod basics;
mod device;
mod failures;
mod fencing;
mod host;
#[path = "../../src/interrupted_lock.rs"]
mod interrupted_lock;
#[path = "../../src/interrupts.rs"]
mod interrupts;
mod late_requests;
mod listener;
mod offsets;
mod outcomes;
mod random;
mod rig;
mod wake_ups;
