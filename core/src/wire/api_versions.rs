//! ApiVersions, version 0: the one that every broker answers. Its request is empty.

use super::{Api, Reader};
use crate::ErrorCode;

pub const KEY: u8 = 18;
pub const API: Api = Api { key: KEY, version: 0 };

pub enum Event {
    Status(ErrorCode),
    Offer { key: i16, min: i16, max: i16 },
}

#[derive(Clone, Copy, Default)]
pub struct Parser {
    offers_left: Option<u32>,
}

impl Parser {
    pub fn step(&mut self, reader: &mut Reader<'_>) -> Option<Event> {
        match &mut self.offers_left {
            None => {
                let code = ErrorCode(reader.i16()?);
                self.offers_left = Some(reader.count()?);
                Some(Event::Status(code))
            }
            Some(left) => {
                *left -= 1;
                Some(Event::Offer { key: reader.i16()?, min: reader.i16()?, max: reader.i16()? })
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.offers_left == Some(0)
    }
}
