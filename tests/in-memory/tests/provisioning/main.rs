//! Setting a producer up: sizing its memory, giving it a profile at run time, and opening it again after a close.

mod consumers;
mod moving;
mod profiles;
mod reopening;
mod rig;
mod sizes;
