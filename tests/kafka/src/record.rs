//! Records as other clients see them.

/// All that a sender decides about a record. `None` is null, which differs from empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    /// Unix time in milliseconds, or -1 for none.
    pub timestamp: i64,
    /// The key.
    pub key: Option<Vec<u8>>,
    /// The value.
    pub value: Option<Vec<u8>>,
    /// The headers' names and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// A record in a broker's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The partition that holds it.
    pub partition: u32,
    /// Its place in that partition.
    pub offset: u64,
    /// What was sent.
    pub content: Content,
}

/// A record batch in a broker's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredBatch {
    /// Its bytes, with the two fields that the broker fills in (offset and leader's epoch) as producers send them.
    pub bytes: Vec<u8>,
    /// Its codec: 0 for none, then gzip, snappy, lz4 and zstd.
    pub codec: u8,
    /// The producer's id, or -1 without idempotence.
    pub producer_id: i64,
    /// The producer's epoch, or -1.
    pub epoch: i16,
    /// The first record's sequence number, or -1.
    pub sequence: i32,
    /// How many records it holds.
    pub count: usize,
}

impl StoredBatch {
    pub(crate) fn split(mut log: &[u8]) -> Vec<Self> {
        fn field<const N: usize>(batch: &[u8], at: usize) -> [u8; N] {
            *batch[at..].first_chunk().expect("a whole header")
        }
        let mut batches = Vec::new();
        while !log.is_empty() {
            let len = 12 + u32::from_be_bytes(field(log, 8)) as usize;
            let mut bytes = log.split_off(..len).expect("a whole batch").to_vec();
            bytes[..8].fill(0);
            bytes[12..16].fill(0xff);
            batches.push(Self {
                codec: bytes[22] & 7,
                producer_id: i64::from_be_bytes(field(&bytes, 43)),
                epoch: i16::from_be_bytes(field(&bytes, 51)),
                sequence: i32::from_be_bytes(field(&bytes, 53)),
                count: u32::from_be_bytes(field(&bytes, 57)) as usize,
                bytes,
            });
        }
        batches
    }
}
