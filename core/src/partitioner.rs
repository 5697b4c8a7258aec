//! Where a record goes.
//!
//! A partitioner is a plain function from a record to a [`Route`]. It runs as the record is sent, perhaps before the
//! number of partitions is known, and is not asked about records that name their partition.
//!
//! ```
//! use batchling::partitioner::{self, Route};
//! use batchling::{Config, Record};
//!
//! fn alarms_apart(record: &Record<'_>) -> Route {
//!     match record.get_key() {
//!         Some(b"alarm") => Route::Partition(0),
//!         _ => partitioner::murmur2(record),
//!     }
//! }
//! let config = Config::new("localhost:9092").partitioner(alarms_apart);
//! ```

use crate::Record;

/// A partitioner's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Route {
    /// This partition. It is an error if the topic has no such partition.
    Partition(u32),
    /// This number modulo the count of all partitions, with a leader or not.
    Hash(u32),
    /// The topic's next partition that has a leader.
    RoundRobin,
    /// One partition that has a leader, until it has been given a batch's worth of bytes; then the next.
    Sticky,
}

/// The default: keys go where the Java client sends them, and keyless records go round-robin.
#[inline]
pub fn murmur2(record: &Record<'_>) -> Route {
    record.key.map_or(Route::RoundRobin, java_route)
}

/// Keys go where the Java client sends them, and keyless records fill one batch at a time.
pub fn sticky(record: &Record<'_>) -> Route {
    record.key.map_or(Route::Sticky, java_route)
}

/// Keys go where librdkafka's default (`consistent_random`) sends them. As there, an empty key counts as none.
/// Choosing it adds a 16 KiB table to a firmware.
pub fn crc32(record: &Record<'_>) -> Route {
    match record.key {
        None | Some([]) => Route::Sticky,
        Some(key) => Route::Hash(crc32fast::hash(key)),
    }
}

#[inline]
fn java_route(key: &[u8]) -> Route {
    Route::Hash(murmur2_hash(key) & 0x7fff_ffff)
}

#[inline]
fn murmur2_hash(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const M: u32 = 0x5bd1_e995;

    let (words, tail) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (mixed ^ (mixed >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn murmur2_matches_java() {
        let known: [(&[u8], i32); 6] = [
            (b"", 275646681),
            (b"21", -973932308),
            (b"abc", 479470107),
            (b"foobar", -790332482),
            (b"a-little-bit-long-string", -985981536),
            (&[0xff, 0xfe, 0x80], -160726397),
        ];
        for (key, hash) in known {
            assert_eq!(murmur2_hash(key) as i32, hash);
        }
    }

    #[test]
    fn only_librdkafka_mode_takes_an_empty_key_for_none() {
        let empty = Record::null().key(b"");
        assert_eq!(murmur2(&empty), Route::Hash(275646681));
        assert_eq!(crc32(&empty), Route::Sticky);
        assert_eq!(crc32(&Record::null().key(b"abc")), Route::Hash(0x352441c2));
    }
}
