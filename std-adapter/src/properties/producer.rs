//! The properties of batching and delivery.

use std::time::Duration;

use batchling::partitioner::{self, Route};
use batchling::{Acks, Config, Record};

use super::entry::Entry;
use super::{Properties, PropertyError, names};
use crate::Builder;

type Setter = fn(Config, &Entry) -> Result<Config, PropertyError>;
type Partitioner = fn(&Record<'_>) -> Route;

const SETTERS: &[(&str, Setter)] = &[
    ("acks", |config, entry| Ok(config.acks(entry.choice(ACKS)?))),
    ("allow.auto.create.topics", |config, entry| Ok(config.auto_create_topics(entry.flag()?))),
    ("batch.size", |config, entry| Ok(config.batch_size(entry.size()?))),
    ("client.id", |config, entry| Ok(config.client_id(entry.value.clone()))),
    ("connections.max.idle.ms", |config, entry| Ok(config.max_idle(entry.millis_or(&["-1", "0"])?))),
    ("delivery.timeout.ms", |config, entry| Ok(config.expiry(entry.millis_or(&["0"])?))),
    ("discard.refused", |config, entry| Ok(config.discard_refused(entry.flag()?))),
    ("enable.idempotence", |config, entry| Ok(config.idempotence(entry.flag()?))),
    ("linger.ms", |config, entry| Ok(config.linger(entry.millis()?))),
    #[cfg(feature = "consumer")]
    ("log.search.max.bytes", |config, entry| Ok(config.log_search_bytes(entry.size()?))),
    ("max.block.ms", |config, entry| Ok(config.send_timeout(entry.millis()?))),
    // A value above 5 is lowered rather than refused: it is only a limit, and librdkafka's default is a million.
    ("max.in.flight.requests.per.connection", |config, entry| Ok(config.max_in_flight(entry.size()?.min(5) as u8))),
    ("max.request.size", |config, entry| Ok(config.max_request_size(entry.size()?))),
    ("metadata.max.age.ms", |config, entry| Ok(config.metadata_max_age(entry.millis_or(&["-1"])?))),
    // In Java a named partitioner overrides `partitioner.ignore.keys`, so `partitioner` is applied later.
    ("partitioner.ignore.keys", |config, entry| Ok(if entry.flag()? { config.partitioner(STICKY) } else { config })),
    ("partitioner", choose_partitioner),
    ("request.timeout.ms", |config, entry| Ok(config.request_timeout(entry.millis()?))),
    ("retries", |config, entry| Ok(config.retries(entry.size()? as u32))),
    ("socket.connection.setup.timeout.ms", |config, entry| Ok(config.connect_timeout(entry.millis()?))),
    ("topic.metadata.propagation.max.ms", |config, entry| Ok(config.unknown_topic_timeout(entry.millis()?))),
    #[cfg(feature = "transactions")]
    ("transaction.timeout.ms", |config, entry| Ok(config.transaction_timeout(entry.millis()?))),
    ("transactional.id", |config, entry| match entry.value.as_str() {
        "" => Ok(config),
        #[cfg(feature = "transactions")]
        id => Ok(config.transactional_id(id.to_owned())),
        #[cfg(not(feature = "transactions"))]
        _ => Err(entry.error("this build lacks batchling-std's feature `transactions`")),
    }),
];

const ACKS: &[(&str, Acks)] = &[("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];

const STICKY: Partitioner = |_| Route::Sticky;

const PARTITIONERS: &[(&str, Partitioner)] = &[
    ("murmur2_random", partitioner::murmur2),
    ("murmur2", |record| partitioner::murmur2(&record.key(record.get_key().unwrap_or_default()))),
    ("consistent_random", partitioner::crc32),
    ("consistent", |record| match partitioner::crc32(record) {
        Route::Sticky => Route::Hash(0),
        route => route,
    }),
    ("random", STICKY),
    ("sticky", partitioner::sticky),
    ("DefaultPartitioner", partitioner::sticky),
    ("RoundRobinPartitioner", |_| Route::RoundRobin),
    ("UniformStickyPartitioner", STICKY),
];

fn choose_partitioner(config: Config, entry: &Entry) -> Result<Config, PropertyError> {
    let name = entry.value.trim_start_matches("org.apache.kafka.clients.producer.").trim_start_matches("internals.");
    if name.is_empty() {
        return Ok(config);
    }
    Ok(config.partitioner(Entry { value: name.into(), ..entry.clone() }.choice(PARTITIONERS)?))
}

pub(super) fn configure(mut config: Config, properties: &Properties) -> Result<Config, PropertyError> {
    for (name, set) in SETTERS {
        if let Some(entry) = properties.entry(name) {
            config = set(config, entry)?;
        }
    }
    if let Some((first, max)) = backoff(properties, "retry", Duration::from_millis(100))? {
        config = config.retry_backoff(first, max);
    }
    if let Some((first, max)) = backoff(properties, "reconnect", Duration::from_millis(50))? {
        config = config.reconnect_backoff(first, max);
    }
    Ok(config)
}

/// A back-off's two ends, if either is set. The other then has its default, as far as that keeps them in order.
fn backoff(
    properties: &Properties,
    of: &str,
    default: Duration,
) -> Result<Option<(Duration, Duration)>, PropertyError> {
    let first = properties.read(&format!("{of}.backoff.ms"), Entry::millis)?;
    Ok(match properties.read(&format!("{of}.backoff.max.ms"), Entry::millis)? {
        Some(max) => Some((first.unwrap_or(default).min(max), max)),
        None => first.map(|first| (first, first.max(Duration::from_secs(1)))),
    })
}

pub(super) fn size_and_compress(mut builder: Builder, properties: &Properties) -> Result<Builder, PropertyError> {
    if let Some(bytes) = properties.read("buffer.memory", pool_size)? {
        builder = builder.buffer_memory(bytes);
    }
    match properties.text("compression.type") {
        Some(entry) => compress(builder, entry, properties),
        None => Ok(builder),
    }
}

fn pool_size(entry: &Entry) -> Result<usize, PropertyError> {
    if entry.name.to_ascii_lowercase().ends_with(names::POOL_IN_KIB) {
        // librdkafka does not reserve this memory, so people write the largest number that it takes. 1 GiB is the cap.
        return Ok(entry.size()?.min(1 << 20) * 1024);
    }
    entry.number(1024..=u32::MAX.into()).map(|bytes| bytes as usize)
}

fn compress(builder: Builder, entry: &Entry, properties: &Properties) -> Result<Builder, PropertyError> {
    let format = entry.choice(&["none", "gzip", "snappy", "lz4", "zstd"].map(|name| (name, name)))?;
    let own_level = properties.entries.get(&format!("compression.{format}.level"));
    let level = own_level.or(properties.entry("compression.level").filter(|level| level.value != "-1"));
    // In Java, gzip's -1 is its default.
    let level = level.map(|level| level.number(-131_072..=22)).transpose()?.filter(|&n| (format, n) != ("gzip", -1));
    match (format, level) {
        // gzip's level 0 only stores.
        ("none", _) | ("gzip", Some(0)) => Ok(builder),
        #[cfg(feature = "gzip")]
        // librdkafka has one range for all codecs, and lowers gzip's to 9.
        ("gzip", Some(10..=12)) if own_level.is_none() => Ok(with_codec(builder, crate::Compression::Gzip, Some(9))),
        #[cfg(feature = "gzip")]
        ("gzip", _) => Ok(with_codec(builder, crate::Compression::Gzip, level)),
        #[cfg(feature = "snappy")]
        ("snappy", _) => Ok(with_codec(builder, crate::Compression::Snappy, None)),
        #[cfg(feature = "lz4")]
        ("lz4", _) => Ok(with_codec(builder, crate::Compression::Lz4, None)),
        #[cfg(feature = "zstd")]
        ("zstd", _) => Ok(with_codec(builder, crate::Compression::Zstd, level)),
        _ => Err(entry.error(format_args!("this build lacks batchling-std's feature `{format}`"))),
    }
}

#[cfg(any(feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd"))]
fn with_codec(builder: Builder, compression: crate::Compression, level: Option<i64>) -> Builder {
    level.into_iter().fold(builder.compression(compression), |builder, level| builder.compression_level(level as i32))
}
