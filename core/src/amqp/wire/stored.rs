//! Checking an entry that has been read back from a spool.
//!
//! A broker drops the connection over a frame that it cannot parse, and the same entry would then go again for ever.
//! So an entry is sent only if it has the shape that `content` gives one.

use super::{DURABLE, MAX_PART_LEN, SEQ_HEADER, SEQ_HEADER_LEN, method_id};
use crate::Bytes;
use crate::amqp::entry::{Entry, Kind, Prefix};

/// The first of `entries`, unless those bytes are not an entry that a publisher stores.
pub fn first_stored(entries: Bytes<'_>) -> Option<Entry<'_>> {
    let room = entries.len().checked_sub(Prefix::LEN as usize)?;
    let entry = Entry::first(entries).filter(|_| Prefix::are_flags_storable({ entries }.next_byte()))?;
    let Prefix { kind, method_len, properties_len, seq_header_at, body_len, .. } = entry.prefix;
    require(method_len.max(properties_len) <= MAX_PART_LEN)?;
    require(room.checked_sub((method_len + properties_len) as usize)? >= body_len as usize)?;
    let [mut method, mut properties, _] = entry.parts().map(Fields);
    if kind == Kind::Declaration {
        require(properties_len == 0 && seq_header_at == 0 && body_len == 0)?;
        method.declaration()?;
    } else {
        // A mandatory message must have its number, or its return could not be matched to it.
        require(method.publish()? == u32::from(seq_header_at > 0))?;
        properties.properties(seq_header_at)?;
    }
    (method.0.is_empty() && properties.0.is_empty()).then_some(entry)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// Each method takes one piece off the front, and gives `None` if that is cut short or is not valid.
struct Fields<'a>(Bytes<'a>);

impl<'a> Fields<'a> {
    /// Gives the method's bits, of which the lowest is `mandatory`.
    fn publish(&mut self) -> Option<u32> {
        require(self.number(4)? == method_id::BASIC_PUBLISH && self.number(2)? == 0)?;
        self.short_string()?;
        self.short_string()?;
        self.number(1)
    }

    fn declaration(&mut self) -> Option<()> {
        let (names, bits) = match self.number(4)? {
            method_id::QUEUE_DECLARE => (1, DURABLE),
            method_id::EXCHANGE_DECLARE => (2, DURABLE),
            method_id::QUEUE_BIND => (3, 0),
            _ => return None,
        };
        require(self.number(2)? == 0 && !self.short_string()?.is_empty())?;
        (1..names).try_for_each(|_| self.short_string().map(drop))?;
        require(self.number(1)? == bits.into())?;
        let len = self.number(4)?;
        self.table(len)
    }

    fn properties(&mut self, seq_header_at: u16) -> Option<()> {
        let (whole_len, flags, is_numbered) = (self.0.len(), self.number(2)?, seq_header_at > 0);
        require(flags & 0b111 == 0 && (!is_numbered || flags & 1 << 13 != 0))?;
        (3..16).rev().filter(|bit| flags & 1 << bit != 0).try_for_each(|bit| match bit {
            // The headers, whose length counts the one that is added as they are sent.
            13 => {
                let len = self.number(4)?;
                require(!is_numbered || whole_len - self.0.len() == seq_header_at.into())?;
                self.table(len.checked_sub(if is_numbered { SEQ_HEADER_LEN } else { 0 })?)
            }
            // The delivery mode, the priority and the timestamp.
            12 => require(matches!(self.number(1)?, 1 | 2)),
            11 => self.take(1).map(drop),
            6 => self.take(8).map(drop),
            _ => self.short_string().map(drop),
        })
    }

    fn table(&mut self, len: u32) -> Option<()> {
        let mut fields = Self(self.take(len)?);
        while !fields.0.is_empty() {
            require(fields.short_string()? != SEQ_HEADER)?;
            let kind = fields.number(1)? as u8;
            let len = match kind {
                b'S' | b'x' | b'A' => fields.number(4)?,
                b't' => 1,
                b'I' => 4,
                b'l' | b'd' | b'T' => 8,
                _ => return None,
            };
            let mut value = Self(fields.take(len)?);
            while kind == b'A' && !value.0.is_empty() {
                require(value.number(1)? == b'S'.into())?;
                let len = value.number(4)?;
                value.take(len)?;
            }
        }
        Some(())
    }

    fn short_string(&mut self) -> Option<Bytes<'a>> {
        let len = self.number(1)?;
        let text = self.take(len)?;
        (text.chunks().all(<[u8]>::is_ascii) || str::from_utf8({ text }.read(&mut [0; 255])).is_ok()).then_some(text)
    }

    fn number(&mut self, len: usize) -> Option<u32> {
        (len <= self.0.len()).then(|| (0..len).fold(0, |number, _| number << 8 | u32::from(self.0.next_byte())))
    }

    fn take(&mut self, len: u32) -> Option<Bytes<'a>> {
        (len as usize <= self.0.len()).then(|| self.0.split_to(len as usize))
    }
}
