//! What is measured. Every case has acks=all and idempotence on, and compression off.

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub name: &'static str,
    pub records: u64,
    pub value_bytes: u32,
    /// How many different 10-byte keys there are; 0 for keyless records.
    pub keys: u32,
    pub partitions: u32,
    pub threads: u32,
    pub batch_bytes: u32,
    pub memory_bytes: u32,
    pub linger_ms: u32,
}

/// The other cases each change one thing from this one.
const BASE: Case = Case {
    name: "batch-16k",
    records: 3_000_000,
    value_bytes: 100,
    keys: 10_000,
    partitions: 6,
    threads: 1,
    batch_bytes: 16 << 10,
    memory_bytes: 32 << 20,
    linger_ms: 5,
};

pub const CASES: &[Case] = &[BASE, Case { name: "batch-256k", batch_bytes: 256 << 10, ..BASE }];

impl Case {
    /// The flags of `batchling perf`, which every client takes.
    pub fn flags(&self) -> String {
        format!(
            "--records {} --size {} --keys {} --threads {} -X batch.size={} -X buffer.memory={} -X linger.ms={}",
            self.records,
            self.value_bytes,
            self.keys,
            self.threads,
            self.batch_bytes,
            self.memory_bytes,
            self.linger_ms,
        )
    }
}
