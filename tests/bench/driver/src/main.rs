//! The job, done with the public API of `batchling-std`.

mod receiving;
mod sending;

use anyhow::Result;
use workload::{Job, Style, drive, measure};

fn main() -> Result<()> {
    match Job::given().style {
        Style::Consume => measure(receiving::consume),
        Style::RequestReply => drive::<receiving::Asker>(),
        _ => drive::<sending::Sender>(),
    }
}
