//! A random record that can be recognised wherever it turns up.

use crate::{
    dice::Dice,
    setup::{Setup, TOPICS},
};
use batchling::{Bytes, Header, Intercepted, Interceptor, Record, SettledRecord, Timestamp};
use batchling_testkit::StoredRecord;

const ID_HEADER: &str = "id";
const ADDED_HEADER: &str = "via";
const DAY_MILLIS: u64 = 86_400_000;

/// What must arrive unchanged. Its number leads the value or, if that is too short, fills the first header.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub topic: usize,
    pub partition: Option<u32>,
    pub timestamp: Option<Timestamp>,
    /// Its timestamp is further ahead than a broker allows.
    pub is_ahead: bool,
    /// Its key and value go through serializers.
    pub typed: bool,
    pub content: Content,
}

/// Rejects one key, and gives every other record a header with its topic's name.
pub struct Gatekeeper;

impl Interceptor for Gatekeeper {
    fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
        send.add_header(Header::new(ADDED_HEADER, send.topic()));
        if send.record().get_key() == Some(&[3; 3]) { Err("not this key") } else { Ok(()) }
    }
}

impl Message {
    pub fn random(id: u32, setup: &Setup, partitions: &[i32], now: Timestamp, dice: &mut Dice) -> Self {
        let topic = dice.below(setup.topics);
        let id = id.to_be_bytes().to_vec();
        let mut headers = Vec::new();
        let value = if dice.one_in(10) {
            headers.push((ID_HEADER.into(), Some(id)));
            dice.one_in(2).then(Vec::new)
        } else {
            let mut value = id;
            let len = if setup.bulk { 4 + dice.below(setup.max_value - 4) } else { dice.scaled(4, setup.max_value) };
            value.resize(len, dice.0.u8(..));
            if dice.one_in(2) {
                dice.0.fill(&mut value[4..]);
            }
            Some(value)
        };
        if dice.one_in(10) {
            headers.push(("é".into(), dice.one_in(2).then(|| vec![7; dice.below(9)])));
        }
        if setup.intercepted {
            headers.push((ADDED_HEADER.into(), Some(TOPICS[topic].into())));
        }
        let keyless_one_in = setup.bad_one_in.filter(|_| topic == 0).unwrap_or(2);
        let key = (!dice.one_in(keyless_one_in)).then(|| vec![dice.0.u8(..4); dice.below(4)]);
        let named = partitions[topic] as usize + usize::from(setup.harsh);
        let partition = (named > 0 && dice.one_in(5)).then(|| dice.below(named) as u32);
        let age = dice.one_in(20).then(|| dice.pick(&[0, 1, 100_000, 100_000, 2 * DAY_MILLIS]));
        let timestamp = age.map(|age| Timestamp::from_unix_millis(now.as_unix_millis() - age));
        let is_ahead = setup.bad_one_in.is_some_and(|chances| dice.one_in(chances));
        let ahead = is_ahead.then(|| Timestamp::from_unix_millis(now.as_unix_millis() + 400 * DAY_MILLIS));
        let content = Content { key, value, headers };
        Self { topic, partition, timestamp: ahead.or(timestamp), is_ahead, typed: dice.one_in(4), content }
    }

    /// A record with a value of `len` bytes, at least 4, and one of a few keys.
    pub fn plain(id: u32, topic: usize, len: usize, setup: &Setup) -> Self {
        let mut value = id.to_be_bytes().to_vec();
        value.resize(len, 0);
        let headers = Vec::from_iter(setup.intercepted.then(|| (ADDED_HEADER.into(), Some(TOPICS[topic].into()))));
        let content = Content { key: Some(vec![id as u8 % 16]), value: Some(value), headers };
        Self { topic, partition: None, timestamp: None, is_ahead: false, typed: false, content }
    }

    pub fn without_key(mut self) -> Self {
        self.content.key = None;
        self
    }

    /// The headers that the sender gives it.
    pub fn headers(&self) -> Vec<Header<'_>> {
        let own = self.content.headers.iter().filter(|(name, _)| name != ADDED_HEADER);
        own.map(|(name, value)| Header { name, value: value.as_deref() }).collect()
    }

    /// Its key and its value. A typed record borrows these, because a core without `alloc` cannot serialize a `Vec`.
    pub fn fields(&self) -> [Option<&[u8]>; 2] {
        [self.content.key.as_deref(), self.content.value.as_deref()]
    }

    pub fn record<'a>(&self, [key, value]: &'a [Option<&'a [u8]>; 2], headers: &'a [Header<'a>]) -> Record<'a> {
        let with_value = |value| if self.typed { Record::typed(value) } else { Record::new(value) };
        let record = value.as_ref().map_or(Record::null(), with_value).headers(headers);
        let record =
            key.as_ref().map_or(record, |key| if self.typed { record.typed_key(key) } else { record.key(key) });
        let record = self.partition.map_or(record, |partition| record.partition(partition));
        self.timestamp.map_or(record, |timestamp| record.timestamp(timestamp))
    }
}

impl Content {
    pub fn id(&self) -> u32 {
        let in_header = || self.headers.first()?.1.as_ref()?.first_chunk();
        let id = self.value.as_ref().and_then(|value| value.first_chunk()).or_else(in_header);
        u32::from_be_bytes(*id.unwrap_or_else(|| panic!("nobody sent {self:?}")))
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// Bytes of key, value and headers.
    pub fn size(&self) -> usize {
        let len = |field: &Option<Vec<u8>>| field.as_ref().map_or(0, Vec::len);
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + len(value)).sum();
        len(&self.key) + len(&self.value) + headers
    }
}

impl From<StoredRecord> for Content {
    fn from(record: StoredRecord) -> Self {
        Self { key: record.key, value: record.value, headers: record.headers }
    }
}

impl From<SettledRecord<'_>> for Content {
    fn from(record: SettledRecord<'_>) -> Self {
        let to_vec = |bytes: Bytes<'_>| Vec::from_iter(bytes.chunks()).concat();
        let copy = |bytes: Option<Bytes<'_>>| bytes.map(to_vec);
        let header = |(name, value): (Bytes<'_>, _)| (String::from_utf8_lossy(&to_vec(name)).into(), copy(value));
        Self { key: copy(record.key()), value: copy(record.value()), headers: record.headers().map(header).collect() }
    }
}
