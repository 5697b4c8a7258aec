//! A record as it is printed. Each printer is compiled for both kinds, so a plain record pays nothing for `-s`.

use batchling_std::consumer::Received;

use crate::serdes::Decoded;

pub trait Shown<'a>: Copy {
    fn record(self) -> Received<'a>;

    fn key_text(self) -> Option<&'a [u8]>;

    fn value_text(self) -> Option<&'a [u8]>;

    /// The schemas of the key and of the value. A field that has one is JSON.
    fn schema_ids(self) -> [Option<u32>; 2];
}

impl<'a> Shown<'a> for Received<'a> {
    fn record(self) -> Self {
        self
    }

    #[inline]
    fn key_text(self) -> Option<&'a [u8]> {
        self.key()
    }

    #[inline]
    fn value_text(self) -> Option<&'a [u8]> {
        self.value()
    }

    fn schema_ids(self) -> [Option<u32>; 2] {
        [None; 2]
    }
}

impl<'a> Shown<'a> for Decoded<'a> {
    fn record(self) -> Received<'a> {
        self.record
    }

    fn key_text(self) -> Option<&'a [u8]> {
        self.fields[0]
    }

    fn value_text(self) -> Option<&'a [u8]> {
        self.fields[1]
    }

    fn schema_ids(self) -> [Option<u32>; 2] {
        self.schema_ids
    }
}
