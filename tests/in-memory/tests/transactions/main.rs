//! Kafka transactions, in both dialects and on a broker that checks nothing.

mod basics;
mod device;
mod failures;
mod fencing;
mod host;
mod late_requests;
mod listener;
mod offsets;
mod outcomes;
mod random;
mod rig;
