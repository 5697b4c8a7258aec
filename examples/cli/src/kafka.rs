//! A producer whose outcomes go to a [`Tally`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use batchling_std::{Builder, Cause, ErrorCode, Outcome, Producer, Settled, Topic};

use crate::exit::misuse;
use crate::tally::Tally;
use crate::watch::Outlet;

/// Starts a producer for the topic `name`.
pub fn open(builder: Builder, name: &str, tally: &Arc<Tally>) -> Result<Topic> {
    let tally = tally.clone();
    let builder = builder.configure(|config| config.on_outcome(move |settled| count(settled, &tally)));
    builder.connect().and_then(|producer| producer.topic(name)).map_err(misuse)
}

fn count(settled: &Settled<'_>, tally: &Tally) {
    let count = settled.count() as u64;
    let (cause, may_be_written) = match settled.outcome() {
        Outcome::Delivered(_) => return tally.deliver(count),
        Outcome::NotWritten(cause) => (cause, false),
        Outcome::Unknown(cause) => (cause, true),
    };
    if !spares_other_records(cause) {
        tally.stop();
    }
    let told = (cause != Cause::Closed).then(|| format!("topic {}: {cause}", settled.topic()));
    tally.fail(count, may_be_written, told);
}

/// After any other failure, such as a wrong topic or password, reading on would only throw the input away.
fn spares_other_records(cause: Cause) -> bool {
    is_too_large(cause) || matches!(cause, Cause::Expired | Cause::Broker(ErrorCode::INVALID_RECORD))
}

pub fn is_too_large(cause: Cause) -> bool {
    matches!(cause, Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE))
}

// The tally has every failure that these calls return.
impl Outlet for Producer {
    fn flush(&self, limit: Duration) {
        _ = self.flush(limit);
    }

    fn close(&self) {
        _ = self.close(Duration::ZERO);
    }

    fn trouble(&self) -> Option<String> {
        self.trouble().map(|trouble| trouble.to_string())
    }
}
