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
