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

use crate::{Bytes, Record};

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
    Murmur2::of(key).route()
}

/// The default route of a key that is in the pool.
pub(crate) fn route_stored_key(mut key: Bytes<'_>) -> Route {
    let mut hash = Murmur2::new(key.len());
    loop {
        let len = key.len().min(4);
        let word = (0..len).fold(0, |word, at| word | u32::from(key.next_byte()) << (8 * at));
        if len < 4 {
            return hash.finish(word, len).route();
        }
        hash = hash.take_word(word);
    }
}

/// Kafka's murmur2 hash, part way through a key.
#[derive(Clone, Copy)]
struct Murmur2(u32);

impl Murmur2 {
    const SEED: u32 = 0x9747_b28c;
    const M: u32 = 0x5bd1_e995;

    #[inline]
    fn new(key_len: usize) -> Self {
        Self(Self::SEED ^ key_len as u32)
    }

    #[inline]
    fn of(key: &[u8]) -> Self {
        let (words, tail) = key.as_chunks();
        let hash = words.iter().fold(Self::new(key.len()), |hash, word| hash.take_word(u32::from_le_bytes(*word)));
        hash.finish(tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)), tail.len())
    }

    #[inline]
    fn take_word(self, word: u32) -> Self {
        let mixed = word.wrapping_mul(Self::M);
        Self(self.0.wrapping_mul(Self::M) ^ (mixed ^ (mixed >> 24)).wrapping_mul(Self::M))
    }

    /// Takes in the key's last `len` bytes, which are fewer than a word.
    #[inline]
    fn finish(self, tail: u32, len: usize) -> Self {
        let hash = if len == 0 { self.0 } else { (self.0 ^ tail).wrapping_mul(Self::M) };
        let hash = (hash ^ (hash >> 13)).wrapping_mul(Self::M);
        Self(hash ^ (hash >> 15))
    }

    /// The Java client drops the sign bit.
    #[inline]
    fn route(self) -> Route {
        Route::Hash(self.0 & 0x7fff_ffff)
    }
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
            assert_eq!(Murmur2::of(key).0 as i32, hash);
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
