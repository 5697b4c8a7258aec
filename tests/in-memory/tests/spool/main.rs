//! The producer with a spool, on the test kit's flash and disk.

mod basics;
mod clock;
mod damage;
mod fairness;
mod forgery;
mod format;
mod full;
mod life;
mod log_search;
mod power_cuts;
mod random;
mod repeats;
mod rig;
mod shrinking;
mod wear;
