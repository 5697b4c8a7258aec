//! SaslHandshake, version 1, and SaslAuthenticate, versions 0 and 1.

use super::{Api, Reader};
use crate::ErrorCode;

pub const HANDSHAKE_KEY: u8 = 17;
pub const HANDSHAKE: Api = Api { key: HANDSHAKE_KEY, version: 1 };
pub const AUTHENTICATE_KEY: u8 = 36;
/// The first version that tells how long the session lasts.
pub const AUTHENTICATE_WITH_LIFETIME: u8 = 1;

pub enum Event<'a> {
    Status(ErrorCode),
    Mechanism(&'a [u8]),
    /// One byte of the mechanism's message.
    Byte(u8),
    /// Milliseconds, or zero if the session has no end.
    Lifetime(i64),
}

#[derive(Clone, Copy)]
pub enum Parser {
    Handshake,
    Mechanisms { left: u32 },
    Authenticate { has_lifetime: bool },
    Length { has_lifetime: bool },
    Message { has_lifetime: bool, left: u32 },
}

impl Parser {
    pub fn new(api: Api) -> Self {
        match api.key {
            HANDSHAKE_KEY => Self::Handshake,
            _ => Self::Authenticate { has_lifetime: api.version >= AUTHENTICATE_WITH_LIFETIME },
        }
    }

    pub fn step<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Event<'a>>> {
        let (event, next) = match *self {
            Self::Handshake => {
                (Some(Event::Status(ErrorCode(reader.i16()?))), Self::Mechanisms { left: reader.count()? })
            }
            Self::Mechanisms { left } => {
                (Some(Event::Mechanism(reader.string()?)), Self::Mechanisms { left: left - 1 })
            }
            Self::Authenticate { has_lifetime } => {
                let code = ErrorCode(reader.i16()?);
                reader.skip_string()?;
                (Some(Event::Status(code)), Self::Length { has_lifetime })
            }
            Self::Length { has_lifetime } => (None, Self::Message { has_lifetime, left: reader.count()? }),
            Self::Message { left: 0, .. } => {
                (Some(Event::Lifetime(reader.i64()?)), Self::Message { has_lifetime: false, left: 0 })
            }
            Self::Message { has_lifetime, left } => {
                (Some(Event::Byte(*reader.bytes(1)?.first()?)), Self::Message { has_lifetime, left: left - 1 })
            }
        };
        *self = next;
        Some(event)
    }

    pub fn is_done(&self) -> bool {
        matches!(self, Self::Mechanisms { left: 0 } | Self::Message { has_lifetime: false, left: 0 })
    }
}
