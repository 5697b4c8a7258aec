//! The job, done with the public API of `batchling-std`.

mod sending;

use anyhow::Result;
use workload::drive;

fn main() -> Result<()> {
    drive::<sending::Sender>()
}
