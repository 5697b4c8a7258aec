//! What a record is.

use crate::Timestamp;
use crate::common::gated::Gated;
use crate::common::linked;
use crate::common::typed::{self, Typed};

/// One record to send. It borrows its bytes; sending copies them into the pool.
///
/// ```
/// use batchling::{Header, Record};
///
/// let headers = [Header::new("unit", b"celsius")];
/// let reading = Record::new(b"21.5").key(b"sensor-7").headers(&headers);
/// let deletion = Record::null().key(b"sensor-7");
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Record<'a> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: &'a [Header<'a>],
    pub(crate) timestamp: Option<Timestamp>,
    pub(crate) partition: Option<u32>,
    pub(crate) typed_key: TypedField<'a>,
    pub(crate) typed_value: TypedField<'a>,
    pub(crate) added_headers: Gated<AddedHeaders<'a>, { HAS_INTERCEPTORS as usize }>,
}

pub(crate) const HAS_INTERCEPTORS: bool = cfg!(feature = "interceptors");

type TypedField<'a> = Gated<Option<Typed<'a>>, { typed::IS_ENABLED as usize }>;

/// The headers that interceptors have added, as they go on the wire.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct AddedHeaders<'a> {
    pub count: u32,
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// A record with this value and no key.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..Self::null() }
    }

    /// A record whose value is null, which is not the same as empty: on a compacted topic it deletes its key.
    #[inline]
    pub fn null() -> Self {
        Self::default()
    }

    /// Sets the key. An empty key is still a key.
    #[inline]
    #[must_use]
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), typed_key: Gated::default(), ..self }
    }

    /// Sets the headers. They keep their order, and names may repeat.
    #[inline]
    #[must_use]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        linked::HEADERS.link();
        Self { headers, ..self }
    }

    /// Sets the time of the event. Without it, the record is stamped when it is accepted.
    #[inline]
    #[must_use]
    pub fn timestamp(self, timestamp: Timestamp) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Sends the record to this partition, whatever its key.
    #[inline]
    #[must_use]
    pub fn partition(self, partition: u32) -> Self {
        linked::NAMED_PARTITIONS.link();
        Self { partition: Some(partition), ..self }
    }

    /// The key, or `None` if it is null.
    #[inline]
    pub fn get_key(&self) -> Option<&'a [u8]> {
        self.key
    }

    /// The value, or `None` if it is null.
    #[inline]
    pub fn get_value(&self) -> Option<&'a [u8]> {
        self.value
    }

    /// The headers.
    #[inline]
    pub fn get_headers(&self) -> &'a [Header<'a>] {
        if linked::HEADERS.is_linked() { self.headers } else { &[] }
    }

    #[inline(always)]
    pub(crate) fn added_headers(&self) -> AddedHeaders<'a> {
        self.added_headers.get().copied().unwrap_or_default()
    }
}

/// A name and a value that travel with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Header<'a> {
    /// The header's name.
    pub name: &'a str,
    /// The header's value, or `None` for null.
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with this value.
    pub fn new(name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { name, value: Some(value.as_ref()) }
    }

    /// A header whose value is null.
    pub const fn null(name: &'a str) -> Self {
        Self { name, value: None }
    }
}

#[cfg(feature = "typed")]
impl<'a> Record<'a> {
    /// A record with no key, whose value is serialized as it is sent. Partitioners and interceptors run before that,
    /// and see an empty value.
    #[inline]
    pub fn typed(value: &'a (impl crate::Serialize + Sync)) -> Self {
        Self { typed_value: Gated::new(Some(Typed(value))), ..Self::new(&[]) }
    }

    /// Sets a key that is serialized as the record is sent. See [`Limit::Extras`](crate::Limit::Extras) for its size.
    #[inline]
    #[must_use]
    pub fn typed_key(self, key: &'a (impl crate::Serialize + Sync)) -> Self {
        Self { typed_key: Gated::new(Some(Typed(key))), ..self.key(&[]) }
    }
}
