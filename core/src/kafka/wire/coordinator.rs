//! FindCoordinator, version 1.

use super::{Api, Reader, Writer};
use crate::ErrorCode;

pub const API: Api = Api::classic(10, 1);

pub fn write(out: &mut Writer<'_>, group: &str) {
    out.string(group);
    out.bytes(&[0]); // The key is a group's.
}

pub struct Reply<'a> {
    pub code: ErrorCode,
    pub id: i32,
    pub host: &'a [u8],
    pub port: i32,
}

#[derive(Clone, Copy, Default)]
pub struct Parser {
    code: Option<ErrorCode>,
}

impl Parser {
    /// Takes one step. The last gives the reply.
    pub fn step<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Reply<'a>>> {
        if let Some(code) = self.code {
            return Some(Some(Reply { code, id: reader.i32()?, host: reader.string()?, port: reader.i32()? }));
        }
        let (_throttle, code) = (reader.i32()?, ErrorCode(reader.i16()?));
        reader.skip_string()?; // The error's message.
        self.code = Some(code);
        Some(None)
    }
}
