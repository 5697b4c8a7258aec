//! The properties that say what a consumer reads and commits.

use std::time::Duration;

use super::Properties;
use super::entry::Entry;
use super::group::{self, Setter};
use crate::consumer::{Defaults, Position, Refusal, Subscription};

/// Each property, how it is set, and what a consumer is told if that fails.
const SETTERS: &[(&str, Setter, &str)] = &[
    (
        "auto.offset.reset",
        |settings, entry| {
            Ok(match entry.choice(RESETS)? {
                Some(start) => settings.start_at(start),
                None => settings.never_reset(),
            })
        },
        "auto.offset.reset must be earliest, latest or none; for by_duration, use start_at with Position::Time",
    ),
    (
        "isolation.level",
        |settings, entry| Ok(settings.read_committed(entry.choice(ISOLATION_LEVELS)?)),
        "isolation.level must be read_committed or read_uncommitted",
    ),
    // Zero means never to librdkafka, and at every poll to Java.
    (
        "auto.commit.interval.ms",
        |settings, entry| Ok(settings.commit_interval(Duration::from_millis(entry.number(1..=i64::MAX)? as u64))),
        "auto.commit.interval.ms must be above zero; to commit only on request, set enable.auto.commit=false",
    ),
    (
        "fetch.max.wait.ms",
        |settings, entry| Ok(settings.fetch_wait(entry.millis()?.max(Duration::from_millis(1)))),
        "fetch.max.wait.ms must be a number of milliseconds",
    ),
    (
        "fetch.min.bytes",
        |settings, entry| Ok(settings.fetch_min_bytes(entry.size()?)),
        "fetch.min.bytes must be a number of bytes",
    ),
    (
        "fetch.max.bytes",
        |settings, entry| Ok(settings.fetch_max_bytes(entry.size()?)),
        "fetch.max.bytes must be a number of bytes",
    ),
    (
        "max.partition.fetch.bytes",
        |settings, entry| Ok(settings.partition_fetch_bytes(entry.size()?)),
        "max.partition.fetch.bytes must be a number of bytes",
    ),
    (
        "max.batch.size",
        |settings, entry| Ok(settings.max_batch_size(entry.size()?)),
        "max.batch.size must be a number of bytes",
    ),
    ("client.rack", |settings, entry| Ok(settings.rack(entry.value.clone())), "client.rack must be text"),
    (
        "session.timeout.ms",
        |settings, entry| Ok(settings.session_timeout(entry.millis()?)),
        "session.timeout.ms must be a number of milliseconds",
    ),
];

/// Properties of which only the default can be honoured: the name, its default, and what another value leads to.
const FIXED: &[(&str, &str, Refusal)] = &[
    ("group.protocol.type", "consumer", (Subscription::has_group, "group.protocol.type must be consumer")),
    ("offset.store.method", "broker", (Subscription::has_group, "offset.store.method must be broker")),
    (
        "exclude.internal.topics",
        "true",
        (Subscription::has_pattern, "exclude.internal.topics must be true; to read an internal topic, name it"),
    ),
    (
        "topic.blacklist",
        "",
        (Subscription::has_pattern, "topic.blacklist is not supported; leave topics out with Subscription::matching"),
    ),
];

/// In Java's spelling and in librdkafka's.
const RESETS: &[(&str, Option<Position>)] = &[
    ("earliest", Some(Position::Earliest)),
    ("latest", Some(Position::Latest)),
    ("none", None),
    ("beginning", Some(Position::Earliest)),
    ("end", Some(Position::Latest)),
    ("smallest", Some(Position::Earliest)),
    ("largest", Some(Position::Latest)),
    ("error", None),
];

const ISOLATION_LEVELS: &[(&str, bool)] = &[("read_committed", true), ("read_uncommitted", false)];

pub(super) fn defaults(properties: &Properties) -> Defaults {
    let mut defaults = Defaults { has_group_id: properties.text("group.id").is_some(), ..Defaults::default() };
    for &(name, set, problem) in SETTERS.iter().chain(group::SETTERS) {
        if let Some(entry) = properties.text(name) {
            defaults.settings = defaults.settings.and_then(|settings| set(settings, entry).map_err(|_| problem));
        }
    }
    for (name, is_off, problem) in [
        ("enable.auto.commit", &mut defaults.commits_on_request, "enable.auto.commit must be true or false"),
        ("enable.auto.offset.store", &mut defaults.stores_on_request, "enable.auto.offset.store must be true or false"),
    ] {
        match properties.text(name).map(Entry::flag) {
            Some(Ok(is_on)) => *is_off = !is_on,
            Some(Err(_)) => defaults.settings = Err(problem),
            None => {}
        }
    }
    for &(name, default, refusal) in FIXED {
        if properties.text(name).is_some_and(|entry| !entry.value.eq_ignore_ascii_case(default)) {
            defaults.refusals.push(refusal);
        }
    }
    defaults
}
