//! The I/O: one async loop for each socket, which drives a synchronous [`Protocol`] over a [`Transport`].

#[cfg(heap)]
pub(crate) mod allocate;
mod buffers;
mod driver;
mod joined;
mod protocol;
mod run;
mod shared_mut;
mod socket;
mod take_turns;
mod throughput;
mod transport;
mod window;

pub(crate) use buffers::{Buffers, Incoming, Loan, Loans, Outgoing};
pub use joined::Joined;
pub(crate) use protocol::{Hangup, Protocol, Rest};
pub(crate) use run::{run_fixed, run_one};
pub use take_turns::TakeTurns;
pub(crate) use throughput::{Sample, Throughput};
pub use transport::{Stream, Transport, WriteChunks};
pub(crate) use window::Window;
