//! A time, as people type it.

use std::time::UNIX_EPOCH;

use batchling_std::Timestamp;
use chrono::DateTime;

/// As milliseconds, a smaller number is before 1974. It is far more likely to be seconds, or a date's digits.
const LEAST_MILLIS: u64 = 100_000_000_000;

const FORMS: &str = "expected a time with its zone such as 2027-01-04T08:30:00Z or 2027-01-04T09:30:00+01:00, \
    an age such as '2h ago', or milliseconds since 1970";

pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let millis = if let Ok(millis) = text.parse() {
        if (1..LEAST_MILLIS).contains(&millis) {
            return Err("a number is milliseconds since 1970, and this one is too small; if it is seconds, add 000");
        }
        millis
    } else if let Some(age) = text.strip_suffix("ago") {
        let age = humantime::parse_duration(age).map_err(|_| FORMS)?;
        UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as u64
    } else {
        DateTime::parse_from_rfc3339(text).map_err(|_| FORMS)?.timestamp_millis().max(0) as u64
    };
    Ok(Timestamp::from_unix_millis(millis))
}
