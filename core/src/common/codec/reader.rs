//! Big-endian fields out of whatever has arrived so far.

/// Reads fields. `None` always means that more bytes are needed.
pub struct Reader<'a> {
    rest: &'a [u8],
    skip: u32,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, skip: 0 }
    }

    /// The bytes not yet read, and how many are to be skipped before the next field.
    pub fn finish(self) -> (&'a [u8], u32) {
        (self.rest, self.skip)
    }

    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }
}

#[cfg(feature = "consumer")]
impl<'a> Reader<'a> {
    pub fn at_hand(&self) -> &'a [u8] {
        self.rest
    }

    /// The length of an array. Null counts as empty.
    pub fn count(&mut self) -> Option<u32> {
        Some(self.i32()?.max(0) as u32)
    }

    /// A string. Null counts as empty.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let len = self.i16()?.max(0);
        self.bytes(len as usize)
    }

    /// Passes over a string without needing all of it at hand. It must be the step's last field.
    pub fn skip_string(&mut self) -> Option<()> {
        self.skip = self.i16()?.max(0) as u32;
        Some(())
    }
}
