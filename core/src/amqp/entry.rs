//! How a message or a declaration lies in the pool: a prefix that is never sent, and then its parts without framing.
//!
//! Frames are made as an entry is written, because only then are the frame size and the entry's number known.
//!
//! A spool stores entries as they lie here, so their bytes are a stored format. The prefix is little-endian.

use crate::Bytes;
use crate::common::spool::{Ordinal, SpoolField, take_number};

/// Among a prefix's flags: the entry's ordinal follows the prefix. No stored entry has this flag.
const HAS_ORDINAL: u8 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    /// A message on the channel with publisher confirms.
    #[default]
    Confirmed,
    /// A message of the transaction.
    Transacted,
    Declaration,
}

/// What the runner needs to know of an entry, and the lengths of its three parts.
#[derive(Clone, Copy, Default)]
pub(super) struct Prefix {
    pub kind: Kind,
    /// The entry has a receipt. Receipts are kept in the order of their entries.
    pub tracked: bool,
    /// An earlier attempt may have reached a queue. Set once the message has been kept aside or left over by a close.
    pub maybe_written: bool,
    /// A hash of what the broker checks before it takes a message: the exchange and the user id.
    pub route: u16,
    /// The length of the method frame's payload.
    pub method_len: u32,
    /// The length of the property flags and the properties.
    pub properties_len: u32,
    /// Where among the properties the header with the entry's number goes, or zero if it gets none.
    pub seq_header_at: u16,
    pub body_len: u32,
    pub tag: u64,
    /// Its place in the spool, if it has been read back from one.
    pub ordinal: SpoolField<Option<Ordinal>>,
}

impl Prefix {
    pub const LEN: u32 = 25;

    /// The bytes of the whole entry.
    pub fn entry_len(&self) -> u32 {
        Self::LEN + if self.ordinal().is_some() { 4 } else { 0 } + self.parts_len()
    }

    fn parts_len(&self) -> u32 {
        self.method_len + self.properties_len + self.body_len
    }

    #[inline(always)]
    pub fn ordinal(&self) -> Option<Ordinal> {
        *self.ordinal.if_linked()?
    }

    /// Whether an entry in a spool can start with the byte `flags`. It is a message or a declaration.
    pub fn are_flags_storable(flags: u8) -> bool {
        flags < HAS_ORDINAL && flags & 1 == 0
    }

    /// The ordinal, if there is one, must be written after these bytes.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::LEN as usize] {
        let mut bytes = [0; _];
        bytes[0] = self.kind as u8 | u8::from(self.tracked) << 2 | u8::from(self.maybe_written) << 3;
        bytes[0] |= if self.ordinal().is_some() { HAS_ORDINAL } else { 0 };
        bytes[1..3].copy_from_slice(&self.route.to_le_bytes());
        bytes[3..7].copy_from_slice(&self.method_len.to_le_bytes());
        bytes[7..11].copy_from_slice(&self.properties_len.to_le_bytes());
        bytes[11..13].copy_from_slice(&self.seq_header_at.to_le_bytes());
        bytes[13..17].copy_from_slice(&self.body_len.to_le_bytes());
        bytes[17..].copy_from_slice(&self.tag.to_le_bytes());
        bytes
    }

    /// Takes a prefix off the front of `entries`, unless they are empty.
    pub fn read(entries: &mut Bytes<'_>) -> Option<Self> {
        let mut bytes = [0; Self::LEN as usize];
        entries.read(&mut bytes).first()?;
        let [flags, rest @ ..] = &bytes;
        let (&route, rest) = rest.split_first_chunk()?;
        let (&method_len, rest) = rest.split_first_chunk()?;
        let (&properties_len, rest) = rest.split_first_chunk()?;
        let (&seq_header_at, rest) = rest.split_first_chunk()?;
        let (&body_len, rest) = rest.split_first_chunk()?;
        let mut ordinal = SpoolField::<Option<Ordinal>>::default();
        if let Some(ordinal) = ordinal.if_linked_mut().filter(|_| flags & HAS_ORDINAL != 0) {
            *ordinal = Some(Ordinal(take_number(entries, 4)));
        }
        Some(Self {
            kind: match flags & 3 {
                0 => Kind::Confirmed,
                1 => Kind::Transacted,
                _ => Kind::Declaration,
            },
            tracked: flags & 4 != 0,
            maybe_written: flags & 8 != 0,
            route: u16::from_le_bytes(route),
            method_len: u32::from_le_bytes(method_len),
            properties_len: u32::from_le_bytes(properties_len),
            seq_header_at: u16::from_le_bytes(seq_header_at),
            body_len: u32::from_le_bytes(body_len),
            tag: u64::from_le_bytes(*rest.first_chunk()?),
            ordinal,
        })
    }
}

/// An entry in the pool.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub prefix: Prefix,
    /// Its parts, and whatever follows them.
    parts: Bytes<'a>,
}

impl<'a> Entry<'a> {
    /// The first of `entries`.
    pub fn first(mut entries: Bytes<'a>) -> Option<Self> {
        Some(Self { prefix: Prefix::read(&mut entries)?, parts: entries })
    }

    /// The entries after this one.
    pub fn rest(mut self) -> Bytes<'a> {
        self.parts.split_to(self.prefix.parts_len() as usize);
        self.parts
    }

    /// Its three parts together.
    pub fn after_prefix(mut self) -> Bytes<'a> {
        self.parts.split_to(self.prefix.parts_len() as usize)
    }

    /// The method and the properties, and the body with whatever follows it.
    pub fn parts(mut self) -> [Bytes<'a>; 3] {
        let Prefix { method_len, properties_len, .. } = self.prefix;
        [self.parts.split_to(method_len as usize), self.parts.split_to(properties_len as usize), self.parts]
    }
}
